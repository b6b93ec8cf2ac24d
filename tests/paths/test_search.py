from itertools import chain, combinations

import numpy as np
import pytest
import torch

import gnnscope as gs
from benchmarks.path_search import search_gap
from tests.paths import oracles, zoo
from tests.paths.planted import Reader, two_classes
from tests.paths.zoo import strong

DEPTH = 3


@pytest.fixture(scope="module")
def case():
    data = zoo.hetero_graph(nodes=25, edges=45)
    ex = gs.PathExplainer(strong(zoo.Stack(data, "author", depth=DEPTH)), data, "author")
    return data, ex, [oracles.list_walks(data, "author", node, DEPTH) for node in range(25)]


def brute_force(ex, walks, max_paths, min_sparsity):
    """Each allowed set, with its sparsity and which predictions it keeps."""
    intact, found = ex.exclude([]).argmax(1), {}
    for size in range(1, max_paths + 1):
        for paths in combinations(ex.paths(), size):
            cuts = [path.edge_types for path in paths]
            if any(b[: len(a)] == a for a, b in combinations(cuts, 2)):
                continue
            sparsity = oracles.sparsity(walks, cuts)
            if sparsity >= min_sparsity and oracles.sparsity([list(chain(*walks))], cuts) > 0:
                found[frozenset(map(str, paths))] = sparsity, ex.exclude(paths).argmax(1) == intact
    return found


@pytest.mark.parametrize("min_sparsity", [0, 0.6])
def test_the_exhaustive_search_equals_brute_force(case, min_sparsity):
    _, ex, walks = case
    result, expected = ex.search(3, min_sparsity), brute_force(ex, walks, 3, min_sparsity)
    frame = result.to_frame()
    assert result.exhaustive and frame["fidelity"].is_monotonic_increasing
    assert sorted(map(sorted, frame["paths"])) == sorted(map(sorted, expected))
    for row in frame.itertuples():
        sparsity, kept = expected[frozenset(row.paths)]
        assert (row.sparsity, row.fidelity) == pytest.approx((sparsity, int(kept.sum()) / 25))
    limits = np.linspace(min_sparsity, 1, 4001)
    best = [
        frame["fidelity"][frame["sparsity"] >= limit].to_numpy().min(initial=1) for limit in limits
    ]
    assert result.area == pytest.approx(np.mean(best), abs=1e-3)
    for row in result.frontier.itertuples():
        assert row.fidelity == frame["fidelity"][frame["sparsity"] >= row.sparsity].min()


def test_no_set_within_the_limits_is_an_empty_answer(case):
    result = case[1].search(2, min_sparsity=1)
    assert result.to_frame().empty and result.exhaustive and result.area == 1


def test_paths_that_stand_in_for_each_other_are_named():
    def either(a, b, faint):
        return two_classes(torch.maximum(a.abs(), b.abs()) + 1e-6 * faint)

    model = Reader([(zoo.AP, zoo.PC), (zoo.AP, zoo.PT), (zoo.AP, zoo.PA)], either)
    result = gs.PathExplainer(model, zoo.hetero_graph(nodes=40, edges=300), "author").search(3)
    (found,) = result.stand_ins.itertuples()
    assert set(found.paths) == {"author-paper-conference", "author-paper-term"}
    assert found.fidelity < 0.1 and min(found.fidelity_alone) > 0.9


def test_a_tenth_of_the_evaluations_finds_the_best_set():
    sets, best, found = search_gap(seed=1)
    assert sets >= 5000 and best < 0.8 and found - best <= 0.01


@pytest.mark.parametrize("node", range(8))
def test_local_gives_the_smallest_sets_and_their_heaviest_walks(case, node):
    data, ex, walks = case
    one = gs.PathExplainer(ex._request.model, data, "author", [node])
    flipping = {s: v[0] for s, v in brute_force(one, [walks[node]], 2, 0).items() if not v[1]}
    smallest = {s: v for s, v in flipping.items() if len(s) == min(map(len, flipping))}
    result = ex.local(node, max_paths=2)
    frame = result.to_frame()
    assert result.exhaustive and frame["sparsity"].is_monotonic_decreasing
    assert dict(
        zip(map(frozenset, frame["paths"]), frame["sparsity"], strict=True)
    ) == pytest.approx(smallest)
    for row in frame.itertuples():
        assert row.becomes == str(int(one.exclude(row.paths).argmax())) != result.prediction
    for text, rows in result.instances.groupby("path"):
        path, weights = result.edge_types[text], {}
        for nodes in (nodes for walk, nodes in walks[node] if walk == path):
            degrees = [
                int((data[r].edge_index[1] == n).sum()) for r, n in zip(path, nodes, strict=False)
            ]
            weights[nodes] = weights.get(nodes, 0) + 1 / np.prod(degrees)
        assert list(rows["weight"]) == pytest.approx(sorted(weights.values(), reverse=True)[:12])
        assert [weights[nodes] for nodes in rows["nodes"]] == pytest.approx(list(rows["weight"]))


def test_local_under_a_budget_says_so_and_checks_its_item(case):
    ex = case[1]
    quick = ex.local(ex.flipped("APT")[0], budget=4)
    assert not quick.exhaustive and quick.evaluations <= 4
    with pytest.raises(gs.InputError, match="no prediction for node 25"):
        ex.local(25)
