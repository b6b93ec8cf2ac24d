"""The sets of paths whose cut changes most predictions (the paper's Problem 3.2)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from gnnscope.paths.ranking import alone
from gnnscope.paths.results import PathSets
from gnnscope.paths.sets import Limits, best_first
from gnnscope.paths.states import Path, State
from gnnscope.paths.trials import Trials

# Paths stand in for each other if together they change this share of the predictions, and this
# many times what any smaller part of the set does.
_HARMFUL, _JUMP = 0.05, 3


def search(limits: Limits, given: Sequence[Path] | None) -> PathSets:
    trials = limits.trials
    paths, complete = limits.candidates(given)
    exhaustive = limits.try_every(limits.sets(paths, range(1, limits.max_paths + 1)))
    if not exhaustive:
        best_first(limits, paths, from_tree=given is None)
    states = sorted(
        limits.tried(), key=lambda s: (-trials.effect(s), len(s), trials.share(s), sorted(s))
    )
    frame = trials.table(states, {"paths": _texts(trials, states)})
    frontier = _frontier(frame)
    return PathSets(
        frame,
        trials.edge_types(states),
        trials.run,
        limits.max_paths,
        limits.min_sparsity,
        exhaustive and complete,
        len(trials),
        frontier,
        _area(frontier, limits.min_sparsity),
        _stand_ins(trials, states),
    )


def _texts(trials: Trials, states: Sequence[State]) -> pd.Series:
    return pd.Series([trials.texts(state) for state in states], dtype=object)


def _frontier(frame: pd.DataFrame) -> pd.DataFrame:
    """Sparsest first."""
    rows = frame.sort_values(["sparsity", "fidelity", "distance"], ascending=[False, True, True])
    best_so_far = rows["fidelity"].cummin().shift(fill_value=np.inf)
    return rows[rows["fidelity"] < best_so_far].reset_index(drop=True)


def _area(frontier: pd.DataFrame, min_sparsity: float) -> float:
    """Where a limit allows no set, nothing is cut and the fidelity is 1."""
    fidelities = np.array([1.0, *frontier["fidelity"]])
    if min_sparsity == 1:
        return float(fidelities.min())
    widths = -np.diff([1.0, *frontier["sparsity"], min_sparsity])
    return float(fidelities @ widths / (1 - min_sparsity))


def _stand_ins(trials: Trials, states: Sequence[State]) -> pd.DataFrame:
    def jumps(state: State) -> bool:
        parts = [state - {path} for path in state] + [alone(path) for path in state]
        known = all(part in trials.tallies for part in parts)
        return known and _JUMP * max(map(trials.changed, parts)) <= trials.changed(state)

    found = [s for s in states if len(s) > 1 and trials.changed(s) >= _HARMFUL and jumps(s)]
    apart = [tuple(1 - trials.changed(alone(path)) for path in sorted(s)) for s in found]
    return pd.DataFrame(
        {
            "paths": _texts(trials, found),
            "fidelity": np.array([1 - trials.changed(state) for state in found]),
            "fidelity_alone": pd.Series(apart, dtype=object),
        }
    )
