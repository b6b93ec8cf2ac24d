"""Writes a motif on one line, much as SMILES writes a molecule."""

from gnnscope.graphs.motifs.pattern import Pattern
from gnnscope.graphs.results import ANY, Legend

_BONDS = {"SINGLE": "-", "DOUBLE": "=", "TRIPLE": "#", "AROMATIC": ":"}


def motif_text(pattern: Pattern, legend: Legend) -> str:
    """Branches stand in brackets, `@1` marks the two ends of a ring, and `*` is any node."""
    nodes, edges = len(pattern.nodes), len(pattern.edges)
    degrees = sorted(len(links) for links in pattern.links)
    if nodes == 1:
        name = legend.node_name(pattern.nodes[0])
        return f"{name} atom" if legend.atoms else f"node of type {name}"
    shape = None
    if not pattern.directed and nodes >= 3:
        if degrees == [2] * nodes:
            shape = f"ring of {nodes}"
        elif degrees == [nodes - 1] * nodes:
            shape = f"clique of {nodes}"
        elif edges == nodes - 1 == degrees[-1] >= 3:
            shape = f"star with {edges} arms"
    if shape and pattern.size == nodes + edges:
        return shape
    line = _line(pattern, legend)
    return f"{shape}: {line}" if shape and not legend.atoms else line


def _link(legend: Legend, kind: int, outgoing: bool) -> str:
    if legend.bonds is not None:
        return (
            _BONDS.get(legend.bonds[kind if kind != ANY else 0], "~")
            if kind != ANY or len(legend.bonds) == 1
            else "~"
        )
    line = "-" if kind == ANY else f"-[{legend.edge_name(kind)}]-"
    if legend.directed:
        return f"{line}>" if outgoing else f"<{line}"
    return line


def _line(pattern: Pattern, legend: Legend) -> str:
    unused = set(range(len(pattern.edges)))
    children: dict[int, list[tuple[str, int]]] = {}
    closures = dict.fromkeys(range(len(pattern.nodes)), "")
    rings = 0

    def visit(node: int) -> None:
        nonlocal rings
        children[node] = []
        for index, (u, v, kind) in enumerate(pattern.edges):
            if index in unused and node in (u, v):
                unused.remove(index)
                other, link = u + v - node, _link(legend, kind, node == u)
                if other in children:
                    rings += 1
                    closures[other] += f"@{rings}"
                    closures[node] += f"{link}@{rings}"
                else:
                    children[node].append((link, other))
                    visit(other)

    def write(node: int) -> str:
        branches = [link + write(child) for link, child in children[node]]
        aside = "".join(f"({branch})" for branch in branches[:-1])
        name = legend.node_name(pattern.nodes[node])
        return name + closures[node] + aside + "".join(branches[-1:])

    def awkwardness(node: int) -> tuple[int, bool, int]:
        links = pattern.links[node]
        return len(links), not any(outgoing for *_, outgoing in links), pattern.nodes[node]

    start = min(range(len(pattern.nodes)), key=awkwardness)
    visit(start)
    return write(start)
