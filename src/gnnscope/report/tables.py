"""The page's tables, as rows of text with a value to sort by."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pandas as pd
from matplotlib.colors import to_hex

from gnnscope.graphs.results import GraphTable, Shortcuts
from gnnscope.paths.results import LocalSets, PathSets, Ranking
from gnnscope.report.graph_captions import probe_name
from gnnscope.report.path_names import PathNames
from gnnscope.report.style import IMPORTANCE
from gnnscope.report.text import number, wrap
from gnnscope.shares import percent

MOST_ROWS = 200
_MOST_CLASSES = 8


@dataclass(frozen=True)
class Entry:
    text: str
    value: float | None = None  # None for a cell that sorts by its text
    aside: str = ""  # smaller text below
    shade: str = ""  # a CSS style


@dataclass(frozen=True)
class Table:
    heads: list[str]
    rows: list[list[Entry]]
    left_out: int = 0


def _share(value: float, aside: str = "") -> Entry:
    return Entry(percent(value), value, aside)


def _whole(value: float) -> Entry:
    return Entry(f"{value:,.0f}" if value < 1e12 else f"{value:.2e}", value)


def _points(share: float, sign: str = "") -> Entry:
    return Entry(f"{100 * share:{sign}.1f}" if round(share, 3) else "0.0", share)


def _changed(row: dict[str, Any]) -> Entry:
    interval = f"{percent(1 - row['fidelity_high'])} to {percent(1 - row['fidelity_low'])}"
    return _share(1 - row["fidelity"], interval)


# For each column of a path result that is shown: its heading, and its cell given a row.
_MEASURES: dict[str, tuple[str, Callable[[dict[str, Any]], Entry]]] = {
    "becomes": ("Becomes", lambda row: Entry(str(row["becomes"]))),
    "output_change": (
        "Output change",
        lambda row: Entry(number(row["output_change"]), row["output_change"]),
    ),
    "fidelity_low": ("Predictions changed", _changed),
    "sparsity": ("{unit} cut", lambda row: _share(1 - row["sparsity"])),
    "accuracy_change": (
        "Accuracy change (points)",
        lambda row: _points(row["accuracy_change"], "+"),
    ),
    "probability_drop": (
        "Confidence lost (points)",
        lambda row: _points(row["probability_drop"]),
    ),
    "error_change": (
        "Change in error",
        lambda row: Entry(number(row["error_change"], "+"), row["error_change"]),
    ),
    "length": ("Hops", lambda row: _whole(row["length"])),
    "instances": ("Instances", lambda row: _whole(row["instances"])),
}


def cuts(
    result: Ranking | PathSets | LocalSets, frame: pd.DataFrame, most: int = MOST_ROWS
) -> Table:
    """A row for each path or set of paths of `frame`."""
    names = PathNames(result.run, result.edge_types)
    hidden = {"output_change"} if names.counts_changes else set()
    if isinstance(result, LocalSets):
        hidden |= {"fidelity_low", "accuracy_change"}
    measures = [m for name, m in _MEASURES.items() if name in frame and name not in hidden]

    def first(row: dict[str, Any]) -> Entry:
        if "paths" in row:
            return Entry("\n+ ".join(map(names.path, row["paths"])))
        aside = "reference: cuts every walk" if row["reference"] else ""
        return Entry(names.path(row["path"]), aside=aside)

    rows = [
        [first(row), *(cell(row) for _, cell in measures)]
        for row in frame.head(most).to_dict("records")
    ]
    heads = ["Paths cut together" if "paths" in frame else "Path"]
    heads += [head.format(unit=names.unit.capitalize()) for head, _ in measures]
    return Table(heads, rows, len(frame) - len(rows))


def frontier_steps(result: PathSets, most: int = 5) -> Table:
    """The sets at which the frontier rises most."""
    rising = result.frontier.sort_values("fidelity", ascending=False).reset_index(drop=True)
    gains = rising["fidelity"].shift(fill_value=1) - rising["fidelity"]
    steps = rising.loc[gains.nlargest(most).index].sort_values("fidelity")
    return cuts(result, steps[["paths", "fidelity", "fidelity_low", "fidelity_high", "sparsity"]])


def by_class(result: Ranking, most: int = 10) -> Table | None:
    """For the strongest paths and the largest classes, the share of the class that changes."""
    frame, sizes = result.frame[~result.frame["reference"]], result.run["classes"] or {}
    predicted = [name for name in sizes if sizes[name] and f"flips_{name}" in frame]
    largest = set(sorted(predicted, key=lambda name: -sizes[name])[:_MOST_CLASSES])
    classes = [name for name in predicted if name in largest]
    shares = pd.DataFrame({name: frame[f"flips_{name}"] / sizes[name] for name in classes})
    if len(classes) < 2 or frame.empty:
        return None
    top, names = float(shares.max(axis=None)) or 1, PathNames(result.run, result.edge_types)

    def shaded(share: float) -> Entry:
        ink = ";color:#fff" if share > 0.74 * top else ";color:#000"
        return Entry(
            percent(share), share, shade=f"background:{to_hex(IMPORTANCE(share / top))}{ink}"
        )

    rows = [
        [Entry(names.path(path)), *map(shaded, row)]
        for path, row in zip(frame["path"].head(most), shares.to_numpy(float), strict=False)
    ]
    heads = [
        "Path",
        *(f"{wrap(names.class_name(name), 48, 1)} ({sizes[name]:,})" for name in classes),
    ]
    return Table(heads, rows, len(predicted) - len(classes))


def relations(run: dict[str, Any]) -> Table:
    names = PathNames(run, {})
    rows = [
        [
            Entry(names.relation(kind, True)),
            Entry(names.node(kind[0])),
            Entry(names.node(kind[2])),
            _whole(n),
        ]
        for kind, n in sorted(run["edges"].items(), key=lambda item: -item[1])
    ]
    return Table(["Relation", "From", "To", "Edges"], rows[:1000], max(0, len(rows) - 1000))


def probes(result: Shortcuts) -> Table:
    rows = [
        [
            Entry(probe_name(row), aside=row["sentence"]),
            _share(row["fidelity"] if row["applies"] else math.nan),
        ]
        for row in result.table.to_dict("records")
    ]
    return Table(["Probe", "Stay the same"], rows)


# metric: heading, meaning
_TRUST = {
    "returned": ("Graphs", "returned, of those asked for"),
    "usable": ("Usable", "distinct, new, confident, connected and valid"),
    "raw_accuracy": ("On target, unfiltered", "of all that the model was asked about"),
    "accuracy": ("On target, as returned", "100% by construction where the model filters"),
    "confidence": ("Confidence asked", "the least probability of a usable graph"),
    "diversity": ("Distinct", "not a repeat of another"),
    "novelty": ("New", "not a copy of an input graph"),
    "connected": ("Connected", "in one piece"),
    "valid": ("Valid", "by the rules of the domain"),
    "real_valid": ("Valid among the inputs", "the same check on the real graphs"),
    "in_range": ("Usual size", "within the sizes of the real class"),
    "coverage": ("Coverage", "how much of the real class they represent"),
    "top_source_share": ("Largest source", "built mostly from one and the same input"),
    "degree_distance": ("Distance in degrees", "0 is like the real class, 1 is nothing like it"),
    "type_distance": ("Distance in node types", "likewise"),
    "size_distance": ("Distance in sizes", "likewise"),
    "paired": ("Paired", "with a neighbour on each side"),
    "queries": ("Model queries", "graphs sent to the model"),
}
_MAIN_TRUST = {
    "returned",
    "usable",
    "raw_accuracy",
    "diversity",
    "novelty",
    "valid",
    "real_valid",
    "coverage",
}


def trust(results: list[GraphTable], heads: list[str], in_full: bool = True) -> Table:
    """A column of metrics for each set of generated graphs."""

    def cell(metrics: dict[str, Any], name: str) -> Entry:
        value = metrics.get(name, math.nan)
        if name == "returned":
            return Entry(f"{value:,} of {metrics['requested']:,}", value)
        if isinstance(value, str) or value is None:
            return Entry(value or "n/a", math.nan)
        if name.endswith("distance"):
            return Entry(f"{value:.2f}" if value == value else "n/a", value)
        return _whole(value) if name == "queries" else _share(value)

    rows = [
        [Entry(head, aside=meaning), *(cell(result.metrics, name) for result in results)]
        for name, (head, meaning) in _TRUST.items()
        if any(name in result.metrics for result in results) and (in_full or name in _MAIN_TRUST)
    ]
    return Table(["Measure", *heads], rows)


def plain(frame: pd.DataFrame, most: int = MOST_ROWS) -> Table:
    """Any table, under its own column names."""

    def cell(value: Any) -> Entry:
        if isinstance(value, tuple):
            return Entry(" + ".join(map(str, value)))
        if isinstance(value, bool) or not isinstance(value, int | float):
            return Entry("" if value is None else str(value))
        return _whole(value) if isinstance(value, int) else Entry(f"{value:.4g}", value)

    rows = [[cell(v) for v in row] for row in frame.head(most).to_dict("split")["data"]]
    return Table([str(column) for column in frame.columns], rows, len(frame) - len(rows))
