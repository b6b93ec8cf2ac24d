"""Puts the main results into plain sentences, each with its evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from gnnscope.graphs.results import Boundary, Motifs, Prototypes, Shortcuts
from gnnscope.paths.results import LocalSets, PathSets, Ranking
from gnnscope.report.graph_plots import PROBES, effect_text
from gnnscope.report.path_names import PathNames
from gnnscope.report.text import count, percent
from gnnscope.results import Result

Kind = TypeVar("Kind")
_MOST_OF_A_KIND = 3
_NEGLIGIBLE = 0.01  # a share of predictions


@dataclass(frozen=True)
class Finding:
    claim: str
    evidence: str
    section: str  # the part of the page that shows more


def of_kind(results: Sequence[Result], kind: type[Kind]) -> list[Kind]:
    return [result for result in results if isinstance(result, kind)]


def findings(results: Sequence[Result]) -> list[Finding]:
    found = [*_motifs(of_kind(results, Motifs))]
    found += [_shortcuts(result) for result in of_kind(results, Shortcuts)]
    found += _prototypes(of_kind(results, Prototypes))
    found += _boundaries(of_kind(results, Boundary))
    for ranking in of_kind(results, Ranking):
        found += _ranking(ranking)
    for sets in of_kind(results, PathSets):
        found += _sets(sets)
    return found or [_local(result) for result in of_kind(results, LocalSets)]


def _motifs(results: list[Motifs]) -> Iterator[Finding]:
    causes = [
        (result, row)
        for result in results
        for row in result.table.to_dict("records")
        if row["cause"]
    ]
    if results and not causes:
        tested = sum(len(result) for result in results)
        listed = f"The {count(tested, 'pattern')} listed only accompany a class. " if tested else ""
        yield Finding(
            "No small pattern was found that causes the model's decisions.",
            f"{listed}Candidates were added and broken, and compared with control edits.",
            "motifs",
        )
    # With two classes, what raises one lowers the other: say it once, as a rise.
    causes.sort(key=lambda pair: (pair[1]["effect"] < 0, -abs(pair[1]["effect"])))
    by_motif = {row["motif"]: (result, row) for result, row in reversed(causes)}
    by_target = {
        r.target: (r, row) for r, row in reversed(causes) if by_motif[row["motif"]][0] is r
    }
    strongest = sorted(by_target.values(), key=lambda pair: -abs(pair[1]["effect"]))
    for result, row in strongest[:_MOST_OF_A_KIND]:
        direction = "towards" if row["effect"] > 0 else "away from"
        yield Finding(
            f"The pattern “{row['motif']}” pushes the model {direction} “{result.target}”.",
            f"Effect of having it, with its 95% interval: {effect_text(row)}. It is in "
            f"{percent(row['support'])} of the “{result.target}” graphs and "
            f"{percent(row['support_elsewhere'])} of the others.",
            "motifs",
        )


def _shortcuts(result: Shortcuts) -> Finding:
    rows = result.table[result.table["applies"]].sort_values("fidelity").to_dict("records")
    ends = [rows[0], rows[-1]] if len(rows) > 1 else rows
    evidence = " ".join(
        f"{PROBES.get(row['probe'], row['probe'])}: {percent(row['fidelity'])} of predictions "
        f"stay the same (a constant guess: {percent(row['baseline'])})."
        for row in ends
    )
    return Finding(result.summary, evidence, "shortcuts")


def _prototypes(results: list[Prototypes]) -> list[Finding]:
    if not results:
        return []
    usable = sum(int(result.table["usable"].sum()) for result in results)
    asked = sum(result.metrics["requested"] for result in results)
    raw = _span([result.metrics["raw_accuracy"] for result in results])
    return [
        Finding(
            f"{usable:,} of the {asked:,} example graphs asked for are usable: "
            "new, distinct and confidently in their class.",
            f"Before any filtering by the model, {raw} of those generated were in their class.",
            "prototypes",
        )
    ]


def _boundaries(results: list[Boundary]) -> list[Finding]:
    paired = [
        (sum(None not in sides for sides in result.neighbour_sketches), result)
        for result in results
    ]
    flips, result = max(paired, key=lambda pair: pair[0], default=(0, None))
    if result is None or not flips:
        return []
    return [
        Finding(
            "One small edit can tip the model between “{}” and “{}”.".format(*result.classes),
            f"Of {count(len(result), 'generated graph')} on which it hesitates, {flips} "
            f"{'is' if flips == 1 else 'are'} one edit away from each class.",
            "boundary",
        )
    ]


def _ranking(result: Ranking) -> Iterator[Finding]:
    names, run = PathNames(result.run, result.edge_types), result.run
    rows = {row["path"]: row for row in result.frame.to_dict("records")}
    for path in result.findings[:_MOST_OF_A_KIND]:
        claim = f"Cutting {names.path(path)} changes {_changed(rows[path])} of predictions."
        yield Finding(claim, _evidence(rows[path], run), "ranking")
    tried = [row for row in rows.values() if not row["reference"]]
    idle = sum(1 - row["fidelity"] < _NEGLIGIBLE for row in tried)
    references = [row for row in rows.values() if row["reference"]]
    if not result.findings:
        evidence = [
            f"The strongest, {names.path(row['path'])}, changes {_changed(row)} of predictions."
            for row in tried[:1]
        ]
        evidence += [
            f"Cutting {names.path(row['path'])}, and with it every walk, changes {_changed(row)}."
            for row in references[:1]
        ]
        claim = "No single path stands out." if tried else "There are no paths to compare."
        yield Finding(claim, " ".join(evidence), "ranking")
    elif idle:
        yield Finding(
            f"{idle:,} of the {count(len(tried), 'path')} tried "
            f"{'hardly matters on its' if idle == 1 else 'hardly matter on their'} own.",
            f"Cut alone, each changes under {_NEGLIGIBLE:.0%} of predictions.",
            "ranking",
        )


def _sets(result: PathSets) -> Iterator[Finding]:
    names = PathNames(result.run, result.edge_types)
    for row in result.stand_ins.head(1).to_dict("records"):
        alone = row["fidelity_alone"]
        lowest = min(alone) if isinstance(alone, tuple) else alone
        yield Finding(
            f"{names.paths(row['paths'], ' and ')} stand in for each other.",
            f"Cut together, they change {_changed(row)} of predictions; "
            f"cut alone, none changes more than {percent(1 - lowest)}.",
            "sets",
        )
        return
    singles = result.frame.loc[result.frame["distance"] == 1, "fidelity"]
    for row in result.frame.head(1).to_dict("records"):
        # A set is news only if it does clearly more than the best path alone.
        if row["distance"] > 1 and row["fidelity"] < min(singles, default=1) - 0.05:
            claim = (
                f"Cutting {names.paths(row['paths'], ' and ')} together changes {_changed(row)}."
            )
            yield Finding(claim, _evidence(row, result.run), "sets")


def _local(result: LocalSets) -> Finding:
    names = PathNames(result.run, result.edge_types)
    item, tried = names.item(result.item), f"{count(result.evaluations, 'set')} of paths tried."
    for row in result.frame.head(1).to_dict("records"):
        cut = names.paths(row["paths"], " and ")
        change = f"from “{result.prediction}” to “{row['becomes']}”"
        return Finding(f"Cutting {cut} changes {item} {change}.", tried, "local")
    return Finding(f"No set of paths within the limits changes {item}.", tried, "local")


def _changed(row: dict[str, Any]) -> str:
    return percent(1 - row["fidelity"])


def _evidence(row: dict[str, Any], run: dict[str, Any]) -> str:
    total = run["predictions"]
    evidence = (
        f"{round((1 - row['fidelity']) * total):,} of {total:,} (95% interval: "
        f"{percent(1 - row['fidelity_high'])} to {percent(1 - row['fidelity_low'])}), "
        f"by removing {percent(1 - row['sparsity'])} of the walks."
    )
    if run["accuracy"] is not None and "accuracy_change" in row:
        after = round(run["accuracy"] + row["accuracy_change"], 6)
        evidence += f" Accuracy goes from {percent(run['accuracy'])} to {percent(after)}."
    return evidence


def _span(shares: list[float]) -> str:
    known = [share for share in shares if share == share] or [float("nan")]
    return " to ".join(dict.fromkeys([percent(min(known)), percent(max(known))]))
