"""What a graph classifier's results come to, in plain sentences."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from gnnscope.graphs.results import Boundary, Motifs, Prototypes, Shortcuts
from gnnscope.report.graph_captions import (
    dose,
    effect_text,
    is_legible,
    motif_name,
    notation,
    probe_name,
)
from gnnscope.report.text import Finding, count, quoted
from gnnscope.shares import percent

_MOST_MOTIFS = 3
_NEARLY_ALL = 0.95
_STAND_IN = " The model hardly needs the wiring, so this may only stand for types and degrees."


def motifs(results: list[Motifs], probes: Shortcuts | None) -> Iterator[Finding]:
    causes = [
        (result, row | {"index": index})
        for result in results
        for index, row in enumerate(result.table.to_dict("records"))
        if row["cause"]
    ]
    # With two classes, what raises one lowers the other: say it once, as a rise.
    causes.sort(key=lambda pair: (pair[1]["effect"] > 0, abs(pair[1]["effect"])))
    distinct = {row["motif"]: (result, row) for result, row in causes}.values()
    strongest = sorted(
        distinct, key=lambda pair: (_is_everywhere(pair[1]), -abs(pair[1]["effect"]))
    )
    targets = [result.target for result, _ in strongest]
    # Each class has a turn before any has two.
    turns = sorted(range(len(targets)), key=lambda i: targets[:i].count(targets[i]))
    for result, row in (strongest[i] for i in sorted(turns[:_MOST_MOTIFS])):
        direction = "towards" if row["effect"] > 0 else "away from"
        effect = effect_text(row, "95% interval: ")
        signs = notation([result], row["motif"])
        name = motif_name(result, row["index"])
        pattern = f"the pattern “{name}”" if is_legible(row["motif"]) else f"a pattern of {name}"
        presence = (
            f"It is in {percent(row['support'])} of the graphs that get that answer, "
            f"and in {percent(row['support_elsewhere'])} of the others."
        )
        if _is_everywhere(row):
            pattern, presence = f"more of {pattern}", "Nearly all graphs have some."
        motif = result.sketches[row["index"]]
        is_in_doubt = len(motif.edges) > 1 and _ignores_wiring(probes)
        yield Finding(
            f"{pattern[0].upper()}{pattern[1:]} pushes the model {direction} "
            f"{quoted(result.target)}.",
            f"Having it moves the chance of that answer by {effect}, "
            f"measured by adding or breaking {dose(row)}. {presence}"
            + (_STAND_IN if is_in_doubt else "")
            + (f" Notation: {signs}." if signs else ""),
            "motifs",
            motif,
        )


def _is_everywhere(row: dict[str, Any]) -> bool:
    """Then its amount matters, and its presence does not tell the classes apart."""
    return row["support"] >= _NEARLY_ALL and row["support_elsewhere"] >= _NEARLY_ALL


def _ignores_wiring(probes: Shortcuts | None) -> bool:
    rows = [] if probes is None else probes.table.to_dict("records")
    return any(
        row["probe"] == "rewire"
        and row["applies"]
        and row["fidelity"] >= _NEARLY_ALL > row["baseline"]
        for row in rows
    )


def no_motif(results: list[Motifs]) -> Iterator[Finding]:
    if results and not any(result.table["cause"].any() for result in results):
        tested = sum(len(result) for result in results)
        listed = f"The {count(tested, 'pattern')} listed only accompany a class. " if tested else ""
        yield Finding(
            "No small pattern was found that causes the model's decisions.",
            f"{listed}Candidates were added and broken, and compared with control edits.",
            "motifs",
        )


def shortcuts(result: Shortcuts) -> Finding:
    rows = result.table[result.table["applies"]].to_dict("records")
    left = [f"{probe_name(row).lower()}, {percent(row['fidelity'])}" for row in rows]
    left += [f"a constant guess, {percent(row['baseline'])}" for row in rows[:1]]
    evidence = (
        f"Predictions that stay the same: {'; '.join(left)}." if left else "No probe applies."
    )
    return Finding(result.summary, evidence, "shortcuts")


def prototypes(results: list[Prototypes]) -> list[Finding]:
    if not results:
        return []
    usable = sum(int(result.table["usable"].sum()) for result in results)
    asked = sum(result.metrics["requested"] for result in results)
    evidence = "Usable means new, distinct and confidently given the answer that was asked for."
    raw = [share for result in results if (share := result.metrics["raw_accuracy"]) == share]
    if raw:
        span = " to ".join(dict.fromkeys([percent(min(raw)), percent(max(raw))]))
        evidence += f" Before any filtering by the model, {span} of the proposals got that answer."
    claim = f"{count(usable, 'usable example')} could be generated, of {asked:,} asked for."
    return [Finding(claim, evidence, "prototypes")]


def boundaries(results: list[Boundary]) -> list[Finding]:
    paired = [
        (sum(None not in sides for sides in result.neighbour_sketches), result)
        for result in results
    ]
    flips, result = max(paired, key=lambda pair: pair[0], default=(0, None))
    if result is None or not flips:
        return []
    # These graphs were made to be easy to tip, so the news is in which edits do it.
    evidence = (
        f"Of {count(len(result), 'graph')} generated to lie between them, {flips} "
        f"{'is' if flips == 1 else 'are'} one edit away from each."
    )
    for side, name in enumerate(result.classes):
        tipped = (sides[side] for sides in result.neighbour_sketches)
        for edit, times in Counter(s.edit for s in tipped if s and s.edit).most_common(1):
            if times > max(1, len(result) / 3):
                evidence += f" Towards {quoted(name)}, {times} times: {edit}."
    claim = "The model hesitates between {} and {} on some new graphs."
    return [Finding(claim.format(*map(quoted, result.classes)), evidence, "boundary")]
