"""A tiny graph of the user's kind, on which running the real model costs next to nothing."""

import random

import torch
from torch import Tensor

from gnnscope.paths.graph import Link, TypedGraph
from gnnscope.paths.task import Task

_NODES = 16
_GRAPHS = 4
_IN_DEGREES = (2, 0, 3, 2)


def sample_graph(graph: TypedGraph, task: Task) -> TypedGraph:
    """Real nodes and edge attributes, wired anew so that every relation reaches the first rows."""
    device = graph.device
    used = {t: _NODES if n else 0 for t, n in graph.counts.items()}

    def wire(link: Link) -> tuple[Tensor, Tensor, Tensor]:
        parts = [_wire_relation(r, one, used) for r, one in link.by_relation.items()]
        src, dst, ids = torch.cat(parts, dim=1)
        order = torch.argsort(dst, stable=True)
        return src[order], dst[order], ids[order]

    def spread(picks: int, count: int) -> Tensor:
        return torch.arange(picks, device=device) * count // max(picks, 1)

    nodes = {t: spread(used[t], count) for t, count in graph.counts.items()}
    data = graph.rebuild(nodes, wire)
    if graph.batch_vectors():
        graph_ids = {t: spread(used[t], _GRAPHS) for t in graph.batch_vectors()}
        graph.regroup(data, graph_ids, spread(_GRAPHS, graph.num_graphs))
    store = task.store(graph, data)
    if task.kind == "edge":
        pairs = torch.arange(_NODES, device=device)
        ends = [pairs % used[task.target[0]], (pairs * 5 + 1) % used[task.target[2]]]
        store.edge_label_index = torch.stack(ends)
    elif task.kind == "node" and "batch_size" in store:
        store.batch_size = _NODES // 2
    return TypedGraph(data, graph.schema)


def _wire_relation(relation: int, link: Link, counts: dict[str, int]) -> Tensor:
    """Rows of senders, receivers, and the real edges whose attributes they borrow."""
    generator = random.Random(relation)
    pairs: list[tuple[int, int]] = []
    for dst in range(counts[link.receiver] if len(link) else 0):
        others = [n for n in range(counts[link.sender]) if n != dst or link.sender != link.receiver]
        degree = min(len(others), _IN_DEGREES[(dst + relation) % len(_IN_DEGREES)])
        pairs += [(src, dst) for src in generator.sample(others, degree)]
        if link.has_self_edges and dst % 2 == 0:
            pairs.append((dst, dst))
    rows = [(src, dst, n * len(link) // len(pairs)) for n, (src, dst) in enumerate(pairs)]
    wired = torch.tensor(rows, dtype=torch.long, device=link.src.device).reshape(-1, 3).T
    return wired if link.ids is None else torch.stack([wired[0], wired[1], link.ids[wired[2]]])
