"""The user's graphs and what is known about them, apart from any model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from numpy import ndarray
from torch_geometric.data import Data

from gnnscope.errors import InputError, RefusalError
from gnnscope.graphs import chem
from gnnscope.graphs.core.arrays import spread
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.core.identity import Catalogue, fingerprints
from gnnscope.graphs.core.structure import component_counts, one_way_edges
from gnnscope.graphs.descriptors import Describer
from gnnscope.graphs.encoding.codec import Codec
from gnnscope.graphs.realism import Grammar
from gnnscope.graphs.results import NOT_CHECKED, Legend, Sketch

VALIDITY_SAMPLE = 1000
_REMEMBERED = 5000  # SMILES
_CONNECTED_SHARE = 0.9
_NO_RDKIT = "Molecules were not checked, because RDKit is missing: pip install 'gnnscope[chem]'."


@dataclass(frozen=True)
class Declared:
    """The explainer's keywords on what the graphs are."""

    node_names: Any
    edge_names: Any
    atoms: Any
    bonds: Any
    valid: Callable[[Data], Any] | None


class Domain:
    """Names the types, and judges whether a graph is one that could occur."""

    def __init__(self, codec: Codec, declared: Declared) -> None:
        self.codec, self.real = codec, codec.real
        self.legend = _legend(codec, declared)
        self.is_molecular = self.legend.atoms is not None
        self._uses_rdkit = self.is_molecular and chem.is_available()
        self._rule = declared.valid
        self._written: dict[tuple[bytes, ...], str | None] = {}
        self.checks_validity = self._uses_rdkit or self._rule is not None
        self.notes = [_NO_RDKIT] if self.is_molecular and not self._uses_rdkit else []
        self.notes += _direction_notes(self.real, self.is_molecular)

    @cached_property
    def prints(self) -> ndarray:
        return fingerprints(self.real)

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue.of(self.real, self.prints)

    @cached_property
    def grammar(self) -> Grammar:
        return Grammar(self.real, self.is_molecular)

    @cached_property
    def describe(self) -> Describer:
        return Describer(*self.codec.measurements())

    @cached_property
    def is_connected(self) -> ndarray:
        return component_counts(self.real) == 1

    @property
    def expects_connected(self) -> bool:
        return bool(self.is_connected.mean() >= _CONNECTED_SHARE)

    @cached_property
    def real_valid(self) -> float | str:
        if not self.checks_validity:
            return NOT_CHECKED
        return float(self.validity(self.real.take(spread(len(self.real), VALIDITY_SAMPLE))).mean())

    @property
    def trusts_swaps(self) -> bool:
        """Whether only RDKit judges validity, and accepts nearly all of the input."""
        return self._uses_rdkit and self._rule is None and float(self.real_valid) >= 0.95

    def require_rebuildable(self) -> None:
        if self.codec.blocked:
            raise RefusalError(
                f"The model reads {', '.join(map(repr, self.codec.blocked))}, which cannot be "
                "rebuilt for a new graph. If it follows from the structure, pass a transform= that "
                "computes it. If its values may travel with their node, edge or graph, name it in "
                "carry=."
            )

    def validity(self, graphs: GraphSet, remember: bool = False) -> ndarray:
        """True where there is nothing to check. `remember` the molecules that will be shown."""
        valid = np.ones(len(graphs), bool)
        if self._uses_rdkit and remember:
            valid[:] = [smiles is not None for smiles in self._smiles(graphs)]
        elif self._uses_rdkit:
            valid[:] = chem.are_valid(graphs, self.legend, self._hydrogens(graphs))
        if self._rule is not None:
            candidates = self.codec.data_list(graphs.take(valid))
            valid[np.flatnonzero(valid)] = [bool(self._rule(graph)) for graph in candidates]
        return valid

    def sketches(self, graphs: GraphSet, **columns: Any) -> list[Sketch]:
        """Each keyword is a field of `Sketch`, with a value for each graph."""
        hydrogens = self._hydrogens(graphs)
        if hydrogens is not None:
            columns["hydrogens"] = np.split(hydrogens, graphs.node_ptr[1:-1])
        if self._uses_rdkit:
            columns["smiles"] = self._smiles(graphs)
        return [
            Sketch(*graphs.single(i), **{key: values[i] for key, values in columns.items()})
            for i in range(len(graphs))
        ]

    def _smiles(self, graphs: GraphSet) -> list[str | None]:
        local = graphs.ends - graphs.node_ptr[graphs.edge_graph, None]
        edges = np.column_stack([local, graphs.edge_types])
        spans = zip(
            pairwise(graphs.node_ptr.tolist()), pairwise(graphs.edge_ptr.tolist()), strict=True
        )
        keys = [(graphs.node_rows[a:b].tobytes(), edges[c:d].tobytes()) for (a, b), (c, d) in spans]
        if len(self._written) > _REMEMBERED:
            self._written.clear()
        ids = np.flatnonzero([key not in self._written for key in keys])
        new = graphs.take(ids)
        written = chem.to_smiles(new, self.legend, self._hydrogens(new))
        self._written.update(zip((keys[i] for i in ids), written, strict=True))
        return [self._written[key] for key in keys]

    def _hydrogens(self, graphs: GraphSet) -> ndarray | None:
        return None if self.codec.smiles is None else self.codec.smiles.hydrogens(graphs)


def _direction_notes(real: GraphSet, is_molecular: bool) -> list[str]:
    """One stray edge makes all graphs count as directed, which the user may not expect."""
    if not real.stock.directed or (one_way := one_way_edges(real)).mean() > 0.5:
        return []
    cause = "an edge and its reverse differ in their type, or in how often they are listed"
    if one_way.any():
        graph = real.edge_graph[one_way.argmax()]
        u, v = real.ends[one_way.argmax()] - real.node_ptr[graph]
        cause = f"graph {graph} has an edge from node {u} to node {v}, and none back"
    found = f"Most edges run both ways, but {cause}."
    remedy = "If the graphs are undirected, mend them with PyG's ToUndirected(reduce='max')."
    if is_molecular:
        raise InputError(f"{found} List every bond once, or once in each direction. {remedy}")
    return [f"{found} So the graphs count as directed. {remedy}"]


def _legend(codec: Codec, declared: Declared) -> Legend:
    nodes, edges, atoms, bonds = codec.node_types, codec.edge_types, declared.atoms, declared.bonds
    symbols = charges = kinds = node_labels = edge_labels = None
    if codec.smiles is not None:
        symbols, charges, kinds = codec.smiles.vocabulary(nodes.ids)
        signs = ["+" * charge + "-" * -charge for charge in charges]
        node_labels = [symbol + sign for symbol, sign in zip(symbols, signs, strict=True)]
    elif atoms is not None:
        node_labels = symbols = [chem.symbol(atom) for atom in nodes.look_up(atoms, "atoms")]
        if bonds is None and len(edges.codes) > 1:
            raise InputError("The edges have types, so atoms= needs bonds= to say what they are.")
        given = ["single"] if bonds is None else edges.look_up(bonds, "bonds")
        kinds = [chem.bond_name(bond) for bond in given]
    elif bonds is not None:
        raise InputError("bonds= needs atoms=. To name the types of other edges, use edge_names=.")
    if kinds is not None:
        edge_labels = [kind.lower() for kind in kinds]
    if declared.node_names is not None:
        node_labels = nodes.look_up(declared.node_names, "node_names")
    if declared.edge_names is not None:
        edge_labels = edges.look_up(declared.edge_names, "edge_names")
    return Legend(
        nodes.names(node_labels, "node"),
        edges.names(edge_labels, "edge"),
        codec.real.stock.directed,
        *(None if values is None else tuple(values) for values in (symbols, charges, kinds)),  # type: ignore[arg-type]
    )
