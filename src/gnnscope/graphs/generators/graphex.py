"""The generator of Saha, Das and Bandyopadhyay, "GraphEx" (ICLR 2023 Tiny Papers), eq. 1, 2, 17.

Node `i` of every graph of a class fills slot `i`. Each slot, and each pair of slots, has a
categorical distribution of its own over the types and "absent". All are independent.
"""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import sum_by
from gnnscope.graphs.core.graphset import GraphSet, Stock
from gnnscope.graphs.core.structure import repeated_edges

_CELLS = 4_000_000  # random numbers held at once


@dataclass(frozen=True)
class Table:
    """Categorical distributions, stored without their zeros. What a slot lacks of 1 is "absent"."""

    slots: ndarray  # ascending
    rows: ndarray  # a row of the stock that has the type
    probabilities: ndarray

    @classmethod
    def count(cls, slots: ndarray, types: ndarray, rows: ndarray, weights: ndarray) -> "Table":
        slot_ids = np.unique(slots, return_inverse=True)[1]
        cells = slot_ids * (types.max(initial=0) + 1) + types
        _, first, cell = np.unique(cells, return_index=True, return_inverse=True)
        return cls(slots[first], rows[first], sum_by(cell, weights, len(first)))

    def draw(self, n: int, rng: np.random.Generator) -> tuple[ndarray, ndarray]:
        """The sample and the entry of each slot that is present in `n` samples."""
        _, starts, counts = np.unique(self.slots, return_index=True, return_counts=True)
        running = np.concatenate([[0], np.cumsum(self.probabilities)])
        before, present = running[starts], running[starts + counts] - running[starts]
        samples, entries = [], []
        step = max(1, _CELLS // max(1, len(starts)))
        for done in range(0, n, step):
            uniform = rng.random((min(step, n - done), len(starts)))
            sample, slot = np.nonzero(uniform < present)
            entry = np.searchsorted(running, before[slot] + uniform[sample, slot], "right") - 1
            samples.append(sample + done)
            entries.append(np.minimum(entry, starts[slot] + counts[slot] - 1))
        return np.concatenate(samples), np.concatenate(entries)


@dataclass(frozen=True)
class GraphEx:
    stock: Stock
    nodes: Table
    edges: Table  # the slot of the pair (i, j) is `i * width + j`
    width: int

    @classmethod
    def fit(cls, *classes: GraphSet) -> "GraphEx":
        """Given several classes, the mean of their tables."""
        graphs = GraphSet.join(classes)
        weights = np.concatenate([np.full(len(c), 1 / len(c) / len(classes)) for c in classes])
        graphs = graphs.edited(drop_edges=repeated_edges(graphs))  # a pair holds one edge
        stock, width = graphs.stock, int(graphs.sizes.max())
        slots = np.arange(len(graphs.node_rows)) - graphs.node_ptr[graphs.node_graph]
        pairs = slots[graphs.ends] if stock.directed else np.sort(slots[graphs.ends], axis=1)
        node_rows, edge_rows = graphs.node_rows, graphs.edge_rows
        nodes = Table.count(
            slots, stock.node_variant[node_rows], node_rows, weights[graphs.node_graph]
        )
        edges = Table.count(
            pairs @ [width, 1], stock.edge_variant[edge_rows], edge_rows, weights[graphs.edge_graph]
        )
        return cls(stock, nodes, edges, width)

    def sample(self, n: int, rng: np.random.Generator, keep_isolated: bool) -> GraphSet:
        """An edge needs both of its ends. A sample that would be empty keeps its first node."""
        node_graph, node_entry = self.nodes.draw(n, rng)
        edge_graph, edge_entry = self.edges.draw(n, rng)
        number = np.full((n, self.width), -1)
        number[node_graph, self.nodes.slots[node_entry]] = np.arange(len(node_graph))
        pairs = np.column_stack(np.divmod(self.edges.slots[edge_entry], self.width))
        ends = number[edge_graph[:, None], pairs]
        whole = (ends >= 0).all(1)
        ends, edge_rows = ends[whole], self.edges.rows[edge_entry[whole]]
        if not keep_isolated:
            kept = np.zeros(len(node_graph), bool)
            kept[ends[ends[:, 0] != ends[:, 1]]] = True
            kept[number[np.bincount(node_graph[kept], minlength=n) == 0, 0]] = True
            node_graph = np.where(kept, node_graph, -1)
        return GraphSet.assemble(
            self.stock, node_graph, self.nodes.rows[node_entry], ends, edge_rows
        )
