"""The cuts tried during one call, and the table of what they did."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from gnnscope.model.readout import REGRESSION
from gnnscope.paths.catalog import Catalog
from gnnscope.paths.scoring import (
    CHANGED,
    FLIPS,
    OUTPUT_CHANGE,
    PROBABILITY_DROP,
    SCORE,
    wilson_interval,
)
from gnnscope.paths.states import Path, State
from gnnscope.paths.workload import Workload


class Trials:
    def __init__(self, work: Workload, catalog: Catalog, sparsity: str) -> None:
        self.work, self.catalog, self.sparsity = work, catalog, sparsity
        self.tallies: dict[State, np.ndarray] = {}
        self.by_flips = work.scorer.readout.is_single_label
        self.run = work.describe(sparsity)
        if sparsity == "pairs":
            catalog.own_shares(sparsity)  # may be refused, so it comes before the cuts

    def __len__(self) -> int:
        return len(self.tallies)

    def try_all(self, states: Iterable[State]) -> None:
        new = [state for state in dict.fromkeys(states) if state not in self.tallies]
        if new:
            self.tallies.update(zip(new, self.work.tally(new), strict=True))

    def changed(self, state: State) -> float:
        return float(self.tallies[state][CHANGED]) / self.work.size

    def effect(self, state: State) -> float:
        """The share of classes changed or, for other outputs, their mean change."""
        return (
            float(self.tallies[state][CHANGED if self.by_flips else OUTPUT_CHANGE]) / self.work.size
        )

    def strength(self, state: State) -> float:
        """The effect, with changes too small to flip a class as the tie-break."""
        drop = float(self.tallies[state][PROBABILITY_DROP]) / self.work.size
        return self.effect(state) + self.by_flips * 0.4 * drop / self.work.size

    def share(self, paths: Iterable[Path]) -> float:
        return sum(self.catalog.share(path, self.sparsity) for path in sorted(paths))

    def texts(self, state: State) -> tuple[str, ...]:
        return tuple(self.work.schema.text(path) for path in sorted(state))

    def edge_types(self, states: Iterable[State]) -> dict[str, Any]:
        schema, paths = self.work.schema, sorted({path for state in states for path in state})
        return {schema.text(path): schema.edge_types(path) for path in paths}

    def table(self, states: Sequence[State], leading: dict[str, Any]) -> pd.DataFrame:
        tallies = np.array([self.tallies[s] for s in states]).reshape(-1, self.work.scorer.width)
        distance = np.array([len(state) for state in states], dtype=np.int64)
        shares = np.array([self.share(state) for state in states], dtype=float)
        return measures(self.work, tallies, shares, leading | {"distance": distance})


def measures(
    work: Workload, tallies: np.ndarray, shares: np.ndarray, leading: dict[str, Any]
) -> pd.DataFrame:
    """The columns that every kind of cut is measured by."""
    size, is_regression = work.size, work.scorer.readout.mode == REGRESSION
    unchanged = size - tallies[:, CHANGED]
    low, high = wilson_interval(unchanged, size)
    columns = leading | {
        "fidelity": unchanged / size,
        "fidelity_low": low,
        "fidelity_high": high,
        "sparsity": (1 - shares).round(12).clip(0, 1),
    }
    if not is_regression:
        columns["probability_drop"] = tallies[:, PROBABILITY_DROP] / size + 0.0
    columns["output_change"] = tallies[:, OUTPUT_CHANGE] / size
    if (intact := work.intact_scores) is not None:
        change = (tallies[:, SCORE] - float(intact.sum())) / len(intact)
        columns["error_change" if is_regression else "accuracy_change"] = change
    if not is_regression:
        flips = tallies[:, FLIPS:].astype(np.int64).T
        columns |= {f"flips_{name}": n for name, n in zip(work.class_names, flips, strict=True)}
    return pd.DataFrame(columns)
