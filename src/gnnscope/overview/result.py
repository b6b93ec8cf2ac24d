"""What `explain` returns."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from gnnscope.graphs.results import Boundary, Motifs, Prototypes, Shortcuts
from gnnscope.paths.results import LocalSets, PathSets, Ranking
from gnnscope.results import Result


@dataclass(frozen=True, eq=False, repr=False)
class Report(Result):
    """The results of several analyses of one model, or several such reports on one page."""

    title: str
    subtitle: str
    results: tuple[Result, ...]
    facts: dict[str, str] = field(default_factory=dict)  # versions, seed, engine, budgets
    skipped: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def motifs(self) -> dict[str, Motifs]:
        return {result.target: result for result in self._of(Motifs)}

    @property
    def prototypes(self) -> dict[str, Prototypes]:
        return {result.target: result for result in self._of(Prototypes)}

    @property
    def boundaries(self) -> dict[tuple[str, str], Boundary]:
        return {result.classes: result for result in self._of(Boundary)}

    @property
    def shortcuts(self) -> Shortcuts | None:
        return next(iter(self._of(Shortcuts)), None)

    @property
    def ranking(self) -> Ranking | None:
        return next(iter(self._of(Ranking)), None)

    @property
    def sets(self) -> PathSets | None:
        return next(iter(self._of(PathSets)), None)

    @property
    def local(self) -> dict[int, LocalSets]:
        return {result.item: result for result in self._of(LocalSets)}

    def to_frame(self) -> pd.DataFrame:
        """The findings that open the page, each with its evidence."""
        from gnnscope.report.findings import findings

        parts = self._of(Report) or [self]
        rows = [(found.claim, found.evidence) for part in parts for found in findings(part.results)]
        return pd.DataFrame(rows, columns=["finding", "evidence"])

    def __repr__(self) -> str:
        if parts := self._of(Report):
            return "\n\n".join(map(repr, parts))
        lines = [f"- {claim}\n  {evidence}" for claim, evidence in self.to_frame().to_numpy()]
        return "\n".join([self.title, *lines, *(f"Skipped: {what}" for what in self.skipped)])

    def _of(self, kind: type) -> list[Any]:
        return [result for result in self.results if isinstance(result, kind)]


def path_facts(run: dict[str, Any]) -> dict[str, str]:
    """How the paths were cut, from the `run` of a path result."""
    reason = f" ({run['engine_reason']})" if run.get("engine_reason") else ""
    return {
        "Task": f"{run['task']} level, {run['mode'].replace('_', ' ')}",
        "Engine": f"{run['engine']}{reason}",
        "Depth": str(run["depth"]),
        "Explained": f"{run['predictions']:,} predictions",
        "Sparsity": f"counted in {run['sparsity']}",
    }
