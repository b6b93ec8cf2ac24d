"""What is predicted (nodes, edges or graphs), and how that shows in a model's output."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from gnnscope.errors import ModelError, near_matches
from gnnscope.model.runner import as_rows, as_scores
from gnnscope.paths.graph import TypedGraph
from gnnscope.paths.metapath import EdgeType, Schema

GRAPH = "graph"


@dataclass(frozen=True)
class Task:
    kind: str  # "node", "edge" or "graph"
    target: Any  # the node type, the edge type or "graph"

    def pick(self, output: Any) -> Any:
        """The target's part of what the model returns."""
        if not isinstance(output, Mapping):
            return output
        if output.get(self.target) is None:
            given = [key for key, value in output.items() if value is not None]
            raise ModelError(
                f"The model's output has nothing for {self.target!r}. "
                f"{near_matches(self.target, given)} "
                "Name that target, or pick out the scores with forward=lambda model, data: ..."
            )
        return output[self.target]

    def scores(self, output: Any, graph: TypedGraph) -> Tensor:
        """The model's scores, once it is plain that they have a row for each item of `graph`."""
        scores = as_scores(self.pick(output))
        sizes = {self.num_outputs(graph), self.num_items(graph)}
        if scores.ndim in (1, 2) and len(scores) in sizes:
            return scores
        is_typed = self.kind == "node" and graph.is_hetero
        unit, rows = f"{self.target!r} node" if is_typed else self.kind, self.num_outputs(graph)
        for link in graph.links if scores.ndim else ():
            for name, value in graph.edge_store(link.key).items():
                if name.endswith("_index") and getattr(value, "shape", None) == (2, len(scores)):
                    pairs = f"edge_label_index=data{f'[{link.key}]' if link.key else ''}.{name}"
                    target = f"target={link.key}, " if link.key else ""
                    return as_rows(scores, rows, unit, f"If it scores links, pass {target}{pairs}.")
        return as_rows(scores, rows, unit)

    def num_outputs(self, graph: TypedGraph) -> int:
        if self.kind == "node":
            return graph.counts[self.target]
        return self.pairs(graph).shape[1] if self.kind == "edge" else graph.num_graphs

    def num_items(self, graph: TypedGraph) -> int:
        """In a sampled mini-batch, only the first `batch_size` nodes are predicted."""
        if self.kind == "node" and "batch_size" in graph.node_store(self.target):
            return int(graph.node_store(self.target).batch_size)
        return self.num_outputs(graph)

    def pairs(self, graph: TypedGraph) -> Tensor:
        return self.store(graph).edge_label_index

    def store(self, graph: TypedGraph, data: Any = None) -> Any:
        if self.kind == "node":
            return graph.node_store(self.target, data)
        if self.kind == "edge":
            return graph.edge_store(self.target, data)
        return (graph.data if data is None else data).stores[0]

    def labels(self, graph: TypedGraph, rows: Tensor) -> Tensor | None:
        labels = self.store(graph).get("edge_label" if self.kind == "edge" else "y")
        if isinstance(labels, Tensor) and labels.shape[:1] == (self.num_outputs(graph),):
            return labels[rows]
        return None

    def start_types(self, schema: Schema) -> list[str]:
        """The node types that a path may start at."""
        if self.kind == "edge":
            edge_type: EdgeType = self.target
            return list(dict.fromkeys([edge_type[0], edge_type[2]]))
        return [self.target] if self.kind == "node" else schema.node_types

    def node_ids(self, graph: TypedGraph, node_type: str) -> Tensor:
        """The user's number for each node of a batch."""
        store, nodes = graph.node_store(node_type), torch.arange(graph.counts[node_type])
        if self.kind == "graph" and "batch" in store:
            owners = store.batch.cpu().contiguous()
            return nodes - torch.searchsorted(owners.sort().values, owners)
        return torch.as_tensor(store.n_id).cpu() if "n_id" in store else nodes

    def starts(self, graph: TypedGraph, rows: Tensor) -> list[tuple[str, Tensor, Tensor]]:
        """Where each prediction's walks start: (node type, positions in `rows`, nodes)."""
        positions = torch.arange(len(rows), device=rows.device)
        if self.kind == "node":
            return [(self.target, positions, rows)]
        if self.kind == "edge":
            src, dst = self.pairs(graph)[:, rows]
            return [(self.target[0], positions, src), (self.target[2], positions, dst)]
        position_of = rows.new_full((graph.num_graphs,), -1)
        position_of[rows] = positions
        found = []
        for node_type, batch in graph.batch_vectors().items():
            nodes = (position_of[batch] >= 0).nonzero()[:, 0]
            found.append((node_type, position_of[batch[nodes]], nodes))
        return found
