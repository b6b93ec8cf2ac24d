"""What `explain` returns."""

from dataclasses import dataclass, field
from typing import Any, TypeVar

import pandas as pd

from gnnscope.errors import near_matches
from gnnscope.graphs.results import Boundary, Motifs, Prototypes, Shortcuts
from gnnscope.paths.results import LocalSets, PathSets, Ranking
from gnnscope.results import Result

Kind = TypeVar("Kind")


class _Lookup(dict[Any, Any]):
    """Classes that have no name are keyed by their number as text; the number finds them too."""

    def __missing__(self, key: Any) -> Any:
        spelled = tuple(map(str, key)) if isinstance(key, tuple) else str(key)
        if spelled not in self:
            raise KeyError(f"The report has nothing for {key!r}. {near_matches(key, self)}")
        return self[spelled]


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
        return _Lookup({result.target: result for result in self.of(Motifs)})

    @property
    def prototypes(self) -> dict[str, Prototypes]:
        return _Lookup({result.target: result for result in self.of(Prototypes)})

    @property
    def boundaries(self) -> dict[tuple[str, str], Boundary]:
        return _Lookup({result.classes: result for result in self.of(Boundary)})

    @property
    def shortcuts(self) -> Shortcuts | None:
        return next(iter(self.of(Shortcuts)), None)

    @property
    def ranking(self) -> Ranking | None:
        return next(iter(self.of(Ranking)), None)

    @property
    def sets(self) -> PathSets | None:
        return next(iter(self.of(PathSets)), None)

    @property
    def local(self) -> dict[int, LocalSets]:
        return {result.item: result for result in self.of(LocalSets)}

    def of(self, kind: type[Kind]) -> list[Kind]:
        """The results of one class."""
        return [result for result in self.results if isinstance(result, kind)]

    def to_frame(self) -> pd.DataFrame:
        """The findings that open the page, each with its evidence."""
        from gnnscope.report.findings import findings

        parts = self.of(Report) or [self]
        rows = [(found.claim, found.evidence) for part in parts for found in findings(part)]
        return pd.DataFrame(rows, columns=["finding", "evidence"])

    def __repr__(self) -> str:
        from gnnscope.report.text import one_line

        if parts := self.of(Report):
            return "\n\n".join(map(repr, parts))
        lines = [self.title]
        for claim, evidence in self.to_frame().to_numpy():
            lines += [f"- {claim}", f"  {evidence}"]
        lines += [f"Skipped: {what}" for what in self.skipped]
        lines += [f"Note: {note}" for note in self.notes]
        return "\n".join(map(one_line, lines))
