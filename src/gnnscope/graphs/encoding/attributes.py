"""Finds which attributes a model reads, and what each belongs to: nodes, edges or the graph."""

from collections.abc import Collection
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

from gnnscope.graphs.encoding.inputs import collate
from gnnscope.model.runner import ModelRunner
from gnnscope.model.tolerance import close

FEATURES = ("x", "edge_attr", "edge_type", "edge_weight")  # kept whether or not they are read
NODES, EDGES, GRAPH, OTHER = "nodes", "edges", "graph", "other"


class Probe:
    """Learns what the model reads by taking attributes away from a few graphs."""

    def __init__(self, sample: list[Data], runner: ModelRunner) -> None:
        self._sample, self._runner = sample, runner
        keys = set(sample[0].keys()) - {"edge_index", "num_nodes", "batch", "ptr"}
        extras = sorted(key for key in keys - set(FEATURES) if self._can_collate(key))
        self._keys = {*extras, *keys.intersection(FEATURES)}
        batch = collate(self._sample, self._keys)
        self.scores = runner.scores(batch).cpu()
        self.extras_read: list[str] = []
        if self.reads(extras):  # or else these two runs have shown that it repeats itself
            runner.check_repeatable(batch)
            # Where no one attribute is missed, the model falls back from one to another.
            self.extras_read = [key for key in extras if self.reads([key])] or extras

    def reads(self, keys: Collection[str]) -> bool:
        try:
            scores = self._runner.scores(collate(self._sample, self._keys - {*keys}))
        except Exception:  # it ran with them, so whatever it raises, it misses them
            return True
        return not close(self.scores, scores.cpu())

    def _can_collate(self, key: str) -> bool:
        values = [graph[key] for graph in self._sample if key in graph]
        if len(values) < len(self._sample):
            return False
        if all(isinstance(value, Tensor) and value.shape == values[0].shape for value in values):
            return True
        try:
            collate(self._sample, {key, "x"})
        except (RuntimeError, TypeError, ValueError, KeyError, IndexError):
            return False
        return True


def level(key: str, values: list[Any], sizes: np.ndarray, edge_counts: np.ndarray) -> str:
    """What an attribute has one row for."""
    if "index" in key or key in ("face", "adj", "adj_t"):
        return OTHER
    if not all(isinstance(value, Tensor) and value.ndim for value in values):
        return OTHER if any(isinstance(value, list | np.ndarray) for value in values) else GRAPH
    if len({value.shape[1:] for value in values}) > 1:
        return OTHER
    rows = np.array([value.shape[0] for value in values])
    fits = {NODES: np.array_equal(rows, sizes), EDGES: np.array_equal(rows, edge_counts)}
    for name in (EDGES, NODES) if "edge" in key else (NODES, EDGES):
        if fits[name]:
            return name
    return GRAPH if (rows == rows[0]).all() else OTHER


def is_constant(values: list[Any]) -> bool:
    if isinstance(values[0], Tensor):
        return all(torch.equal(value, values[0]) for value in values)
    return all(value == values[0] for value in values)
