"""The findings that open a page, most telling first."""

from gnnscope.graphs.results import Boundary, Motifs, Prototypes, Shortcuts
from gnnscope.overview.result import Report
from gnnscope.paths.results import LocalSets, PathSets, Ranking
from gnnscope.report import graph_findings, path_findings
from gnnscope.report.text import Finding


def findings(report: Report) -> list[Finding]:
    rankings, motifs = report.of(Ranking), report.of(Motifs)
    found = [
        *graph_findings.motifs(motifs, report.shortcuts),
        *map(graph_findings.shortcuts, report.of(Shortcuts)),
        *graph_findings.no_motif(motifs),
        *graph_findings.boundaries(report.of(Boundary)),
        *graph_findings.prototypes(report.of(Prototypes)),
        *(finding for result in rankings for finding in path_findings.strongest(result)),
        *(finding for result in report.of(PathSets) for finding in path_findings.sets(result)),
        *(finding for result in rankings for finding in path_findings.idle(result)),
    ]
    return found or [path_findings.local(result) for result in report.of(LocalSets)]
