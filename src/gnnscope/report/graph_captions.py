"""Which graphs of a result are shown, and the words under them, for plots and the page alike."""

from typing import Any

import numpy as np

from gnnscope.graphs.results import Boundary, Motifs, Prototypes, Sketch
from gnnscope.report.layout import Cell
from gnnscope.report.text import count, labelled, number
from gnnscope.shares import percent

_PROBES = {
    "rewire": "Edges shuffled (degrees kept)",
    "node_features": "Node features erased",
    "edge_features": "Edge features erased",
    "size": "Node count alone",
    "composition": "Type counts alone",
}
_MOST_WILDCARDS = 3


def probe_name(row: dict[str, Any]) -> str:
    return _PROBES.get(row["probe"], row["probe"])


def spread(total: int, most: int) -> list[int]:
    """Up to `most` rows, evenly from best to worst: the top rows alone would flatter."""
    shown = min(total, most)
    return [round(i * (total - 1) / max(shown - 1, 1)) for i in range(shown)]


def score_caption(result: Prototypes, sketch: Sketch) -> str:
    return f"value {number(sketch.score)}" if "value" in result.table else percent(sketch.score)


def flaws(row: dict[str, Any]) -> str:
    """What is unlike a new, real graph about this row of a table."""
    checks = {
        "valid": "invalid",
        "connected": "in pieces",
        "novel": "copy of an input",
        "in_range": "unusual size",
    }
    return ", ".join(flaw for column, flaw in checks.items() if not row.get(column, True))


def prototype_cells(result: Prototypes, most: int) -> list[Cell]:
    rows = result.table.to_dict("records")
    shown = [(result.sketches[i], flaws(rows[i])) for i in spread(len(rows), most)]
    return [Cell(s, f"{score_caption(result, s)}\n{flaw}".strip()) for s, flaw in shown]


def real_cells(result: Prototypes, most: int) -> list[Cell]:
    return [Cell(s, f"{score_caption(result, s)}\ngraph {s.source}") for s in result.real[:most]]


def motif_cells(result: Motifs, row: int) -> list[Cell]:
    return [
        Cell(result.sketches[row], "the motif", is_motif=True),
        Cell(result.examples[row], "in a real graph"),
    ]


def boundary_cells(result: Boundary, most: int) -> list[list[Cell]]:
    """For each graph shown: its neighbour in the first class, itself, and its other neighbour."""
    rows, sides = result.table.to_dict("records"), result.neighbour_sketches
    # An edit is easiest to see in a small graph.
    best_paired = sorted(range(len(rows)), key=lambda i: (sides[i].count(None), rows[i]["nodes"]))

    def neighbour(i: int, side: int) -> Cell:
        if (sketch := sides[i][side]) is None:
            return Cell(None, "none found")
        caption = f"{percent(sketch.score)} {labelled(result.classes[side])}\n{sketch.edit or ''}"
        return Cell(sketch, caption.strip(), like=result.sketches[i])

    def middle(i: int) -> Cell:
        odds = f"{percent(rows[i]['probability'])} | {percent(rows[i]['other_probability'])}"
        return Cell(result.sketches[i], f"{odds}\n{flaws(rows[i])}".strip())

    if result.method == "graphex":  # it finds no neighbours, so fill the rows with samples
        samples = [middle(i) for i in spread(len(rows), 3 * most)]
        return [samples[start : start + 3] for start in range(0, len(samples), 3)]
    return [[neighbour(i, 0), middle(i), neighbour(i, 1)] for i in best_paired[:most]]


def effect_text(row: dict[str, Any], interval: str = "") -> str:
    """A motif's effect, in percentage points of probability."""
    effect, low, high = (
        f"{100 * row[key]:+z.0f}" for key in ("effect", "effect_low", "effect_high")
    )
    return f"{effect} points ({interval}{low} to {high})"


def dose(row: dict[str, Any]) -> str:
    """How many occurrences of a motif were added or broken in a typical trial."""
    return "one per graph" if row["edits"] <= 1 else f"{row['edits']} per graph"


def is_legible(text: str) -> bool:
    """Past a few wildcards, a motif's one-line form is a riddle, and its picture says more."""
    return text.count("*") <= _MOST_WILDCARDS


def motif_name(result: Motifs, row: int) -> str:
    text, sketch = result.table["motif"].iloc[row], result.sketches[row]
    size = f"{count(len(sketch.node_types), 'node')} and {count(len(sketch.edges), 'edge')}"
    return text if is_legible(text) else size


def without_mirror(results: list[Motifs]) -> list[Motifs]:
    """Of two classes whose motifs are the same with the signs turned, the one they speak for."""
    if len(results) != 2:
        return results
    first, second = (result.table for result in results)
    is_mirror = (
        len(first) > 0
        and list(first["motif"]) == list(second["motif"])
        and np.allclose(first["effect"], -second["effect"], atol=1e-4)
    )
    return [results[int(first["effect"].iloc[0] < 0)]] if is_mirror else results


def notation(results: list[Motifs], only: str | None = None) -> str:
    """What the signs mean in the texts of these motifs, or of `only` one."""
    written = [only] if only else [text for result in results for text in result.table["motif"]]
    texts = "".join(filter(is_legible, written))
    signs = {"*": "any node", "@": "the two ends of a ring", "(": "a branch"}
    if results[0].legend.atoms:
        bonds = {"-": "single", "=": "double", "#": "triple", ":": "aromatic", "~": "any"}
        signs = {sign: f"{bond} bond" for sign, bond in bonds.items()} | signs | {"*": "any atom"}
    shown = {"@": "@1", "(": "( )"}
    return ", ".join(f"“{shown.get(s, s)}” {means}" for s, means in signs.items() if s in texts)
