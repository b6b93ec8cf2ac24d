"""Turns the input into typed graphs, and any typed graphs back into what the model takes."""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor
from torch_geometric.data import Batch, Data

from gnnscope.graphs.core.arrays import offsets, owners, spread
from gnnscope.graphs.core.graphset import GraphSet, Stock
from gnnscope.graphs.encoding import attributes, transforms
from gnnscope.graphs.encoding.degrees import DegreeColumns, find_degree_columns
from gnnscope.graphs.encoding.inputs import collate
from gnnscope.graphs.encoding.smiles import SmilesFeatures
from gnnscope.graphs.encoding.tables import Pairing, as_matrix, read_tables
from gnnscope.graphs.encoding.types import Types, distinct_rows, find_types


class Codec:
    """`real` is the input. `blocked` names the attributes that a new graph cannot be given."""

    def __init__(self, source: transforms.Source, read: Collection[str], carry: Collection[str]):
        self._source, self._kind = source, type(source.raw[0])
        self._index = source.raw.stores[0]["edge_index"]
        self._kept = {*attributes.FEATURES, *read}.intersection(source.finished[0].keys())
        extras = {*read, *carry} - source.rebuilt - set(attributes.FEATURES)
        self._tables = tables = read_tables(source.raw, {*attributes.FEATURES, *extras})
        node_count, edge_count = int(tables.sizes.sum()), tables.edge_index.shape[1]
        nodes = {key: as_matrix(values) for key, values in tables.nodes.items()}
        edges = {key: as_matrix(values) for key, values in tables.edges.items()}

        self.smiles = SmilesFeatures.recognise(nodes, edges, tables.edge_index)
        self.edge_types = find_types(self._identifying(edges, None), edge_count)
        self._pairing = pairing = Pairing.of(tables.edge_index, self.edge_types.ids, node_count)
        self._degrees = None
        if "x" in nodes and self.smiles is None:
            self._degrees = find_degree_columns(nodes["x"], tables.edge_index, pairing.directed)
        self.node_types = find_types(self._identifying(nodes, self._degrees), node_count)

        node_variant, edge_variant = self.node_types.ids, self.edge_types.ids
        if self.smiles is not None:
            node_variant = distinct_rows([node_variant, *nodes["x"].T])[0]
            edge_variant = distinct_rows([edge_variant, *edges["edge_attr"].T])[0]
        graph_of = owners(tables.sizes)
        stock = Stock(
            pairing.directed,
            self.node_types.ids,
            self.edge_types.ids[pairing.forward],
            node_variant,
            edge_variant[pairing.forward],
            graph_of,
        )
        ends = np.ascontiguousarray(tables.edge_index[:, pairing.forward].T)
        edge_counts = np.bincount(graph_of[ends[:, 0]], minlength=len(tables.sizes))
        rows = np.arange(node_count), np.arange(len(ends))
        self.real = GraphSet(stock, tables.sizes, edge_counts, *rows, ends)

        self.varying = {key for key, table in (nodes | edges).items() if (table != table[:1]).any()}
        sources, targets = tables.edge_index
        self._by_target = bool((np.diff(targets) >= 0).all() and (np.diff(sources) < 0).any())
        self.blocked = sorted(key for key in extras if self._is_blocked(key, key in carry))

    @property
    def mean_size(self) -> float:
        """Of the input graphs, in nodes plus columns of `edge_index`."""
        return float((self._tables.sizes + self._tables.edge_counts).mean())

    @cached_property
    def holds_degrees(self) -> bool:
        """Whether the node features that the model gets state the degree."""
        if self._degrees is not None or self._source.transform is None:
            return self._degrees is not None
        sample = self.batch(self.real.take(spread(len(self.real), 50)))
        if sample.x is None or sample.edge_index is None:
            return False
        x, index = as_matrix(sample.x.detach().cpu()), sample.edge_index.cpu().numpy()
        return find_degree_columns(x, index, self._pairing.directed) is not None

    @property
    def real_valued(self) -> list[str]:
        """The attributes that hold measurements, which no type describes."""
        found = self.node_types.real | self.edge_types.real
        return [key for key, columns in found.items() if len(columns)]

    def measurements(self) -> tuple[ndarray, ndarray]:
        """The real-valued columns of the stock's nodes, and of its edges."""

        def of(types: Types, tables: dict[str, Tensor], degrees: DegreeColumns | None) -> ndarray:
            found = self._identifying({k: as_matrix(v) for k, v in tables.items()}, degrees)
            parts = [found[key][:, columns] for key, columns in types.real.items()]
            return np.hstack([np.zeros((len(types.ids), 0), np.float32), *parts])

        edges = of(self.edge_types, self._tables.edges, None)[self._pairing.forward]
        return of(self.node_types, self._tables.nodes, self._degrees), edges

    def batch(self, graphs: GraphSet) -> Batch:
        if not self._is_tabular:
            return Batch.from_data_list(self.data_list(graphs))
        values, edge_counts = self._collated(graphs)
        return self._as_batch(values, graphs.sizes, edge_counts)

    def input_batch(self, run: ndarray) -> Batch:
        """Consecutive input graphs exactly as they were given, less what the model ignores."""
        if not self._is_tabular:
            return collate([self._source.finished[i] for i in run], self._kept)
        tables = self._tables
        values = self._placed(tables.run(int(run[0]), int(run[-1]) + 1))
        return self._as_batch(values, tables.sizes[run], tables.edge_counts[run])

    @property
    def _is_tabular(self) -> bool:
        return self._source.transform is None and not self._tables.loose

    def _as_batch(self, values: dict[str, Tensor], sizes: ndarray, edge_counts: ndarray) -> Batch:
        batch = Batch(_base_cls=self._kind).update(values)
        node_ptr, edge_ptr = (torch.from_numpy(offsets(counts)) for counts in (sizes, edge_counts))
        batch.batch = torch.from_numpy(owners(sizes)).to(self._index.device)
        batch.ptr = node_ptr.to(self._index.device)
        if "x" not in values:
            batch.num_nodes, batch._num_nodes = int(sizes.sum()), sizes.tolist()
        # What `Batch.from_data_list` records, so that `to_data_list` works in the user's code.
        batch._num_graphs = len(sizes)
        batch._slice_dict = {k: node_ptr if k in self._tables.nodes else edge_ptr for k in values}
        batch._inc_dict = dict.fromkeys(values, torch.zeros(len(sizes), dtype=torch.long))
        batch._inc_dict["edge_index"] = node_ptr[:-1]
        return batch

    def _placed(self, values: dict[str, Tensor]) -> dict[str, Tensor]:
        """On the device of the input, and with its kind of index."""
        values["edge_index"] = values["edge_index"].to(self._index.dtype)
        return {key: value.to(self._index.device) for key, value in values.items()}

    def data_list(self, graphs: GraphSet) -> list[Data]:
        made, transform = self._untransformed(graphs), self._source.transform
        return made if transform is None else transforms.apply(transform, made)

    def fragment(self, graph: GraphSet) -> Data:
        """A part of a graph. It may be too small for the transform, and is then left without."""
        try:
            return self.data_list(graph)[0]
        except Exception:
            return self._untransformed(graph)[0]

    def _untransformed(self, graphs: GraphSet) -> list[Data]:
        if len(graphs) == 0:
            return []
        values, counts = self._collated(graphs)
        shift = torch.from_numpy(np.repeat(graphs.node_ptr[:-1], counts))
        values["edge_index"] = values["edge_index"] - shift.to(values["edge_index"])
        pieces = {
            key: value.split(
                (graphs.sizes if key in self._tables.nodes else counts).tolist(),
                dim=int(key == "edge_index"),
            )
            for key, value in values.items()
        }
        donors = graphs.stock.source[graphs.node_rows[graphs.node_ptr[:-1]]]
        made = []
        for i, donor in enumerate(donors.tolist()):
            data = self._kind()
            for key, parts in pieces.items():
                data[key] = parts[i].clone(memory_format=torch.contiguous_format)
            for key in self._tables.loose:
                data[key] = self._source.raw.stores[donor][key]
            if "x" not in pieces:
                data.num_nodes = int(graphs.sizes[i])
            made.append(data)
        return made

    def _collated(self, graphs: GraphSet) -> tuple[dict[str, Tensor], ndarray]:
        """Each attribute for all graphs, and each graph's number of directed edges."""
        pairing, (u, v) = self._pairing, graphs.ends.T
        parts = [(u, v, pairing.forward[graphs.edge_rows], np.arange(len(u)))]
        if not pairing.directed:
            back = np.flatnonzero(u != v)
            parts.append((v[back], u[back], pairing.backward[graphs.edge_rows[back]], back))
        if pairing.loops is not None:
            nodes = np.arange(len(graphs.node_rows))
            parts.append((nodes, nodes, pairing.loops[graphs.node_rows], np.full(len(nodes), -1)))
        sources, targets, rows, edges = (np.concatenate(part) for part in zip(*parts, strict=True))
        major, minor = (targets, sources) if self._by_target else (sources, targets)
        order = np.argsort(major << 31 | minor, kind="stable")
        edge_index = np.stack([sources[order], targets[order]])

        node_rows, edge_rows = torch.from_numpy(graphs.node_rows), torch.from_numpy(rows[order])
        values = {k: table.index_select(0, node_rows) for k, table in self._tables.nodes.items()}
        values |= {k: table.index_select(0, edge_rows) for k, table in self._tables.edges.items()}
        if self._degrees is not None:
            self._degrees.rebuild(values["x"], edge_index)
        if self.smiles is not None:
            self.smiles.rebuild(graphs, values["x"], values["edge_attr"], edges[order])
        values["edge_index"] = torch.from_numpy(edge_index)
        counts = np.bincount(graphs.node_graph[sources], minlength=len(graphs))
        return self._placed(values), counts

    def _identifying(self, tables: dict[str, ndarray], degrees: Any) -> dict[str, ndarray]:
        """The tables without the columns that are recomputed for each new graph."""
        derived = dict(self._source.overwritten)
        if degrees is not None:
            derived["x"] = np.union1d(derived.get("x", degrees.columns), degrees.columns)
        if self.smiles is not None:
            derived = self.smiles.DERIVED
        return {
            key: np.delete(table, derived[key], axis=1) if key in derived else table
            for key, table in tables.items()
        }

    def _is_blocked(self, key: str, is_carried: bool) -> bool:
        if key not in self._tables.loose:
            return key in self.real_valued and not is_carried
        if self._tables.loose[key] != attributes.GRAPH:
            return True
        return not (is_carried or attributes.is_constant([s[key] for s in self._source.raw.stores]))
