import pandas as pd
import pytest
import torch
import torch_geometric.transforms as T
from torch_geometric.data import HeteroData

from benchmarks.paper_paths import __main__ as command
from benchmarks.paper_paths import cost, frontiers, han, ratings, study
from benchmarks.paper_paths.greedy import best_first
from gnnscope.demo import datasets, training

APA = ("paper", "to", "author"), ("author", "to", "paper")
APT = ("paper", "to", "author"), ("term", "to", "paper")
APTPA = (*APT, ("paper", "to", "term"), APA[1])


def small_dblp(root=None):
    data = datasets.academic(conferences=8)
    data["author"].val_mask = data["author"].test_mask
    return data


def small_movielens(root):
    data = HeteroData()
    with training.seeded(0):
        data["user"].x, data["movie"].x = torch.eye(6), torch.rand(9, 3)
        data[ratings.RATES].edge_index = (torch.rand(6, 9) < 0.6).nonzero().t()
        data = T.ToUndirected()(data)
        data[ratings.RATES].edge_label = torch.rand(data[ratings.RATES].num_edges) * 5
    return data


@pytest.mark.parametrize(
    ("job", "dataset", "printed"),
    [
        ("recipes", "dblp", "validation"),
        ("table1", "dblp", "55.57"),
        ("table1", "movielens", "35.19"),
        ("skipless", "dblp", "55.57"),
        ("table2", "dblp", "79.86"),
        ("figure4", "dblp", "edge types, up to 2"),
        ("figure5", "dblp", "fidelity of APCPA"),
        ("figure7a", "dblp", "path by attention"),
        ("figure7b", "dblp", "Algorithm 1"),
        ("gat", "dblp", "44.6"),
        ("greedy", "dblp", "of 16"),
    ],
)
def test_each_job_prints_its_table(job, dataset, printed, tmp_path_factory, monkeypatch, capsys):
    monkeypatch.setitem(study.DATASETS, "dblp", (small_dblp, "author"))
    monkeypatch.setattr(ratings, "movielens", small_movielens)
    monkeypatch.setattr(frontiers, "DISTANCE", 2)
    monkeypatch.setattr(cost, "REPEATS", 1)
    cache = tmp_path_factory.getbasetemp() / "paper-paths"
    options = ["--datasets", dataset, "--seeds", "0", "--recipe", '{"epochs": 1}']
    picture = cache / f"{job}.png"
    draws = job in ("figure4", "figure5")
    command.main([job, *options, "--cache", str(cache), *["--picture", str(picture)] * draws])
    assert printed in capsys.readouterr().out and picture.exists() == draws


def test_the_dense_han_computes_what_hanconv_does():
    data = small_dblp()
    paths = {"APA": APA, "APTPA": APTPA}
    masks = {name: han.reach(data, path) for name, path in paths.items()}
    # AddMetaPaths reads a path along the flow of messages.
    edges = {
        ("node", name, "node"): T.AddMetaPaths([path[::-1]])(data)["metapath_0"].edge_index
        for name, path in paths.items()
    }
    with training.seeded(0):
        model, x = han.HAN(8, 4, masks), torch.randn(data["author"].num_nodes, 8)
    expected = model.lin(model.conv({"node": x}, edges)["node"])
    torch.testing.assert_close(model(x, masks, slice(None)), expected)


def test_the_area_is_the_mean_of_the_best_fidelity_that_each_limit_allows():
    cuts = pd.DataFrame({"sparsity": [0.9, 0.7, 0.5], "fidelity": [0.8, 0.9, 0.2]})
    assert frontiers.area(cuts, 0.0) == pytest.approx(0.1 * 1 + 0.4 * 0.8 + 0.5 * 0.2)
    assert frontiers.area(cuts, 0.8) == pytest.approx(0.5 * 1 + 0.5 * 0.8)


def test_the_greedy_search_opens_the_lowest_fidelity_first():
    fidelity = {"a": 0.9, "b": 0.5, "aa": 0.1, "ba": 0.95, "baa": 1.0}
    steps = best_first(list(map(tuple, fidelity)), lambda path: fidelity["".join(path)])
    assert list(map("".join, list(steps)[-1])) == ["a", "b", "ba", "aa", "baa"]
