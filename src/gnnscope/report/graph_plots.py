"""The plots of a graph classifier's results."""

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from gnnscope.graphs.results import Boundary, GraphTable, Motifs, Prototypes, Shortcuts
from gnnscope.report.axes import Plot, add_legend, nothing_found, set_title
from gnnscope.report.bars import Bar, bars_size, draw_bars
from gnnscope.report.graph_captions import (
    boundary_cells,
    dose,
    effect_text,
    motif_name,
    probe_name,
    prototype_cells,
)
from gnnscope.report.layout import ASPECT, Cell
from gnnscope.report.sketches import gallery
from gnnscope.report.style import INK
from gnnscope.report.text import labelled
from gnnscope.shares import percent

_GALLERY_WIDTH = 7.0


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
    for index, row in enumerate(result.table.head(6).to_dict("records")):
        verdict = "" if row["cause"] else ": not a cause"
        name = f"{row['name']}: {motif_name(result, index)}"
        lines = name, effect_text(row), f"editing {dose(row)}{verdict}"
        cells.append(Cell(result.examples[index], "\n".join(lines)))
    return _gallery(result, cells, 3, f"Motifs and their effect on {labelled(result.target)}")


def shortcuts(result: Shortcuts) -> Plot:
    rows = result.table[result.table["applies"]].to_dict("records")
    bars = [
        Bar(probe_name(r), r["fidelity"], percent(r["fidelity"]), mark=r["baseline"]) for r in rows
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
