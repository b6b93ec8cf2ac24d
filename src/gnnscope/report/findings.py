"""The findings that open a page, most telling first."""

from collections.abc import Sequence
from typing import TypeVar

from gnnscope.graphs.results import Boundary, Motifs, Prototypes, Shortcuts
from gnnscope.paths.results import LocalSets, PathSets, Ranking
from gnnscope.report import graph_findings, path_findings
from gnnscope.report.text import Finding
from gnnscope.results import Result

Kind = TypeVar("Kind")


def of_kind(results: Sequence[Result], kind: type[Kind]) -> list[Kind]:
    return [result for result in results if isinstance(result, kind)]


def findings(results: Sequence[Result]) -> list[Finding]:
    rankings = of_kind(results, Ranking)
    motifs = of_kind(results, Motifs)
    found = [
        *graph_findings.motifs(motifs),
        *map(graph_findings.shortcuts, of_kind(results, Shortcuts)),
        *graph_findings.no_motif(motifs),
        *graph_findings.boundaries(of_kind(results, Boundary)),
        *graph_findings.prototypes(of_kind(results, Prototypes)),
        *(finding for result in rankings for finding in path_findings.strongest(result)),
        *(
            finding
            for result in of_kind(results, PathSets)
            for finding in path_findings.sets(result)
        ),
        *(finding for result in rankings for finding in path_findings.idle(result)),
    ]
    return found or [path_findings.local(result) for result in of_kind(results, LocalSets)]
