"""Random models as people write them, each with a literal tree of messages to hold it against.

A model is source text, so that the same layer can stand inline, in a loop, in a function or in a
module. The trees share no code with that text, or with gnnscope.
"""

import math
import random
from dataclasses import dataclass
from functools import cache
from textwrap import indent

import torch
import torch.nn.functional as F
from torch import nn
from torch_geometric import nn as gnn
from torch_geometric import utils
from torch_geometric.data import Data
from torch_geometric.nn.conv.gcn_conv import gcn_norm

import gnnscope as gs

W = 4
# Ways to write `out[dst] += w * h[src]`.
SUMS = [
    "out = utils.scatter(w[:, None] * h[src], dst, dim_size=n)",
    "out = torch.zeros_like(h).index_add(0, dst, h.index_select(0, src) * w.view(-1, 1))",
    "out = h.new_zeros(n, W); out.scatter_add_(0, dst[:, None].expand(-1, W), h[src] * w[:, None])",
    "out = h.new_zeros(n, W).index_put((dst,), (h[src].T * w).T, accumulate=True)",
    "out = torch.sparse.mm(torch.sparse_coo_tensor(torch.stack([dst, src]), w, (n, n)), h)",
    "out = torch.sparse_coo_tensor(edges, w, (n, n)).coalesce().t() @ h",
    "out = torch.sparse_coo_tensor(edges.flip(0), w, (n, n)).to_sparse_csr() @ h",
    "out = gnn.SimpleConv()(h, edges, w)",
]
DEGREES = [
    "deg = utils.degree(dst, n, x.dtype)",
    "deg = torch.bincount(dst, minlength=n).to(x.dtype)",
    "deg = x.new_zeros(n).index_add_(0, dst, ones)",
]
ROOT = "scale = deg.pow(-0.5); scale[scale == math.inf] = 0"
LAYERS = {
    "sum": "w = weight\n{sum}",
    "mean": "w = ones\n{sum}\nout = out / deg.clamp(min=1)[:, None]",
    "max": "out = utils.scatter(h[src], dst, dim_size=n, reduce='max')",
    "gcn by edge": ROOT + "\nw = scale[src] * scale[dst]\n{sum}",
    "gcn by node": ROOT + "\nw = ones; h = h * scale[:, None]\n{sum}\nout = out * scale[:, None]",
    "gcn_norm": "pairs, norm = gcn_norm(edges, None, n, add_self_loops=False, dtype=x.dtype)\n"
    "out = conv(h, pairs, norm)",
    "walk": "w = ones; h = h / deg.clamp(min=1)[:, None]\n{sum}",
    "damped hubs": "w = torch.where(deg[src] > 5, 0.2, ones)\n{sum}",
    "by out-degree": "w = (5 / utils.degree(src, n, x.dtype)).clamp(max=1)[src]\n{sum}",
    "amplified": "w = ones\n{sum}\nout = out.tanh() * (deg + 2).log()[:, None]",
    "by largest degree": "w = ones\n{sum}\nout = out / deg.max().clamp(min=1)",
    "attention": "w = utils.softmax((h[src] * h[dst]).sum(1), dst, num_nodes=n)\n{sum}",
    "differences": "out = utils.scatter((h[src] - h[dst]).sin(), dst, dim_size=n)",
    "SAGEConv": "out = sage(h, edges)",
    "GCNConv": "out = gcn(h, edges)",
}
# Each adds to `h` the rows of other nodes, by a route that is not in the data.
HIDDEN = [
    "h = h + utils.scatter(h[self.edges[0]], self.edges[1], dim_size=n)",
    "h = h + self.matrix @ h",
    "h = h + torch.einsum('ij,jd->id', self.matrix, h)",
    "h = h + self.matrix.to_sparse() @ h",
    "h = h + data.adj @ h",
    "h = h + h[data.friend]",
    "h = h + h.roll(1, 0)",
    "h = h + h.cumsum(0) / n",
    "h = h + torch.from_numpy(self.matrix.numpy() @ h.detach().numpy())",
    "h = h + (h @ h.T).masked_fill(self.matrix == 0, -1e9).softmax(1) @ h",
    "h = h + h[(h @ h.T).topk(3).indices].mean(1)",
    "h = h + h[0]",
]
# These change nothing, but are hard to follow.
DETOURS = [
    "h = h if h.isfinite().all() else h * 0",
    "h = torch.from_numpy(h.detach().numpy() * 1)",
    "h = h.flip(0).clone().flip(0)",
    "h = torch.cat(h.view(-1, 2).chunk(2, dim=1), dim=1).view(n, W)",
    "g = torch.empty_like(h); g[odd] = h[odd]; g[~odd] = h[~odd]; h = g",
]
MASKS = [None, None, -1e4, -1e9, -math.inf]


@dataclass
class Program:
    model: nn.Module
    data: Data
    source: str
    kinds: list[str]
    adds_loops: bool
    has_hidden_edges: bool
    mask: float | None
    index: list[int] | None


def random_program(seed):
    pick = random.Random(seed)
    torch.manual_seed(seed)
    data = random_graph(pick)
    depth, place = pick.randint(1, 3), pick.choice(["inline", "loop", "function", "module"])
    kinds = [pick.choice(list(LAYERS)) for _ in range(depth)]
    kinds = kinds[:1] * depth if place == "loop" or pick.random() < 0.3 else kinds
    adds_loops, mask = pick.random() < 0.3, pick.choice(MASKS)
    extras = [pick.choice(DETOURS)] * (pick.random() < 0.2)
    extras += [pick.choice(HIDDEN)] * (hidden := pick.random() < 0.15)
    spots = [pick.randint(0, 0 if place == "loop" else depth) for _ in extras]
    lines = ["x = h = data.x; n = len(x); edges, weight = data.edge_index, data.edge_weight"]
    lines += ["odd = torch.arange(n) % 2 == 1; conv, sage, gcn = self.conv, self.sage, self.gcn"]
    lines += ["edges, weight = utils.add_self_loops(edges, weight, 1.0, n)"] * adds_loops
    lines += ["src, dst = edges; ones = torch.ones_like(weight)", degree := pick.choice(DEGREES)]
    for k in range(depth + 1):
        lines += [extra for extra, spot in zip(extras, spots, strict=True) if spot == k]
        if k < (1 if place == "loop" else depth):
            code = LAYERS[kinds[k]].format(sum=pick.choice(SUMS))
            code = f"{degree}\n{code}" if pick.random() < 0.5 else code
            body = f"own = h\n{code}\nh = (self.lins[k](out) + own).tanh()"
            lines.append(_placed(body, place, k, depth))
    lines += [f"h = h.masked_fill(torch.arange(W) == 1, float('{mask}'))"] * (mask is not None)
    source = "def forward(self, data):\n" + indent("\n".join([*lines, "return h"]), "    ")
    names = globals() | {"gcn_norm": gcn_norm, "utils": utils, "F": F}
    exec(compile(source, f"program {seed}", "exec"), names)
    model = type("Model", (Parts,), {"forward": names["forward"]})(data.num_nodes, depth).double()
    index = pick.choice([None, pick.sample(range(data.num_nodes), pick.randint(1, 4))])
    return Program(model.eval(), data, source, kinds, adds_loops, hidden, mask, index)


def _placed(body, place, k, depth):
    if place == "inline":
        return f"k = {k}\n{body}"
    if place == "loop":
        return f"for k in range({depth}):\n{indent(body, '    ')}"
    function = f"def layer(h, k, deg):\n{indent(body, '    ')}\n    return h\n"
    call = "layer(h, {0}, deg)" if place == "function" else "Layer()(layer, h, edges, {0}, deg)"
    return f"{function}h = {call.format(k)}"


class Layer(nn.Module):
    def forward(self, function, h, edges, *more):
        return function(h, *more)


class Parts(nn.Module):
    def __init__(self, nodes, depth):
        super().__init__()
        self.lins = nn.ModuleList(nn.Linear(W, W) for _ in range(depth))
        self.sage, self.gcn = gnn.SAGEConv(W, W), gnn.GCNConv(W, W)
        self.conv = gnn.GCNConv(W, W, normalize=False)
        self.register_buffer("edges", torch.randint(nodes, (2, 2 * nodes)))
        self.register_buffer("matrix", (torch.rand(nodes, nodes) < 0.3) + torch.eye(nodes))


def random_graph(pick):
    """Has a hub, repeated edges and lone nodes. Some have two relations, or self-edges."""
    nodes = pick.randint(7, 22)
    edges = torch.randint(nodes - 1, (2, pick.randint(nodes // 2, 2 * nodes)))
    spokes = torch.stack([torch.randperm(nodes)[: nodes - 2], torch.full((nodes - 2,), 3)])
    edges = torch.cat([edges, spokes, spokes.flip(0)], dim=1)
    loops = pick.choice(["none", "none", "some", "all"])
    edges = edges if loops == "some" else utils.remove_self_loops(edges)[0]
    edges = utils.add_self_loops(edges, num_nodes=nodes)[0] if loops == "all" else edges
    data = Data(x=torch.randn(nodes, W).double(), edge_index=edges, friend=torch.randperm(nodes))
    data.edge_weight = torch.rand(data.num_edges).double() + 0.5
    data.adj = (torch.rand(nodes, nodes) < 0.3).double()
    if pick.random() < 0.4:
        data.edge_type = torch.randint(2, (data.num_edges,))
        data.edge_type[0] = 1
        data.edge_type[(edges[0] == edges[1]) & (loops == "all")] = 0
    data.has_all_loops = loops == "all"
    return data


@torch.no_grad()
def by_trees(program, cut):
    """The output with the paths in `cut` cut, one node and one message at a time."""
    model, data, nodes = program.model, program.data, range(program.data.num_nodes)
    relations = data.get("edge_type", torch.zeros(data.num_edges)).long().tolist()
    listed = zip(*data.edge_index.tolist(), relations, data.edge_weight.tolist(), strict=True)
    # A stay has the relation None.
    edges = [(s, d, None if s == d and data.has_all_loops else r, w) for s, d, r, w in listed]
    edges += [(node, node, None, 1.0) for node in nodes if program.adds_loops]

    def inbox(node, route, edges=edges):
        return [e for e in edges if e[1] == node and (e[2] is None or (*route, e[2]) not in cut)]

    @cache
    def embed(node, layers, route):
        if layers == 0:
            return data.x[node]
        kind, own, mine = program.kinds[layers - 1], embed(node, layers - 1, route), edges
        if kind == "GCNConv":  # it puts one loop in the place of all self-edges
            mine = [e for e in edges if e[0] != e[1]] + [(n, n, None, 1.0) for n in nodes]
        arriving = inbox(node, route, mine)
        count, messages = len(arriving), []
        for sender, _, relation, weight in arriving:
            h = embed(sender, layers - 1, route if relation is None else (*route, relation))
            degree = count if relation is None else sum(e[1] == sender for e in mine)
            left = [e for e in edges if relation is not None or (*route, e[2]) not in cut]
            sends = sum(e[0] == sender for e in left)
            messages.append(_message(kind, h, own, weight, degree, sends, count))
        largest = max(len(inbox(n, route)) for n in nodes) if kind == "by largest degree" else 0
        out = _combine(model, kind, messages, own, largest)
        return (model.lins[layers - 1](out) + own).tanh()

    rows = torch.stack([embed(node, len(program.kinds), ()) for node in program.index or nodes])
    return rows if program.mask is None else rows.index_fill(1, torch.tensor(1), program.mask)


def _message(kind, h, own, weight, degree, sends, count):
    if kind.lower().startswith("gcn"):
        return h / math.sqrt(degree * count) if degree else h * 0
    return {
        "sum": h * weight,
        "walk": h / max(1, degree),
        "damped hubs": h * (0.2 if degree > 5 else 1),
        "by out-degree": h * min(1, 5 / sends),
        "differences": (h - own).sin(),
    }.get(kind, h)


def _combine(model, kind, messages, own, largest):
    total, count = sum(messages, own * 0), len(messages)
    if kind == "max" and messages:
        return torch.stack(messages).amax(0)
    if kind == "attention" and messages:
        return (torch.stack(messages) @ own).softmax(0) @ torch.stack(messages)
    if kind == "SAGEConv":
        return model.sage.lin_l(total / max(1, count)) + model.sage.lin_r(own)
    if kind in ("GCNConv", "gcn_norm"):
        layer = model.gcn if kind == "GCNConv" else model.conv
        return layer.lin(total) + layer.bias
    if kind == "amplified":
        return total.tanh() * math.log(count + 2)
    return total / max(1, {"mean": count, "by largest degree": largest}.get(kind, 1))


def check(seed, engine="auto"):
    """The engine that explained this program exactly, or why it was refused. Fails if wrong."""
    program, pick = random_program(seed), random.Random(seed)
    keywords = {"index": program.index, "engine": engine, "progress": False}
    try:
        ex = gs.PathExplainer(program.model, program.data, **keywords)
    except gs.RefusalError as error:
        return "hidden edges" if program.has_hidden_edges else f"refused: {error}"
    assert not program.has_hidden_edges, program.source
    assert ex.depth == len(program.kinds), program.source
    names = ["0", "1"] if "edge_type" in program.data else ["to"]
    routes = [
        tuple(pick.randrange(len(names)) for _ in range(length))
        for length in range(1, ex.depth + 1)
        for _ in names
    ]
    for cut in [set(), *({route} for route in set(routes)), set(routes[1:])]:
        paths = [tuple(("node", names[r], "node") for r in route) for route in cut]
        found, expected = ex.exclude(paths), by_trees(program, cut)
        torch.testing.assert_close(found, expected, atol=1e-6, rtol=0, msg=program.source)
    return ex.engine
