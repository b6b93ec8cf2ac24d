"""What `GraphExplainer` returns: plain data that can be drawn and saved without the model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from gnnscope.errors import InputError
from gnnscope.results import Result

if TYPE_CHECKING:  # drawing a stored result needs neither
    import networkx as nx
    from torch_geometric.data import Data

ANY = -1  # in a motif, the type of a node or edge whose type does not matter
NOT_CHECKED = "not checked"


@dataclass(frozen=True, eq=False, repr=False)
class Legend(Result):
    """What each type id means. Every tuple is indexed by type id."""

    node_names: tuple[str, ...]
    edge_names: tuple[str, ...]
    directed: bool
    atoms: tuple[str, ...] | None = None  # element symbols; None unless the graphs are molecules
    charges: tuple[int, ...] | None = None  # None where the data stores no charges
    bonds: tuple[str, ...] | None = None  # RDKit's names: "SINGLE", "AROMATIC", ...

    def node_name(self, node_type: int) -> str:
        return "*" if node_type == ANY else self.node_names[node_type]

    def edge_name(self, edge_type: int) -> str:
        return "*" if edge_type == ANY else self.edge_names[edge_type]

    def to_frame(self) -> pd.DataFrame:
        rows = [("node", *row) for row in enumerate(self.node_names)]
        rows += [("edge", *row) for row in enumerate(self.edge_names)]
        return pd.DataFrame(rows, columns=["of", "type", "name"])


@dataclass(frozen=True, eq=False, repr=False)
class Sketch(Result):
    """One graph, reduced to its types. An undirected edge is listed once."""

    node_types: np.ndarray  # [nodes]
    edges: np.ndarray  # [edges, 2]
    edge_types: np.ndarray  # [edges]
    smiles: str | None = None  # None unless this is a valid molecule
    hydrogens: np.ndarray | None = None  # on each atom, where the data says
    score: float | None = None  # the model's probability of the target, or a regression's value
    source: int | None = None  # for a real graph, its position in the input
    marked_nodes: tuple[int, ...] = ()  # the motif or the edit, to highlight
    marked_edges: tuple[int, ...] = ()  # rows of `edges`
    edit: str | None = None  # for a neighbour of a boundary graph, what was changed

    def to_frame(self) -> pd.DataFrame:
        ends = {"source": self.edges[:, 0], "target": self.edges[:, 1]}
        return pd.DataFrame({**ends, "type": self.edge_types})

    def to_networkx(self, legend: Legend) -> nx.Graph:
        """The graph with a `type` id and a `name` on each node and edge."""
        import networkx as nx

        graph = nx.MultiDiGraph() if legend.directed else nx.MultiGraph()
        for node, kind in enumerate(self.node_types.tolist()):
            graph.add_node(node, type=kind, name=legend.node_name(kind))
        for (u, v), kind in zip(self.edges.tolist(), self.edge_types.tolist(), strict=True):
            graph.add_edge(u, v, type=kind, name=legend.edge_name(kind))
        simple = nx.DiGraph(graph) if legend.directed else nx.Graph(graph)
        return simple if simple.number_of_edges() == graph.number_of_edges() else graph


@dataclass(frozen=True, eq=False, repr=False)
class GraphTable(Result):
    """A table with one graph for each row: `graphs` for the model, `sketches` for people."""

    table: pd.DataFrame
    graphs: list[Data]
    sketches: list[Sketch]
    legend: Legend
    metrics: dict[str, Any]
    notes: tuple[str, ...]
    seed: int

    def __len__(self) -> int:
        return len(self.graphs)

    def to_frame(self) -> pd.DataFrame:
        return self.table.copy()

    def to_networkx(self) -> list[nx.Graph]:
        """The graphs in row order, with a `type` id and a `name` on each node and edge."""
        return [sketch.to_networkx(self.legend) for sketch in self.sketches]

    def to_smiles(self) -> list[str | None]:
        """The molecules in row order; None for a graph that is not a valid molecule."""
        if self.legend.atoms is None:
            raise InputError("These graphs are not known to be molecules. Pass atoms= and bonds=.")
        return [sketch.smiles for sketch in self.sketches]


@dataclass(frozen=True, eq=False, repr=False)
class Prototypes(GraphTable):
    """Generated graphs that are typical of one target."""

    target: str
    method: str
    real: list[Sketch]  # a few input graphs of the class, to compare with


@dataclass(frozen=True, eq=False, repr=False)
class Boundary(GraphTable):
    """Generated graphs on which the model hesitates between two classes."""

    classes: tuple[str, str]
    method: str
    # For each row, a graph one small edit away in each of the two classes, where one was found.
    # A neighbour's `score` is the probability of its own class.
    neighbours: list[tuple[Data | None, Data | None]]
    neighbour_sketches: list[tuple[Sketch | None, Sketch | None]]


@dataclass(frozen=True, eq=False, repr=False)
class Motifs(GraphTable):
    """Small subgraphs, each with the measured effect of adding and of breaking it."""

    target: str
    examples: list[Sketch]  # for each row, a real graph with the motif marked
    rule: str | None  # over the `name` column; None where no motif is a cause


@dataclass(frozen=True, eq=False, repr=False)
class Shortcuts(Result):
    """How much of the model's behaviour is left when it sees less than the whole graph."""

    table: pd.DataFrame
    summary: str
    metrics: dict[str, Any]
    notes: tuple[str, ...]
    seed: int

    def to_frame(self) -> pd.DataFrame:
        return self.table.copy()
