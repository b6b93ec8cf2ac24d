"""Builds a larger graph out of copies of each node type."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from gnnscope.paths.graph import Link, TypedGraph
from gnnscope.paths.task import Task


class Copies:
    """A graph with the named copies of each node type. The first name is the root copy.

    `sources(name, relation)` names the copies that send that relation's messages to a copy.
    """

    def __init__(
        self,
        graph: TypedGraph,
        root: Hashable,
        names: Mapping[str, Sequence[Hashable]],
        sources: Callable[[Any, int], Sequence[Hashable]],
    ) -> None:
        self._graph, self._sources = graph, sources
        self._starts = {
            node_type: {name: n * graph.counts[node_type] for n, name in enumerate(copies)}
            for node_type, copies in names.items()
        }
        nodes = {
            node_type: torch.arange(count, device=graph.device).repeat(len(names[node_type]))
            for node_type, count in graph.counts.items()
        }
        self.data = graph.rebuild(nodes, self._wire)
        if batches := graph.batch_vectors():
            # The other copies get spare graph ids, so that pooling reads the root alone.
            spare = graph.num_graphs
            graph_ids = {
                node_type: torch.cat([ids + spare * (name != root) for name in names[node_type]])
                for node_type, ids in batches.items()
            }
            graph.regroup(self.data, graph_ids, torch.arange(spare, device=graph.device).repeat(2))

    def start(self, node_type: str, name: Hashable) -> int | None:
        """The first row of this copy, if there is one."""
        return self._starts[node_type].get(name)

    def change_features(self, name: Hashable, change: Callable[[Tensor], Tensor]) -> None:
        """Rewrite every real-valued node attribute of the copies with this name."""
        for node_type, starts in self._starts.items():
            store = self._graph.node_store(node_type, self.data)
            rows = slice(starts[name], starts[name] + self._graph.counts[node_type])
            for attribute in features_of(self._graph, node_type):
                store[attribute][rows] = change(store[attribute][rows])

    def _wire(self, link: Link) -> tuple[Tensor, Tensor, Tensor]:
        parts = [link.src.new_empty(3, 0)]
        for name, start in self._starts[link.receiver].items():
            for relation, one in link.by_relation.items():
                ids = torch.arange(len(one), device=one.src.device) if one.ids is None else one.ids
                stays = torch.zeros_like(ids).bool() if link.stays is None else link.stays[ids]
                for source in self._sources(name, relation):
                    src = one.src + self._starts[link.sender][source]
                    parts.append(torch.stack([src, one.dst + start, ids])[:, ~stays])
                parts.append(torch.stack([one.src + start, one.dst + start, ids])[:, stays])
        wired = torch.cat(parts, dim=1)
        if (
            link.kinds is not None or link.stays is not None
        ):  # back to the data's order, on which a layer may count
            copy = wired[1] // max(1, self._graph.counts[link.receiver])
            wired = wired[:, torch.argsort(copy * len(link) + wired[2], stable=True)]
        return wired[0], wired[1], wired[2]


def renumbered(graph: TypedGraph, task: Task) -> tuple[Any, Tensor]:
    """The same graph with its nodes shuffled, and where each row of the output then lies."""
    generator, orders = torch.Generator().manual_seed(0), {}
    for node_type, count in graph.counts.items():
        store = graph.node_store(node_type)
        # A batch's graphs stay together, and its seed nodes stay in front.
        groups = store.get("batch", torch.arange(count) >= store.get("batch_size", 0)).long().cpu()
        shuffle = torch.randperm(count, generator=generator)
        cycles = shuffle[groups[shuffle].argsort(stable=True)].split(
            groups.bincount().tolist() or [0]
        )
        # Each group turns by one place, so that no node keeps its number by chance.
        shuffle[torch.cat(cycles)] = torch.cat([cycle.roll(1) for cycle in cycles])
        orders[node_type] = shuffle.to(graph.device)
    places = {node_type: order.argsort() for node_type, order in orders.items()}

    def wire(link: Link) -> tuple[Tensor, Tensor, Tensor]:
        src, dst = places[link.sender][link.src], places[link.receiver][link.dst]
        is_sorted = bool((link.dst[1:] >= link.dst[:-1]).all())  # which a layer may count on
        ids = dst.argsort(stable=True) if is_sorted else torch.arange(len(dst), device=dst.device)
        return src[ids], dst[ids], ids

    data = graph.rebuild(orders, wire)
    if task.kind == "node":
        return data, places[task.target]
    if task.kind == "edge":
        ends = zip(task.target[::2], task.pairs(graph), strict=True)
        task.store(graph, data).edge_label_index = torch.stack([places[t][end] for t, end in ends])
    return data, torch.arange(task.num_outputs(graph), device=graph.device)


def features_of(graph: TypedGraph, node_type: str) -> list[str]:
    return [
        name
        for name, value in graph.node_attributes(node_type).items()
        if value.is_floating_point() and value.layout == torch.strided and name != "y"
    ]
