"""Independent references for the graph tests, on NetworkX and RDKit alone."""

from collections import Counter

import networkx as nx
import numpy as np
import torch
import torch.nn.functional as F
from hypothesis import strategies as st
from rdkit import Chem, rdBase
from torch_geometric.data import Batch, Data
from torch_geometric.nn import global_add_pool

import gnnscope as gs
from gnnscope.graphs.encoding.codec import Codec
from gnnscope.graphs.encoding.inputs import read_graphs
from gnnscope.graphs.encoding.transforms import Source


def make(node_types, edges, directed=False, kinds=(3, 2)):
    """One-hot features. `edges` are (u, v, type), and are listed once."""
    edges = list(edges)
    edges += [] if directed else [(v, u, kind) for u, v, kind in edges if u != v]
    rows = torch.tensor(sorted(edges), dtype=torch.long).view(-1, 3)
    return Data(
        x=F.one_hot(torch.as_tensor(node_types), kinds[0]).float(),
        edge_index=rows[:, :2].T.contiguous(),
        edge_attr=F.one_hot(rows[:, 2], kinds[1]).float(),
    )


def random_graphs(count=80, seed=0, directed=False, sizes=(6, 14), extra_edges=1):
    """Connected, with a mix of types that varies from graph to graph."""
    rng, graphs = np.random.default_rng(seed), []
    for _ in range(count):
        size = int(rng.integers(*sizes))
        pairs = {(int(rng.integers(max(0, v - 3), v)), v) for v in range(1, size)}
        pairs |= {
            tuple(sorted(rng.choice(size, 2, replace=False).tolist())) for _ in range(extra_edges)
        }
        edges = [(u, v, int(rng.integers(2))) for u, v in sorted(pairs)]
        graphs.append(make(rng.choice(3, size, p=rng.dirichlet([2, 2, 2])), edges, directed))
    return graphs


@st.composite
def small_graphs(draw, directed=False, most=6, loops=False):
    size = draw(st.integers(1, most))
    pairs = [
        (u, v)
        for u in range(size)
        for v in range(size)
        if (u != v or loops) and (directed or u <= v)
    ]
    chosen = draw(st.lists(st.sampled_from(pairs), unique=True)) if pairs else []
    edges = [(u, v, draw(st.integers(0, 1))) for u, v in chosen]
    return make(draw(st.lists(st.integers(0, 1), min_size=size, max_size=size)), edges, directed)


def codec_of(graphs):
    graphs = read_graphs(graphs)
    return Codec(Source(graphs, graphs), (), ())


def type_counts(batch):
    return global_add_pool(batch.x[:, :3].float(), batch.batch, batch.num_graphs)


def count_model(batch):
    """Class 1 for graphs that have more nodes of type 1 than of type 0."""
    return type_counts(batch)[:, :2] * torch.tensor([1.0, 1.0]) + torch.tensor([0.1, 0.0])


def explainer(model=count_model, graphs=None, **keywords):
    graphs = random_graphs() if graphs is None else graphs
    return gs.GraphExplainer(model, graphs, progress=False, **keywords)


class Spy:
    """A model that keeps every batch that it is given."""

    def __init__(self, model):
        self.model, self.batches = model, []

    def __call__(self, batch):
        self.batches.append(batch)
        return self.model(batch)

    @property
    def graphs(self):
        return [graph for batch in self.batches for graph in batch.to_data_list()]


def probabilities(model, graphs):
    with torch.no_grad():
        return model(Batch.from_data_list(graphs)).softmax(1)


def as_networkx(data, columns=slice(None)):
    """Directed, with each row of features as its type."""
    graph = nx.DiGraph()
    rows = data.x[:, columns].tolist() if data.x is not None else [()] * data.num_nodes
    graph.add_nodes_from((node, {"type": tuple(row)}) for node, row in enumerate(rows))
    rows = data.edge_attr.tolist() if data.edge_attr is not None else [()] * data.num_edges
    ends = data.edge_index.T.tolist()
    graph.add_edges_from((u, v, {"type": tuple(r)}) for (u, v), r in zip(ends, rows, strict=True))
    return graph


def isomorphic(a, b):
    same = nx.isomorphism.categorical_node_match("type", None)
    return nx.is_isomorphic(a, b, same, same)


def firsts(graphs, earlier=(), columns=slice(None)):
    """For each graph, whether it is unlike all before it, and unlike all of `earlier`."""

    def key(graph):
        return frozenset(Counter((k, graph.degree(n)) for n, k in graph.nodes(data="type")).items())

    old, seen, distinct, novel = {}, {}, [], []
    for graph in (as_networkx(data, columns) for data in earlier):
        old.setdefault(key(graph), []).append(graph)
    for graph in (as_networkx(data, columns) for data in graphs):
        bucket = seen.setdefault(key(graph), [])
        distinct.append(not any(isomorphic(graph, other) for other in bucket))
        novel.append(not any(isomorphic(graph, other) for other in old.get(key(graph), ())))
        bucket.append(graph)
    return np.array(distinct), np.array(novel)


def connected(graphs):
    return np.array([nx.is_weakly_connected(as_networkx(graph)) for graph in graphs])


def is_valid_molecule(data, atoms, bonds):
    """RDKit sanitises it, once four-valent nitrogen has been given a charge."""
    mol = Chem.RWMol()
    for kind in data.x.argmax(1).tolist():
        mol.AddAtom(Chem.Atom(atoms[kind]))
    for (u, v), kind in zip(data.edge_index.T.tolist(), data.edge_attr.argmax(1), strict=True):
        if u < v:
            mol.AddBond(u, v, Chem.BondType.names[bonds[kind].upper()])
    for atom in mol.GetAtoms():
        if atom.GetSymbol() == "N" and sum(b.GetBondTypeAsDouble() for b in atom.GetBonds()) == 4:
            atom.SetFormalCharge(1)
    with rdBase.BlockLogs():
        return not Chem.SanitizeMol(mol, catchErrors=True)


def same_data(a, b):
    return set(a.keys()) == set(b.keys()) and all(
        torch.equal(torch.as_tensor(a[key]), torch.as_tensor(b[key]))
        and torch.as_tensor(a[key]).dtype == torch.as_tensor(b[key]).dtype
        for key in a.to_dict()
    )
