"""What the templates need to show one model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gnnscope.graphs import chem
from gnnscope.graphs.results import Boundary, GraphTable, Motifs, Prototypes, Shortcuts
from gnnscope.overview.result import Report
from gnnscope.paths.results import Baseline, LocalSets, PathSets, Ranking
from gnnscope.report import text
from gnnscope.report.findings import findings
from gnnscope.report.path_names import PathNames
from gnnscope.report.pictures import Pictures
from gnnscope.results import Result

_SECTIONS = (Motifs, Prototypes, Boundary, Shortcuts, Ranking, PathSets, LocalSets)


@dataclass(frozen=True)
class Chapter:
    report: Report
    anchor: str
    gallery: int  # graphs in a row

    def __getitem__(self, kind: str) -> list[Any]:
        return self.report.of({k.__name__: k for k in _SECTIONS}[kind])

    @cached_property
    def findings(self) -> list[text.Finding]:
        return findings(self.report)

    def others(self) -> list[Result]:
        return [result for result in self.report.results if not isinstance(result, _SECTIONS)]

    def pictures(self) -> Pictures | None:
        results = self.report.of(GraphTable)
        return Pictures(results) if results else None

    def run(self) -> dict[str, Any] | None:
        """How the paths were cut; None for a graph classifier."""
        kinds = Ranking, PathSets, LocalSets, Baseline
        return next((r.run for r in self.report.results if isinstance(r, kinds)), None)

    def example_path(self) -> str:
        named = next((r for r in self.report.results if hasattr(r, "edge_types")), None)
        return PathNames(self.run() or {}, getattr(named, "edge_types", {})).example()

    def facts(self) -> dict[str, str]:
        """The report's own, or for a lone result, what it says of itself."""
        if self.report.facts:
            return self.report.facts
        if run := self.run():
            return PathNames(run, {}).facts()
        shown = {"Seed": "seed", "Generator": "method"}
        result = self.report.results[0]
        return {name: getattr(result, key) for name, key in shown.items() if hasattr(result, key)}

    def notes(self) -> list[str]:
        """Each result's notes, under its name unless all results share them."""
        owners: dict[str, list[str]] = {note: [] for note in self.report.notes}
        for result in self.report.results:
            for note in notes_of(result):
                if note not in self.report.notes:
                    owners.setdefault(note, []).extend(_subject(result))
        notes = [f"{who[0]}: {note}" if len(who) == 1 else note for note, who in owners.items()]
        legends = [result.legend for result in self.report.of(GraphTable)]
        if any(legend.atoms for legend in legends) and not chem.is_available():
            notes.append("Molecules are drawn as plain graphs, because RDKit is not installed.")
        return notes


def notes_of(result: Result) -> tuple[str, ...]:
    return tuple(getattr(result, "notes", getattr(result, "run", {}).get("notes", ())))


def _subject(result: Result) -> list[str]:
    if isinstance(result, Boundary):
        return ["Boundary of {} and {}".format(*map(text.quoted, result.classes))]
    if isinstance(result, Motifs | Prototypes):
        return [f"{type(result).__name__} of {text.quoted(result.target)}"]
    return []
