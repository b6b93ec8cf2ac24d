"""Splits the predictions into chunks, each with its full neighbourhood, to save memory."""

from dataclasses import dataclass

import torch
from torch import Tensor

from gnnscope.paths.engines.footprint import size_of
from gnnscope.paths.graph import Link, TypedGraph
from gnnscope.paths.task import Task

_FEWEST_ROWS = 32  # if so few predictions reach too much of the graph, splitting is hopeless
_MOST_CHUNKS = 256  # each costs a walk over all the edges, for every cut


@dataclass(frozen=True, eq=False)
class Chunk:
    """Some predictions. Their subgraph is made when needed, so that only one is held at a time."""

    graph: TypedGraph
    task: Task
    rows: Tensor
    depth: int

    def subgraph(self) -> tuple[TypedGraph, Tensor]:
        """All that these predictions can see, and their rows in the output there."""
        graph, task = self.graph, self.task
        nodes, receivers = self._reach()
        places = {node_type: mask.cumsum(0) - 1 for node_type, mask in nodes.items()}

        def wire(link: Link) -> tuple[Tensor, Tensor, Tensor]:
            ids = receivers[link.receiver][link.dst].nonzero()[:, 0]
            return places[link.sender][link.src[ids]], places[link.receiver][link.dst[ids]], ids

        data = graph.rebuild({t: mask.nonzero()[:, 0] for t, mask in nodes.items()}, wire)
        store = task.store(graph, data)
        if task.kind == "node":
            if "batch_size" in store:
                store.batch_size = int(nodes[task.target][: store.batch_size].sum())
            return TypedGraph(data, graph.schema), places[task.target][self.rows]
        ends = zip(task.target[::2], task.pairs(graph)[:, self.rows], strict=True)
        store.edge_label_index = torch.stack([places[t][ids] for t, ids in ends])
        return TypedGraph(data, graph.schema), torch.arange(len(self.rows), device=graph.device)

    def share(self) -> float:
        """Of the graph's nodes and edges."""
        nodes, receivers = self._reach()
        links = self.graph.relations.values()
        edges = sum(int(receivers[link.receiver][link.dst].count_nonzero()) for link in links)
        return (edges + sum(int(mask.sum()) for mask in nodes.values())) / size_of(self.graph)

    def _reach(self) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Masks of the nodes within the depth, and of those whose incoming edges matter."""
        graph = self.graph
        nodes = {
            t: torch.zeros(n, dtype=torch.bool, device=graph.device)
            for t, n in graph.counts.items()
        }
        for node_type, _, ids in self.task.starts(graph, self.rows):
            nodes[node_type][ids] = True
        receivers = nodes
        for _ in range(self.depth):
            receivers, nodes = nodes, {t: mask.clone() for t, mask in nodes.items()}
            for link in graph.links:
                nodes[link.sender][link.src[receivers[link.receiver][link.dst]]] = True
        return nodes, receivers


def split(whole: Chunk, largest_share: float) -> list[Chunk] | None:
    """Chunks within `largest_share` of the graph, or None where no split achieves that."""

    def part(rows: Tensor) -> Chunk:
        return Chunk(whole.graph, whole.task, rows, whole.depth)

    chunks, waiting = [], [whole]
    fewest = max(_FEWEST_ROWS, -(-len(whole.rows) // _MOST_CHUNKS))
    while waiting:
        chunk = waiting.pop()
        if chunk.share() <= largest_share:
            chunks.append(chunk)
        elif len(chunk.rows) > fewest:
            waiting += map(part, reversed(chunk.rows.chunk(2)))
        else:
            return None
    return chunks
