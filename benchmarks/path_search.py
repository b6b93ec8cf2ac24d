"""The budgeted `search` against the exhaustive one, and `rank(top=20)` against a full ranking."""

import random
import time

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric.data import HeteroData

import gnnscope as gs
from benchmarks.timing import parser
from gnnscope.demo.hetero_models import HGT, ResidualSAGE


def random_graph(types, relations, nodes, degree, seed, width=8):
    """Every type receives some relation; the target is "t0"."""
    choice, generator = random.Random(seed).choice, torch.Generator().manual_seed(seed)
    data, names = HeteroData(), [f"t{n}" for n in range(types)]
    for name in names:
        data[name].x = torch.randn(nodes, width, generator=generator)
    for n in range(relations):
        index = torch.randint(nodes, (2, int(nodes * degree)), generator=generator)
        data[choice(names), f"r{n}", names[n % types]].edge_index = index
    return data


class Planted(nn.Module):
    """Each node follows one of several rules over two-hop paths, and is class 1 while it holds.

    A rule is a list of clauses that must all hold, and a clause holds while any of its paths is
    uncut. So the paths of a clause matter only together: alone, they do not move the evidence.
    """

    def __init__(self, data, seed):
        super().__init__()
        self.hop, draw = gnn.SimpleConv("max"), random.Random(seed)
        edges = data.edge_types
        self.paths = [(a, b) for a in edges for b in edges if a[2] == "t0" and b[2] == a[0]]
        self.rules = [
            [
                draw.sample(self.paths, draw.choice([1, 2, 2, 3, 4]))
                for _ in range(draw.randint(1, 2))
            ]
            for _ in range(8)
        ]
        shares = torch.tensor([draw.random() * min(map(len, rule)) for rule in self.rules])
        generator = torch.Generator().manual_seed(seed)
        self.noise = 0.01 * torch.randn(len(self.paths), generator=generator)
        followed = torch.multinomial(shares, data["t0"].num_nodes, True, generator=generator)
        data["t0"].rule = F.one_hot(followed, len(self.rules)).float()

    def forward(self, data):
        arrived = {}
        for path in self.paths:
            h = torch.ones_like(data["t0"].x[:, :1])
            for relation in reversed(path):
                h = self.hop((h, h), data[relation].edge_index)
            arrived[path] = h

        def holds(rule):
            clauses = [torch.cat([arrived[p] for p in c], 1).amax(1, keepdim=True) for c in rule]
            return torch.cat(clauses, 1).amin(1, keepdim=True)

        evidence = (torch.cat([holds(rule) for rule in self.rules], 1) * data["t0"].rule).sum(1)
        # Every other path moves the output too, but never enough to matter.
        evidence = evidence + (torch.cat(list(arrived.values()), 1) * self.noise).sum(1)
        return torch.stack([1 - 4 * evidence, 4 * evidence - 1], dim=1)


def search_gap(seed, min_sparsity=0.0):
    """The number of allowed sets, the exhaustive best fidelity, and that at a tenth of the cost."""
    data = random_graph(2, 10, 200, 8, seed)
    for n, store in enumerate(data.edge_stores):  # so that a limit on sparsity favours some paths
        store.edge_index = store.edge_index[:, : 700 + 100 * n]
    ex = gs.PathExplainer(Planted(data, seed), data, "t0", progress=False)
    paths = [path for path in ex.paths() if len(path) == 2] if seed % 2 else None
    full = ex.search(4, min_sparsity, paths=paths, budget=100_000)
    quick = ex.search(4, min_sparsity, paths=paths, budget=full.evaluations // 10)
    assert full.exhaustive and not quick.exhaustive
    assert quick.evaluations <= full.evaluations // 10
    return full.evaluations, *(result.to_frame()["fidelity"][0] for result in (full, quick))


def trained(kind, data, seed, epochs):
    """On labels that come from three random paths."""
    draw, signal = random.Random(seed), 0
    for length in (2, 3, 4):
        path = [draw.choice([r for r in data.edge_types if r[2] == "t0"])]
        while len(path) < length:
            path.append(draw.choice([r for r in data.edge_types if r[2] == path[-1][0]]))
        h = data[path[-1][0]].x[:, :3]
        for relation in reversed(path):
            h = gnn.SimpleConv("mean")((h, h), data[relation].edge_index)
        signal = signal + h / h.std()
    torch.manual_seed(seed)
    model = kind(data.metadata(), data.num_node_features, 3, "t0", hidden=16)
    optimiser = torch.optim.Adam(model.parameters(), lr=0.01)
    for _ in range(epochs):
        optimiser.zero_grad()
        F.cross_entropy(model(data.x_dict, data.edge_index_dict), signal.argmax(1)).backward()
        optimiser.step()
    return model


def top_recall(kind, seed, nodes=1000, epochs=30):
    """The number of paths, the recall of the top 20, and its share of the cuts and of the time."""
    data = random_graph(6, 40, nodes, 2, seed)
    model, results, times = trained(kind, data, seed, epochs), [], []
    for top in (None, 20):
        ex = gs.PathExplainer(model, data, "t0", progress=False)
        start = time.perf_counter()
        results.append(ex.rank(top=top))
        times.append(time.perf_counter() - start)
    full, quick = results
    found = set(quick.to_frame()["path"]) & set(full.to_frame()["path"][:20])
    return (
        full.evaluations,
        len(found) / 20,
        quick.evaluations / full.evaluations,
        times[1] / times[0],
    )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("job", choices=["search", "top"])
    arguments.add_argument("--seeds", type=int, nargs=2, default=[0, 10])
    options = arguments.parse_args()
    for seed in range(*options.seeds):
        if options.job == "search":
            sets, best, found = search_gap(seed, min_sparsity=0.84 if seed % 3 == 2 else 0.0)
            print(
                f"seed {seed}: {sets} sets, best fidelity {best:.3f}, found {found:.3f}", flush=True
            )
        else:
            kind = (ResidualSAGE, HGT)[seed % 2]
            paths, recall, cuts, cost = top_recall(kind, seed)
            print(
                f"seed {seed}, {kind.__name__}: {paths} paths, recall {recall:.2f}, "
                f"{cuts:.1%} of the cuts, {cost:.1%} of the time",
                flush=True,
            )
