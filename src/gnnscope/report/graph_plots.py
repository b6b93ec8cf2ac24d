"""The plots of a graph classifier's results, and the captions that the page shares with them."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gnnscope.graphs.results import Boundary, GraphTable, Motifs, Prototypes, Shortcuts, Sketch
from gnnscope.report.axes import Plot, add_legend, nothing_found, set_title
from gnnscope.report.bars import Bar, bars_size, draw_bars
from gnnscope.report.layout import ASPECT, Cell
from gnnscope.report.sketches import gallery
from gnnscope.report.style import INK
from gnnscope.report.text import labelled, number, percent

PROBES = {
    "rewire": "Edges shuffled",
    "node_features": "Node features erased",
    "edge_features": "Edge features erased",
    "size": "Node count alone",
    "composition": "Type counts alone",
}
_GALLERY_WIDTH = 7.0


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
    """How many occurrences of a motif its effect was measured with."""
    return "one" if row["edits"] <= 1 else f"about {row['edits']}"


def notation(results: list[Motifs], only: str | None = None) -> str:
    """What the signs mean in the texts of these motifs, or of `only` one."""
    texts = only or "".join(text for result in results for text in result.table["motif"])
    signs = {"*": "any node", "@": "the two ends of a ring", "(": "a branch"}
    if results[0].legend.atoms:
        bonds = {"-": "single", "=": "double", "#": "triple", ":": "aromatic", "~": "any"}
        signs = {sign: f"{bond} bond" for sign, bond in bonds.items()} | signs | {"*": "any atom"}
    shown = {"@": "@1", "(": "( )"}
    return ", ".join(f"“{shown.get(s, s)}” {means}" for s, means in signs.items() if s in texts)


def prototypes(result: Prototypes) -> Plot:
    return _gallery(
        result,
        prototype_cells(result, 8),
        4,
        f"Generated graphs for {labelled(result.target)}, with the model's score",
    )


def boundary(result: Boundary) -> Plot:
    cells = [cell for row in boundary_cells(result, 3) for cell in row]
    return _gallery(result, cells, 3, "Between {} | {}".format(*map(labelled, result.classes)))


def motifs(result: Motifs) -> Plot:
    cells: list[Cell] = []
    for row, example in zip(result.table.head(6).to_dict("records"), result.examples, strict=False):
        verdict = "" if row["cause"] else ": not a cause"
        caption = (
            f"{row['name']}: {row['motif']}\n{effect_text(row)}\nfor {dose(row)} of them{verdict}"
        )
        cells.append(Cell(example, caption))
    return _gallery(result, cells, 3, f"Motifs and their effect on {labelled(result.target)}")


def shortcuts(result: Shortcuts) -> Plot:
    rows = result.table[result.table["applies"]].to_dict("records")
    bars = [
        Bar(
            PROBES.get(r["probe"], r["probe"]),
            r["fidelity"],
            percent(r["fidelity"]),
            mark=r["baseline"],
        )
        for r in rows
    ]

    def draw(ax: Axes) -> None:
        draw_bars(ax, bars, "Predictions that stay the same", top=1)
        mark = Line2D([], [], color=INK, marker="|", markersize=12, mew=1.8, linestyle="none")
        add_legend(ax, [(mark, "a constant guess")], 1, loc="lower right", bbox_to_anchor=(1, 0.97))

    return Plot(draw, bars_size(bars)) if bars else nothing_found(result.summary)


def _gallery(result: GraphTable, cells: list[Cell], columns: int, title: str) -> Plot:
    if not cells:
        return nothing_found(" ".join([f"{title}: none found.", *result.notes[:1]]))
    cell = _GALLERY_WIDTH / max(columns, 3.5)
    columns = min(columns, len(cells))

    def draw(ax: Axes) -> None:
        gallery(ax, result.legend, cells, columns)
        set_title(ax, title)

    rows = -(-len(cells) // columns)
    return Plot(draw, (max(4.0, columns * cell), 0.9 + rows * (ASPECT * cell + 0.42)))
