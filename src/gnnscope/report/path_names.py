"""Words for meta-paths, their parts and their effects, with the labels that the user gave."""

from collections import Counter
from typing import Any

from gnnscope.paths.results import EdgeType
from gnnscope.report.text import count, labelled, listed, number, quoted, short_names
from gnnscope.shares import percent


class PathNames:
    def __init__(self, run: dict[str, Any], edge_types: dict[str, tuple[EdgeType, ...]]) -> None:
        self._run, self._edge_types = run, edge_types
        self._between = Counter((source, target) for source, _, target in run["edges"])
        labels = {kind: str(run["edge_names"].get(kind, kind[1])) for kind in run["edges"]}
        self._labels, self._short = labels, short_names(labels.values())
        self._classes = short_names(run["classes"] or ())
        self._is_relabelled = any(self.relation(kind) != kind[1] for kind in labels)
        self.is_plain = len(run["nodes"]) == len(run["edges"]) == 1
        # Other outputs are ranked by how far they move, since nearly any cut changes them.
        self.counts_changes = run["mode"] in ("binary_classification", "multiclass_classification")
        self.unit = run["sparsity"]  # what a cut's size is counted in: "walks" or "pairs"

    def effect(self, row: dict[str, Any]) -> float:
        return 1 - row["fidelity"] if self.counts_changes else row["output_change"]

    def effect_text(self, row: dict[str, Any]) -> str:
        return (percent if self.counts_changes else number)(self.effect(row))

    def class_name(self, name: str) -> str:
        return labelled(self._classes.get(name, name))

    def change(self, before: str, after: str) -> str:
        if self._run["mode"] != "regression":
            before, after = (quoted(self._classes.get(name, name)) for name in (before, after))
        return f"from {before} to {after}"

    def node(self, node_type: str) -> str:
        return str(self._run["node_names"].get(node_type, node_type))

    def relation(self, edge_type: EdgeType, in_full: bool = False) -> str:
        label = self._labels[edge_type]
        return label if in_full else self._short[label]

    def needs_relation(self, edge_type: EdgeType) -> bool:
        """Whether the relation is named by the user, or its ends alone do not say which it is."""
        source, name, target = edge_type
        stands_out = self._between[source, target] > 1 or (source == target and name != "to")
        return stands_out or edge_type in self._run["edge_names"]

    def hop(self, edge_type: EdgeType, joint: str = " ") -> str:
        relation = f"[{self.relation(edge_type)}]{joint}" if self.needs_relation(edge_type) else ""
        return relation + self.node(edge_type[0])

    def path(self, text: str) -> str:
        if not (self._run["node_names"] or self._is_relabelled):
            return text
        hops = self._edge_types[text]
        return "-".join([self.node(hops[0][2]), *(self.hop(hop, "-") for hop in hops)])

    def paths(self, texts: tuple[str, ...]) -> str:
        return listed(map(self.path, texts))

    def example(self) -> str:
        """A sentence that spells out a path of two hops."""
        for text, hops in self._edge_types.items():
            types = [self.node(hops[0][2]), *(self.node(hop[0]) for hop in hops)]
            if len(hops) == 2 and len(set(types)) == 3:
                route = "“{2}” reach “{0}” by way of “{1}”".format(*types)
                return f"Along {self.path(text)}, messages from {route}."
        return "Along a-b-c, messages from c reach a by way of b."

    def item(self, index: int) -> str:
        """One of the things predicted: "author 17", "edge 3"."""
        task = self._run["task"]
        return f"{self.node(self._run['target']) if task == 'node' else task} {index}"

    def facts(self) -> dict[str, str]:
        """How the paths were cut."""
        run = self._run
        reason = f" ({run['engine_reason']})" if run.get("engine_reason") else ""
        return {
            "Task": f"{run['task']} level, {run['mode'].replace('_', ' ')}",
            "Engine": f"{run['engine']}{reason}",
            "Depth": str(run["depth"]),
            "Explained": count(run["predictions"], "prediction"),
            "Sparsity": f"counted in {self.unit}",
        }
