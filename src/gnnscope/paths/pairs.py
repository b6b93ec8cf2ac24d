"""The sizes behind the paper's tables: how many distinct (start, end) pairs each path joins."""

from collections.abc import Sequence

import numpy as np

from gnnscope.errors import InputError
from gnnscope.paths.graph import TypedGraph
from gnnscope.paths.states import Path

_MAX_WORD_OPERATIONS = 2e10  # about a minute
_WORDS_AT_ONCE = 1 << 23


def count_pairs(graph: TypedGraph, start: str, nodes: np.ndarray, depth: int) -> dict[Path, int]:
    """The size of each path from `nodes` that has instances. Each node carries a bit per start."""
    _refuse_if_too_large(graph, start, len(nodes), depth)
    schema, edges = graph.schema, {}
    for relation, link in graph.relations.items():
        src, dst = link.src.numpy(force=True), link.dst.numpy(force=True)
        order = np.argsort(src, kind="stable")
        senders, firsts = np.unique(src[order], return_index=True)
        edges[relation] = dst[order], senders, firsts
    sizes: dict[Path, int] = {}

    def descend(path: Path, node_type: str, reached: np.ndarray) -> None:
        for relation in (r for r in schema.into[node_type] if r in edges and len(edges[r][0])):
            dst, senders, firsts = edges[relation]
            further = np.zeros((len(reached), graph.counts[schema.sender(relation)]), np.uint64)
            further[:, senders] = np.bitwise_or.reduceat(reached.take(dst, axis=1), firsts, axis=1)
            if size := int(np.bitwise_count(further).sum()):
                longer = (*path, relation)
                sizes[longer] = sizes.get(longer, 0) + size
                if len(longer) < depth:
                    descend(longer, schema.sender(relation), further)

    widest = max(1, *(len(dst) for dst, _, _ in edges.values()), *graph.counts.values())
    step = 64 * max(1, _WORDS_AT_ONCE // widest)
    for first in range(0, len(nodes), step):
        some = nodes[first : first + step]
        places = np.arange(len(some), dtype=np.uint64)
        reached = np.zeros((-(-len(some) // 64), graph.counts[start]), np.uint64)
        reached[places // 64, some] = np.uint64(1) << (places % 64)
        descend((), start, reached)
    return sizes


def _refuse_if_too_large(graph: TypedGraph, start: str, starts: int, depth: int) -> None:
    schema, links = graph.schema, graph.relations
    work = dict.fromkeys(graph.counts, 0)
    for _ in range(depth):
        work = {
            t: sum(len(links[r]) + work[schema.sender(r)] for r in _filled(schema.into[t], links))
            for t in work
        }
    if work[start] * starts / 64 > _MAX_WORD_OPERATIONS:
        raise InputError(
            f"sparsity='pairs' would follow {starts:,} start nodes along {work[start]:,} edges "
            "each, which is too slow. Use sparsity='walks'."
        )


def _filled(relations: Sequence[int], links: dict) -> list[int]:
    return [relation for relation in relations if len(links.get(relation, ()))]
