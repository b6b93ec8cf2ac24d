"""Cuts each path alone, or descends the tree of paths to the strongest."""

from collections.abc import Callable, Sequence

import numpy as np

from gnnscope.paths.results import Ranking
from gnnscope.paths.states import Path, nested
from gnnscope.paths.trials import Trials

_MOST = 0.5  # of a prefix's effect, for a continuation to take its place as the finding
# A continuation can outdo its prefix, so a prefix somewhat below the top is still opened.
_SLACK = 0.8
_TRIED_PER_RESULT = 50
_OPENED_AT_ONCE = 4
_WORTH_DESCENDING = 5  # paths for each result; with fewer, cutting all together is as quick


def rank(trials: Trials, paths: Sequence[Path] | None, top: int | None) -> Ranking:
    catalog, untried = trials.catalog, list[Path]()
    if paths is None and top is not None and catalog.upper_bound() > _WORTH_DESCENDING * top:
        paths, untried = descend(trials, top, _TRIED_PER_RESULT * max(top, 20))
    paths = list(dict.fromkeys(catalog.all_paths() if paths is None else paths))
    catalog.measure(paths)
    trials.try_all(alone(path) for path in paths)
    reference = {path: catalog.removes_every_walk([path]) for path in paths}
    paths.sort(key=lambda p: (reference[p], -trials.strength(alone(p)), -len(p), p))
    shown, text = paths[:top], trials.work.schema.text
    states = [alone(path) for path in shown]
    lengths = np.array([len(path) for path in shown], dtype=np.int64)
    frame = trials.table(states, {"path": [text(path) for path in shown], "length": lengths})
    instances = np.array([catalog.instances(path) for path in shown])
    exact = bool((instances < 2**53).all())
    after_sparsity = list(frame.columns).index("sparsity") + 1
    frame.insert(after_sparsity, "instances", instances.astype(np.int64) if exact else instances)
    frame["reference"] = np.array([reference[path] for path in shown], dtype=bool)
    found = _findings(trials, [path for path in shown if not reference[path]])
    return Ranking(
        frame,
        trials.edge_types(states + [alone(path) for path in untried]),
        trials.run,
        tuple(map(text, found)),
        tuple(map(text, untried)),
        len(trials),
    )


def alone(path: Path) -> frozenset[Path]:
    return frozenset([path])


def descend(
    trials: Trials, top: int, budget: int, counts: Callable[[Path], bool] | None = None
) -> tuple[list[Path], list[Path]]:
    """The paths tried on the way to the `top` strongest, and those not opened.

    A path's cut holds all its continuations, so a weak path seldom hides a strong one. Only the
    paths that `counts` accepts fill the top.
    """
    catalog = trials.catalog
    counts = counts or (lambda path: not catalog.removes_every_walk([path]))
    strengths: dict[Path, float] = {}
    closed: set[Path] = set()
    opening: list[Path] = [()]
    while opening and len(trials) < budget:
        closed -= set(opening)
        children = catalog.children(opening)[: budget - len(trials)]
        trials.try_all(map(alone, children))
        strengths |= {path: abs(trials.strength(alone(path))) for path in children}
        closed |= {path for path in children if len(path) < trials.work.depth}
        best = sorted((s for path, s in strengths.items() if counts(path)), reverse=True)
        bar = _SLACK * best[top - 1] if len(best) >= top else 0
        promising = (path for path in closed if strengths[path] >= bar)
        opening = sorted(promising, key=lambda path: (-strengths[path], path))[:_OPENED_AT_ONCE]
    return list(strengths), sorted(closed)


def _findings(trials: Trials, ranked: Sequence[Path]) -> list[Path]:
    effects = {path: effect for path in ranked if (effect := trials.effect(alone(path))) > 0}
    continuations: dict[Path, list[Path]] = {path: [] for path in effects}
    for path in effects:
        for length in range(1, len(path) + 1):
            continuations.get(path[:length], []).append(path)
    found: list[Path] = []
    for prefix in sorted(effects, key=lambda path: (-effects[path], len(path))):
        keeping = [p for p in continuations[prefix] if effects[p] > _MOST * effects[prefix]]
        best = max(keeping, key=lambda path: (len(path), effects[path]))
        if len(found) < 20 and not any(nested(best, earlier) for earlier in found):
            found.append(best)
    return found
