"""Words for meta-paths and their parts, with the labels that the user gave."""

from collections import Counter
from typing import Any

from gnnscope.paths.results import EdgeType


class PathNames:
    def __init__(self, run: dict[str, Any], edge_types: dict[str, tuple[EdgeType, ...]]) -> None:
        self._run, self._edge_types = run, edge_types
        self._between = Counter((source, target) for source, _, target in run["edges"])

    def node(self, node_type: str) -> str:
        return str(self._run["node_names"].get(node_type, node_type))

    def relation(self, edge_type: EdgeType) -> str:
        return str(self._run["edge_names"].get(edge_type, edge_type[1]))

    def needs_relation(self, edge_type: EdgeType) -> bool:
        """Whether the relation is named by the user, or is not the only one between its ends."""
        return edge_type in self._run["edge_names"] or self._between[edge_type[::2]] > 1

    def hop(self, edge_type: EdgeType, joint: str = " ") -> str:
        relation = f"[{self.relation(edge_type)}]{joint}" if self.needs_relation(edge_type) else ""
        return relation + self.node(edge_type[0])

    def path(self, text: str) -> str:
        if not (self._run["node_names"] or self._run["edge_names"]):
            return text
        hops = self._edge_types[text]
        return "-".join([self.node(hops[0][2]), *(self.hop(hop, "-") for hop in hops)])

    def paths(self, texts: tuple[str, ...], joint: str = " + ") -> str:
        return joint.join(self.path(text) for text in texts)

    def item(self, number: int) -> str:
        """One of the things predicted: "author 17", "edge 3"."""
        task = self._run["task"]
        return f"{self.node(self._run['target']) if task == 'node' else task} {number}"
