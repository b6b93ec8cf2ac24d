"""One view of a `HeteroData`, a plain `Data` and a flat `Data` with `edge_type`."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch_geometric import EdgeIndex
from torch_geometric.data import HeteroData

from gnnscope.errors import InputError
from gnnscope.paths.metapath import EdgeType, Schema

NODE = "node"  # the one node type of a plain `Data`
_ADJACENCIES = ("edge_index", "adj_t")


@dataclass(frozen=True, eq=False)
class Link:
    """An adjacency in the data: the edges of one relation or, on a flat `Data`, of several."""

    key: EdgeType | None  # of its store; None on a plain `Data`
    attribute: str
    sender: str
    receiver: str
    src: Tensor
    dst: Tensor
    relations: tuple[int, ...]
    kinds: Tensor | None = None  # where there are several: the relation of each edge in the data
    layout: torch.layout = torch.strided
    values: Tensor | None = None  # of a sparse matrix
    ids: Tensor | None = None  # where the edges lie in the data, if they are only some of them
    stays: Tensor | None = None  # which edges in the data are loops that do not count as hops

    def __len__(self) -> int:
        return len(self.src)

    @cached_property
    def is_self_edge(self) -> Tensor:
        return (self.src == self.dst) & (self.sender == self.receiver)

    @cached_property
    def has_self_edges(self) -> bool:
        return self.sender == self.receiver and bool(self.is_self_edge.any())

    @cached_property
    def by_relation(self) -> dict[int, "Link"]:
        if self.kinds is None:
            return {self.relations[0]: self}
        kinds = self.kinds if self.ids is None else self.kinds[self.ids]
        sizes = torch.bincount(kinds, minlength=len(self.relations)).tolist()
        groups = torch.argsort(kinds, stable=True).split(sizes)
        return {
            relation: replace(self.subset(ids), relations=(relation,), kinds=None)
            for relation, ids in zip(self.relations, groups, strict=True)
        }

    @cached_property
    def without_self_edges(self) -> "Link":
        if not self.has_self_edges:
            return self
        return replace(self.subset((~self.is_self_edge).nonzero()[:, 0]), stays=None)

    @cached_property
    def without_stays(self) -> "Link":
        if self.stays is None:
            return self
        hops = ~(self.stays if self.ids is None else self.stays[self.ids])
        return replace(self.subset(hops.nonzero()[:, 0]), stays=None)

    def subset(self, ids: Tensor) -> "Link":
        in_data = ids if self.ids is None else self.ids[ids]
        return replace(self, src=self.src[ids], dst=self.dst[ids], ids=in_data)

    def as_input(
        self, src: Tensor, dst: Tensor, ids: Tensor, senders: int, receivers: int
    ) -> tuple[Tensor, Tensor]:
        """Other edges in this adjacency's form, and `ids` in the order that they then have."""
        if self.values is None:
            return torch.stack([src, dst]), ids
        by_column = self.layout == torch.sparse_csc
        (major, majors), (minor, minors) = [(dst, receivers), (src, senders)][
            :: -1 if by_column else 1
        ]
        order = torch.argsort(major * minors + minor, stable=True)
        major, minor, ids = major[order], minor[order], ids[order]
        values, shape = self.values[ids], (receivers, senders, *self.values.shape[1:])
        # Copies of one edge may share a cell, which torch's checks do not allow.
        options: dict[str, Any] = {"device": values.device, "check_invariants": False}
        if self.layout == torch.sparse_coo:
            index = torch.stack([major, minor])
            return torch.sparse_coo_tensor(index, values, shape, is_coalesced=True, **options), ids
        compressed = pointers_of(major, majors), minor, values, shape
        return torch.sparse_compressed_tensor(*compressed, layout=self.layout, **options), ids


Wiring = Callable[[Link], tuple[Tensor, Tensor, Tensor]]  # new src, new dst, the edges they copy


class TypedGraph:
    """A graph, prepared for its model, whose relations are numbered by `schema`."""

    def __init__(self, data: Any, schema: Schema) -> None:
        self.data = data
        self.schema = schema
        self.is_hetero = isinstance(data, HeteroData)
        self.counts = {node_type: self._count(node_type) for node_type in schema.node_types}
        keys = data.edge_types if self.is_hetero else [None]
        self.links = [
            self._read_link(key, attribute)
            for key in keys
            for attribute in _ADJACENCIES
            if attribute in self.edge_store(key)
        ]
        self.device = self.links[0].src.device

    @cached_property
    def relations(self) -> dict[int, Link]:
        """The hops of each relation. Where the data holds them twice, `edge_index` wins."""
        parts = (link.by_relation for link in reversed(self.links))
        return {relation: one.without_stays for part in parts for relation, one in part.items()}

    @cached_property
    def form(self) -> tuple[Any, ...]:
        """Graphs of one form get the same sample, and so need only one check between them."""
        return tuple((r, link.has_self_edges) for r, link in self.relations.items() if len(link))

    @property
    def num_graphs(self) -> int:
        return getattr(self.data, "num_graphs", 1)

    def node_store(self, node_type: str, data: Any = None) -> Any:
        data = self.data if data is None else data
        return data[node_type] if self.is_hetero else data.stores[0]

    def edge_store(self, key: EdgeType | None, data: Any = None) -> Any:
        data = self.data if data is None else data
        return data[key] if self.is_hetero else data.stores[0]

    def node_attributes(self, node_type: str) -> dict[str, Tensor]:
        return {
            name: value
            for name, value in self.node_store(node_type).items()
            if _has_rows(name, value, self.counts[node_type]) and not name.startswith("edge_")
        }

    def rebuild(self, nodes: Mapping[str, Tensor] | None, wire: Wiring) -> Any:
        """New data, with copies of the given nodes (None keeps them all) and other edges."""
        data = copy.copy(self.data)
        counts = self.counts if nodes is None else {t: len(ids) for t, ids in nodes.items()}
        for node_type, ids in (nodes or {}).items():
            store = self.node_store(node_type, data)
            for name, value in self.node_attributes(node_type).items():
                store[name] = _take_rows(value, ids)
            store.num_nodes = len(ids)
        for link in reversed(self.links):
            store, original = self.edge_store(link.key, data), self.edge_store(link.key)
            sizes = counts[link.sender], counts[link.receiver]
            store[link.attribute], ids = link.as_input(*wire(link), *sizes)
            for name, value in original.items():
                if self._is_edge_attribute(name, value, link):
                    store[name] = value[ids]
        return data

    def regroup(self, data: Any, graph_ids: Mapping[str, Tensor], copied: Tensor) -> None:
        """Put the nodes of rebuilt `data` into new graphs, which copy the graphs `copied`."""
        for node_type, ids in graph_ids.items():
            store = self.node_store(node_type, data)
            store.batch = ids
            if "ptr" in store:
                store.ptr = pointers_of(ids, len(copied))
        per_node = {} if self.is_hetero else self.node_attributes(NODE)
        for name, value in self.data.stores[0].items():
            if _has_rows(name, value, self.num_graphs) and name not in per_node:
                data[name] = value[copied] if not name.startswith("edge_") else data[name]
        if hasattr(data, "_num_graphs"):
            data._num_graphs = len(copied)

    def batch_vectors(self) -> dict[str, Tensor]:
        stores = {node_type: self.node_store(node_type) for node_type in self.counts}
        return {t: store.batch for t, store in stores.items() if "batch" in store}

    def _is_edge_attribute(self, name: str, value: Any, link: Link) -> bool:
        if not _has_rows(name, value, len(link)) or name.startswith("edge_label"):
            return False
        return self.is_hetero or name.startswith("edge_") or len(link) != self.counts[NODE]

    def _count(self, node_type: str) -> int:
        known = not self.is_hetero or node_type in self.data.node_types
        count = self.node_store(node_type).num_nodes if known else None
        if count is None:
            raise InputError(
                f"The data does not say how many {node_type!r} nodes there are. "
                f"Set data[{node_type!r}].num_nodes."
            )
        return int(count)

    def _read_link(self, key: EdgeType | None, attribute: str) -> Link:
        store = self.edge_store(key)
        sender, receiver = (key[0], key[2]) if key else (NODE, NODE)
        name = f"data[{key}].{attribute}" if key else f"data.{attribute}"
        adjacency, values = store[attribute], None
        if isinstance(adjacency, EdgeIndex):
            adjacency = store[attribute] = adjacency.as_tensor()
        if not isinstance(adjacency, Tensor):
            raise InputError(
                f"{name} is a {type(adjacency).__name__}. Store it as a tensor, or use "
                "ToSparseTensor(layout=torch.sparse_csr)."
            )
        if adjacency.layout != torch.strided:
            dst, src, values = _entries(adjacency)
        elif adjacency.ndim == 2 and len(adjacency) == 2 and adjacency.dtype == torch.long:
            src, dst = adjacency
        else:
            raise InputError(
                f"{name} must hold integers in the shape [2, edges], but holds "
                f"{adjacency.dtype} in the shape {list(adjacency.shape)}."
            )
        for ends, node_type in ((src, sender), (dst, receiver)):
            low, high = map(int, ends.aminmax()) if len(ends) else (0, -1)
            if low < 0 or high >= self.counts[node_type]:
                raise InputError(
                    f"{name} names {node_type!r} node {low if low < 0 else high}, but there are "
                    f"{self.counts[node_type]} such nodes."
                )
        relations = (self.schema.numbers[key],) if key else tuple(self.schema.into[NODE])
        kinds = store.edge_type if len(relations) > 1 else None
        link = Link(
            key, attribute, sender, receiver, src, dst, relations, kinds, adjacency.layout, values
        )
        if looped := [link.by_relation[r] for r in relations if r in self.schema.looped]:
            stays = torch.zeros_like(src, dtype=torch.bool)
            for one in looped:
                last = last_self_edges(one.src, one.dst, self.counts[receiver])
                last = last[last >= 0]
                stays[last if one.ids is None else one.ids[last]] = True
            return replace(link, stays=stays)
        return link


def read_schema(graphs: Sequence[Any], relation_names: Any = None) -> Schema:
    """All the types that any of these graphs has."""
    first = graphs[0]
    if isinstance(first, HeteroData):
        relations = dict.fromkeys(
            key
            for graph in graphs
            for key, store in graph.edge_items()
            if any(attribute in store for attribute in _ADJACENCIES)
        )
        types = [node_type for graph in graphs for node_type in graph.node_types]
        ends = [end for sender, _, receiver in relations for end in (sender, receiver)]
        schema = Schema(dict.fromkeys(types + ends), relations)
    elif any(attribute in first for attribute in _ADJACENCIES):
        names = _relation_names(graphs, relation_names) if "edge_type" in first else ["to"]
        schema = Schema([NODE], [(NODE, name, NODE) for name in names])
    else:
        schema = Schema([], [])
    if not schema.relations:
        raise InputError("The data has no edges: it holds no edge_index and no adj_t.")
    return schema


def find_looped(graphs: Sequence[TypedGraph]) -> list[int]:
    """The relations that have a self-loop on every node, as `AddSelfLoops` and `GCNNorm` add."""

    def is_looped(graph: TypedGraph, link: Link) -> bool:
        has_loop = last_self_edges(link.src, link.dst, graph.counts[link.receiver]) >= 0
        # The outermost nodes of a sampled batch have lost all their edges, the loop included.
        is_sampled = any("batch_size" in store for store in graph.data.stores)
        return bool((has_loop[link.dst] if is_sampled else has_loop).all())

    found = []
    for relation, (sender, _, receiver) in enumerate(graphs[0].schema.relations):
        links = [(g, g.relations[relation]) for g in graphs if relation in g.relations]
        has_loops = sender == receiver and any(link.has_self_edges for _, link in links)
        if has_loops and all(is_looped(*pair) for pair in links):
            found.append(relation)
    return found


def last_self_edges(src: Tensor, dst: Tensor, count: int) -> Tensor:
    """For each of `count` nodes, the position of its last self-edge, or -1."""
    positions = (src == dst).nonzero()[:, 0]
    return dst.new_full((count,), -1).scatter_reduce_(0, dst[positions], positions, "amax")


def pointers_of(ids: Tensor, count: int) -> Tensor:
    """Where each of `count` groups starts, and the last ends, once `ids` are sorted."""
    return torch.nn.functional.pad(torch.bincount(ids, minlength=count).cumsum(0), (1, 0))


def _relation_names(graphs: Sequence[Any], given: Any) -> list[str]:
    kinds = torch.cat([graph.edge_type.reshape(-1) for graph in graphs])
    fits = all(graph.edge_type.shape == (graph.num_edges,) for graph in graphs)
    if kinds.is_floating_point() or not fits or bool((kinds < 0).any()):
        raise InputError("data.edge_type must hold one integer from 0 for each edge.")
    count = int(kinds.max()) + 1 if len(kinds) else 1
    if given is None:  # `to_homogeneous` leaves the names behind
        given = ["__".join(key) for key in getattr(graphs[0], "_edge_type_names", [])] or {}
    if isinstance(given, Mapping):
        given = [given.get(number, number) for number in range(count)]
    names = [str(name) for name in given]
    if len(names) < count:
        raise InputError(
            f"relation_names has {len(names)} names, but data.edge_type has {count} relations. "
            "Name each of them, inverse relations too."
        )
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"relation_names holds {twice!r} twice. Give each relation its own name.")
    return names


def _entries(matrix: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Rows, columns and values of a sparse matrix, in its own order."""
    if matrix.layout == torch.sparse_coo:
        matrix = matrix.coalesce()
        return matrix.indices()[0], matrix.indices()[1], matrix.values()
    if matrix.layout == torch.sparse_csr:
        rows = torch.repeat_interleave(matrix.crow_indices().diff().long())
        return rows, matrix.col_indices().long(), matrix.values()
    columns = torch.repeat_interleave(matrix.ccol_indices().diff().long())
    return matrix.row_indices().long(), columns, matrix.values()


def _has_rows(name: str, value: Any, count: int) -> bool:
    structural = name in (*_ADJACENCIES, "ptr", "edge_label_index")
    return isinstance(value, Tensor) and value.shape[:1] == (count,) and not structural


def _take_rows(value: Tensor, ids: Tensor) -> Tensor:
    if value.layout == torch.strided:
        return value.index_select(0, ids)
    return value.to_sparse_coo().index_select(0, ids).coalesce().to_sparse(layout=value.layout)
