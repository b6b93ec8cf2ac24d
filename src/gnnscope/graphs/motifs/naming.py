"""Writes a motif on one line, much as SMILES writes a molecule."""

from gnnscope.graphs.motifs.pattern import Pattern
from gnnscope.graphs.results import ANY, Legend

_BONDS = {"SINGLE": "-", "DOUBLE": "=", "TRIPLE": "#", "AROMATIC": ":"}


def motif_text(pattern: Pattern, legend: Legend) -> str:
    """In words where that is short. Else `*` is any node, and `@1` marks both ends of a ring."""
    node_types, edge_types = set(pattern.nodes), {kind for *_, kind in pattern.edges}
    node_name, count = legend.node_name(pattern.nodes[0]), len(pattern.edges)
    if count == 0:
        return f"{node_name} atom" if legend.atoms else f"node of type {node_name}"
    shape = _shape(pattern)
    if shape and node_types == {ANY} and len(edge_types) == 1:
        kind = pattern.edges[0][2]
        if kind == ANY:
            return shape
        name, unit = legend.edge_name(kind), "bond" if legend.atoms else "edge"
        name = f"type-{name}" if name.isdigit() else name
        return f"{name} {unit}" if count == 1 else f"{shape}, with {name} {unit}s"
    if shape and edge_types == {ANY} and len(node_types) == 1 and count > 2:
        return f"{shape}, all {node_name}" if legend.atoms else f"{shape}, all of type {node_name}"
    return _line(pattern, legend)


def _shape(pattern: Pattern) -> str | None:
    nodes, edges = len(pattern.nodes), len(pattern.edges)
    degrees = sorted(len(links) for links in pattern.links)
    if pattern.directed and edges > 1:
        return None
    if edges == nodes - 1 and degrees[-1] <= 2:
        return f"chain of {nodes}"
    if degrees == [2] * nodes:
        return f"ring of {nodes}"
    if degrees == [nodes - 1] * nodes:
        return f"clique of {nodes}"
    return f"star with {edges} arms" if edges == nodes - 1 == degrees[-1] else None


def _link(legend: Legend, kind: int, outgoing: bool) -> str:
    if legend.bonds is not None:
        is_free = kind == ANY and len(legend.bonds) > 1
        return "~" if is_free else _BONDS.get(legend.bonds[kind], "~")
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
        if set(name) & set("+-=#:~@()<>"):  # or a charge would read as a bond
            name = f"[{name}]"
        return name + closures[node] + aside + "".join(branches[-1:])

    def awkwardness(node: int) -> tuple[int, bool, int]:
        links = pattern.links[node]
        return len(links), not any(outgoing for *_, outgoing in links), pattern.nodes[node]

    start = min(range(len(pattern.nodes)), key=awkwardness)
    visit(start)
    return write(start)
