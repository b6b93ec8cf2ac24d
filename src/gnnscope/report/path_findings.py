"""What path results come to, in plain sentences."""

from collections.abc import Iterator
from typing import Any

from gnnscope.paths.results import LocalSets, PathSets, Ranking
from gnnscope.report.path_names import PathNames
from gnnscope.report.text import Finding, count, number
from gnnscope.shares import percent

_MOST_PATHS = 3
_NEGLIGIBLE = 0.01  # a share of predictions


def leading_paths(result: Ranking) -> list[str]:
    """The first of a ranking's findings, less those that change next to nothing."""
    changed = dict(zip(result.frame["path"], 1 - result.frame["fidelity"], strict=True))
    return [path for path in result.findings if changed[path] >= _NEGLIGIBLE][:_MOST_PATHS]


def strongest(result: Ranking) -> Iterator[Finding]:
    names = PathNames(result.run, result.edge_types)
    rows = {row["path"]: row for row in result.frame.to_dict("records")}
    if not any(result.run["edges"].values()):
        evidence = "The graph's only edges are self-loops, one on every node."
        yield Finding("The predictions depend on no neighbour.", evidence, "ranking")
        return
    if names.is_plain and len(rows) == result.run["depth"] > 0:
        yield _hops(list(rows.values()), names)
        return
    leading = leading_paths(result)
    for path in leading:
        evidence = _evidence(rows[path], result.run, names)
        if path == leading[0] and (wider := _stronger_prefix(result, path)):
            evidence += f" It is part of {names.path(wider)} ({names.effect_text(rows[wider])})."
        yield Finding(
            f"Cutting {names.path(path)} {_does(rows[path], names)}.", evidence, "ranking"
        )
    if not leading:
        tried = [row for row in rows.values() if not row["reference"]]
        facts = [f"The strongest, {names.path(r['path'])}, {_does(r, names)}." for r in tried[:1]]
        facts += [
            f"Cutting {names.path(row['path'])}, and with it every walk, {_does(row, names)}."
            for row in rows.values()
            if row["reference"]
        ][:1]
        claim = "No single path stands out." if tried else "There are no paths to compare."
        yield Finding(claim, " ".join(facts), "ranking")


def idle(result: Ranking) -> Iterator[Finding]:
    changed = 1 - result.frame.loc[~result.frame["reference"], "fidelity"]
    weak, is_whole = int((changed < _NEGLIGIBLE).sum()), result.evaluations <= len(result.frame)
    is_plain = PathNames(result.run, result.edge_types).is_plain
    if weak and is_whole and leading_paths(result) and not is_plain:
        yield Finding(
            f"{weak:,} of the {count(len(changed), 'path')} tried "
            f"{'hardly matters on its' if weak == 1 else 'hardly matter on their'} own.",
            f"Cut alone, each changes under {_NEGLIGIBLE:.0%} of predictions.",
            "ranking",
        )


def sets(result: PathSets) -> Iterator[Finding]:
    names = PathNames(result.run, result.edge_types)
    changed = 1 - result.stand_ins["fidelity"]
    is_news = (changed >= 0.05) & (changed * result.run["predictions"] >= 5)
    for row in result.stand_ins[is_news].head(1).to_dict("records"):
        alone = row["fidelity_alone"]
        most = 1 - (min(alone) if isinstance(alone, tuple) else alone)
        yield Finding(
            f"The paths {names.paths(row['paths'])} stand in for each other.",
            f"Cut together, they change {percent(1 - row['fidelity'])} of predictions. "
            f"Cut alone, each changes {f'at most {percent(most)}' if most else 'none'}.",
            "sets",
        )
        return
    singles = result.frame.loc[result.frame["distance"] == 1, "fidelity"]
    # The best set is often padded with a path that adds next to nothing.
    best = result.frame[result.frame["fidelity"] <= result.frame["fidelity"].min() + _NEGLIGIBLE]
    for row in best.nsmallest(1, "distance").to_dict("records"):
        # A set is news only if it does clearly more than the best path alone.
        if row["distance"] > 1 and row["fidelity"] < min(singles, default=1) - 0.05:
            claim = f"Cutting {names.paths(row['paths'])} together {_does(row, names)}."
            yield Finding(claim, _evidence(row, result.run, names), "sets")


def local(result: LocalSets) -> Finding:
    names = PathNames(result.run, result.edge_types)
    item, tried = names.item(result.item), f"{count(result.evaluations, 'set')} of paths tried."
    for row in result.frame.head(1).to_dict("records"):
        cut = names.paths(row["paths"])
        change = names.change(result.prediction, row["becomes"])
        return Finding(f"Cutting {cut} changes {item} {change}.", tried, "local")
    return Finding(f"No set of paths within the limits changes {item}.", tried, "local")


def _hops(rows: list[dict[str, Any]], names: PathNames) -> Finding:
    """With one kind of node and edge, a path is a distance."""
    rows.sort(key=lambda row: row["length"])
    used = max((row["length"] for row in rows if 1 - row["fidelity"] >= _NEGLIGIBLE), default=0)
    if not used:
        claim = "The predictions hardly use the edges."
    elif used < len(rows):
        claim = f"The predictions depend on {used} of the {len(rows)} hops that the model sees."
    else:
        claim = (
            f"The predictions depend on nodes as far away as the model sees: {count(used, 'hop')}."
        )
    shown = [row for row in rows if len(rows) <= 4 or row["length"] in (1, 2, used, used + 1)]
    evidence = (f"Cutting hop {row['length']} and beyond {_does(row, names)}." for row in shown)
    return Finding(claim, " ".join(evidence), "ranking")


def _stronger_prefix(result: Ranking, path: str) -> str | None:
    """The top row of the ranking, where that is a shorter path that `path` continues."""
    fidelity = result.frame.set_index("path")["fidelity"]
    top = fidelity.index[0]
    hops = result.edge_types[top]
    is_stronger = fidelity[top] < fidelity[path] - _NEGLIGIBLE
    return top if is_stronger and result.edge_types[path][: len(hops)] == hops else None


def _does(row: dict[str, Any], names: PathNames) -> str:
    if names.counts_changes:
        return f"changes {names.effect_text(row)} of predictions"
    return f"moves the output by {names.effect_text(row)} on average"


def _evidence(row: dict[str, Any], run: dict[str, Any], names: PathNames) -> str:
    total = run["predictions"]
    changed = f"{round((1 - row['fidelity']) * total):,} of {total:,}"
    lead = f"That is {changed}" if names.counts_changes else f"{changed} predictions change"
    evidence = (
        f"{lead} (95% interval: {percent(1 - row['fidelity_high'])} to "
        f"{percent(1 - row['fidelity_low'])}), "
        f"from a cut of {percent(1 - row['sparsity'])} of the {names.unit}."
    )
    if run["accuracy"] is not None and "accuracy_change" in row:
        before = percent(run["accuracy"])
        after = percent(round(run["accuracy"] + row["accuracy_change"], 6))
        change = f"stays at {before}" if before == after else f"goes from {before} to {after}"
        evidence += f" Accuracy {change}."
    if "error_change" in row:
        evidence += f" The mean absolute error changes by {number(row['error_change'], '+')}."
    return evidence
