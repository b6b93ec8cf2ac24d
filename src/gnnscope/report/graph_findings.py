"""What a graph classifier's results come to, in plain sentences."""

from collections.abc import Iterator

from gnnscope.graphs.results import Boundary, Motifs, Prototypes, Shortcuts
from gnnscope.report.graph_plots import PROBES, dose, effect_text, notation
from gnnscope.report.text import Finding, count, percent, quoted

_MOST_MOTIFS = 3


def motifs(results: list[Motifs]) -> Iterator[Finding]:
    causes = [
        (result, row)
        for result in results
        for row in result.table.to_dict("records")
        if row["cause"]
    ]
    # With two classes, what raises one lowers the other: say it once, as a rise.
    causes.sort(key=lambda pair: (pair[1]["effect"] > 0, abs(pair[1]["effect"])))
    distinct = {row["motif"]: (result, row) for result, row in causes}.values()
    strongest = sorted(distinct, key=lambda pair: -abs(pair[1]["effect"]))
    targets = [result.target for result, _ in strongest]
    # Each class has a turn before any has two.
    turns = sorted(range(len(targets)), key=lambda i: targets[:i].count(targets[i]))
    for result, row in (strongest[i] for i in sorted(turns[:_MOST_MOTIFS])):
        direction = "towards" if row["effect"] > 0 else "away from"
        effect = effect_text(row, "95% interval: ")
        signs = notation([result], row["motif"])
        yield Finding(
            f"The pattern “{row['motif']}” pushes the model {direction} {quoted(result.target)}.",
            f"Adding or breaking {dose(row)} of them moves that probability by {effect}. "
            f"It is in {percent(row['support'])} "
            f"of that class and {percent(row['support_elsewhere'])} of the other graphs."
            + (f" Notation: {signs}." if signs else ""),
            "motifs",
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
    left = [f"{PROBES[row['probe']].lower()}, {percent(row['fidelity'])}" for row in rows]
    left += [f"a constant guess, {percent(row['baseline'])}" for row in rows[:1]]
    return Finding(
        result.summary, f"Predictions that stay the same: {'; '.join(left)}.", "shortcuts"
    )


def prototypes(results: list[Prototypes]) -> list[Finding]:
    if not results:
        return []
    usable = sum(int(result.table["usable"].sum()) for result in results)
    asked = sum(result.metrics["requested"] for result in results)
    raw = _span([result.metrics["raw_accuracy"] for result in results])
    return [
        Finding(
            f"{usable:,} usable examples were generated, of {asked:,} asked for.",
            "Usable means new, distinct and confidently in its class. "
            f"Before any filtering by the model, {raw} of the proposals were in their class.",
            "prototypes",
        )
    ]


def boundaries(results: list[Boundary]) -> list[Finding]:
    paired = [
        (sum(None not in sides for sides in result.neighbour_sketches), result)
        for result in results
    ]
    flips, result = max(paired, key=lambda pair: pair[0], default=(0, None))
    if result is None or not flips:
        return []
    return [
        Finding(
            "One small edit can tip the model between {} and {}.".format(
                *map(quoted, result.classes)
            ),
            f"Of {count(len(result), 'generated graph')} near the boundary, {flips} "
            f"{'is' if flips == 1 else 'are'} one edit away from each class.",
            "boundary",
        )
    ]


def _span(shares: list[float]) -> str:
    known = [share for share in shares if share == share] or [float("nan")]
    return " to ".join(dict.fromkeys([percent(min(known)), percent(max(known))]))
