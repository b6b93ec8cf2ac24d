"""The diagrams of path results: the schema, the tree of paths, and one prediction's walks."""

from collections import Counter
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_hex
from matplotlib.lines import Line2D
from matplotlib.patches import Ellipse, FancyArrowPatch
from matplotlib.transforms import ScaledTranslation

from gnnscope.paths.results import EdgeType, LocalSets, Ranking
from gnnscope.report.axes import (
    Plot,
    inches,
    legend_below,
    letters_across,
    nothing_found,
    set_title,
)
from gnnscope.report.fonts import write
from gnnscope.report.layout import positions
from gnnscope.report.path_findings import leading_paths
from gnnscope.report.path_names import PathNames
from gnnscope.report.style import BLUE, FAINT, FONT, IMPORTANCE, INK, MUTED, RULE, WIDTH, TypeStyles
from gnnscope.report.text import count, wrap

MOST_SCHEMA_TYPES = 14
MOST_TREE_ROWS = 26
_MOST_WALKS = 6

Prefix = tuple[EdgeType, ...]
Stop = tuple[int, str, int]  # hop, node type, node


def schema(run: dict[str, Any]) -> Plot:
    """Node types with their counts. An arrow stands for all relations in its direction."""
    names = PathNames(run, {})
    targets = {"node": [run["target"]], "edge": run["target"][::2], "graph": []}[run["task"]]
    by_weight = sorted(run["nodes"], key=lambda t: (t not in targets, -run["nodes"][t]))
    types = by_weight[:MOST_SCHEMA_TYPES]
    links = Counter(
        (types.index(source), types.index(target))
        for source, _, target in run["edges"]
        if source in types and target in types
    )
    if len(types) <= 5:
        placed = positions(len(types), np.array(list(links), dtype=int).reshape(-1, 2))
    else:
        angles = np.linspace(0, 2 * np.pi, len(types), endpoint=False)
        placed = np.column_stack([np.sin(angles), np.cos(angles)])
    span = np.ptp(placed, axis=0)
    is_flat = span[1] < 0.2 * span[0] or len(types) == 1
    placed = (placed - placed.min(0) - span / 2) / np.maximum(span, 1e-9) * [1, not is_flat]
    size = FONT if len(types) <= 8 else FONT - 2
    letters = 36 if len(types) == 1 else 13

    def draw(ax: Axes) -> None:
        boxes = []
        for node_type, (x, y) in zip(types, placed, strict=True):
            chosen = node_type in targets
            box = {"boxstyle": "round,pad=0.45", "fc": "#dcecf7" if chosen else "white"}
            box["ec"] = BLUE if chosen else FAINT
            text = f"{wrap(names.node(node_type), letters)}\n{run['nodes'][node_type]:,}"
            boxes.append(write(ax, x, y, text, ha="center", va="center", size=size, bbox=box))
        for (u, v), relations in links.items():
            if u == v:
                _loop(ax, placed[u], relations if len(types) <= 3 else 1)
            elif u < v or (v, u) not in links:
                arrow = FancyArrowPatch(
                    placed[u],
                    placed[v],
                    arrowstyle="<|-|>" if (v, u) in links else "-|>",
                    patchA=boxes[u].get_bbox_patch(),
                    patchB=boxes[v].get_bbox_patch(),
                    mutation_scale=11,
                    color=MUTED,
                    linewidth=1.1 if len(links) < 20 else 0.6,
                    zorder=3.5,  # drawn after the boxes, whose size is known only then
                )
                ax.add_artist(arrow)
        margin = 0.36 / inches(ax)[1]
        ax.set(xlim=(-0.69, 0.69), ylim=(-0.5 - 1.2 * margin, 0.5 + 2.2 * margin))
        ax.set_axis_off()

    return Plot(draw, (WIDTH, 1.7 if is_flat else 2.7 if len(types) <= 5 else 4.4))


def _loop(ax: Axes, centre: np.ndarray, relations: int) -> None:
    at_box = ax.figure.dpi_scale_trans + ScaledTranslation(centre[0], centre[1], ax.transData)  # type: ignore[arg-type]
    ax.add_artist(Ellipse((0, 0.27), 0.42, 0.4, transform=at_box, fill=False, ec=MUTED, lw=1.1))
    if relations > 1:
        text = count(relations, "relation")
        write(ax, 0.26, 0.42, text, transform=at_box, va="center", size=FONT - 1, color=MUTED)


def tree_rows(result: Ranking) -> list[tuple[str, Prefix]]:
    """The paths that matter most, with their prefixes, in the order of an outline."""
    strength: dict[Prefix, int] = {}
    for rank, text in enumerate([*leading_paths(result), *result.frame["path"]]):
        hops = result.edge_types[text]
        new = [hops[:k] for k in range(1, len(hops) + 1) if hops[:k] not in strength]
        if len(strength) + len(new) <= MOST_TREE_ROWS:
            strength |= dict.fromkeys(new, rank)

    def outline(prefix: Prefix) -> list[tuple[int, Prefix]]:
        return [(strength[prefix[:k]], prefix[:k]) for k in range(1, len(prefix) + 1)]

    rows = []
    for root in dict.fromkeys(prefix[0][2] for prefix in strength):
        below = sorted((prefix for prefix in strength if prefix[0][2] == root), key=outline)
        rows += [(root, prefix) for prefix in [(), *below]]
    return rows


def tree(result: Ranking) -> Plot:
    """An outline of the paths, in which each row continues the one that it hangs from."""
    names, rows = PathNames(result.run, result.edge_types), tree_rows(result)
    measured = {result.edge_types[row["path"]]: row for row in result.frame.to_dict("records")}
    changed = {hops: names.effect(row) for hops, row in measured.items() if not row["reference"]}
    shade = Normalize(0, max([*changed.values(), 0.01 if names.counts_changes else 1e-12]))
    findings = {result.edge_types[text] for text in leading_paths(result)}
    role = {"node": "predicted", "edge": "one end", "graph": "pooled"}[result.run["task"]]
    heights = {row: y for y, row in enumerate(rows)}
    indent = min(0.065, 0.4 / max((len(prefix) for _, prefix in rows), default=1))

    def draw(ax: Axes) -> None:
        across, down = inches(ax)
        size = min(FONT, 80 * max(down, 1) / len(rows) / 1.25)
        letters = letters_across(across, size)
        elbows = []
        for (root, prefix), y in heights.items():
            x = 0.025 + indent * len(prefix)
            weight = "bold" if prefix in findings else "normal"
            label = names.hop(prefix[-1]) if prefix else f"{names.node(root)} ({role})"
            label = wrap(label, int(letters * (0.8 - x)), 1)
            write(ax, x + 0.035, y, label, va="center_baseline", size=size, weight=weight)
            if prefix in changed:
                color = to_hex(IMPORTANCE(shade(changed[prefix])))
                note = names.effect_text(measured[prefix])
            elif prefix in measured:
                color, note = RULE, f"reference: {names.effect_text(measured[prefix])}"
            else:
                color, note = "white", "not ranked" if prefix else ""
            ink = INK if prefix in changed else MUTED
            write(ax, 1, y, note, ha="right", va="center_baseline", size=size, weight=weight, c=ink)
            marker = "o" if prefix else "s"
            ax.add_artist(
                Line2D([x], [y], marker=marker, ms=1.1 * size, mfc=color, mec=MUTED, mew=0.7)
            )
            if prefix:
                parent = x - indent
                elbows += [(parent, heights[root, prefix[:-1]]), (parent, y), (x, y), (np.nan,) * 2]
        ax.add_artist(Line2D(*np.transpose(elbows), color=FAINT, linewidth=1, zorder=1))
        ax.hlines(np.arange(len(rows) - 1) + 0.5, 0, 1, color=RULE, linewidth=0.5, zorder=0)
        ax.set(xlim=(0, 1), ylim=(len(rows) - 0.4, -0.6))
        ax.set_axis_off()

    if not rows:
        return nothing_found("No path was ranked.")
    return Plot(draw, (WIDTH, 0.15 + 0.245 * len(rows)))


def ego_title(result: LocalSets) -> str:
    names = PathNames(result.run, result.edge_types)
    item = names.item(result.item)
    if result.frame.empty:
        return f"No set of paths within the limits changes {item}."
    return f"{item}: {names.change(result.prediction, result.frame['becomes'].iloc[0])}"


def ego(result: LocalSets, titled: bool = True) -> Plot:
    """The heaviest real walks of the cut paths, from the predicted node on the left outward."""
    if result.instances.empty:
        return nothing_found(ego_title(result))
    names = PathNames(result.run, result.edge_types)
    each = max(1, _MOST_WALKS // result.instances["path"].nunique())
    links: dict[tuple[Stop, Stop], tuple[float, EdgeType]] = {}
    walks = []
    for row in result.instances.groupby("path", sort=False).head(each).to_dict("records"):
        hops = result.edge_types[row["path"]]
        types = [hops[0][2], *(hop[0] for hop in hops)]
        walk = [(k, *stop) for k, stop in enumerate(zip(types, row["nodes"], strict=True))]
        walks.append(walk)
        for link, hop in zip(pairwise(walk), hops, strict=True):
            links[link] = links.get(link, (0.0, hop))[0] + row["weight"], hop
    columns: dict[int, list[Stop]] = {}
    for stop in dict.fromkeys(stop for walk in sorted(walks) for stop in walk):
        columns.setdefault(stop[0], []).append(stop)
    tallest = max(map(len, columns.values()))
    at = {
        stop: (hop, (i + 0.5) / len(stops))
        for hop, stops in columns.items()
        for i, stop in enumerate(stops)
    }
    kinds = {node_type: i for i, node_type in enumerate(result.run["nodes"])}
    in_walks = dict.fromkeys(node_type for _, node_type, _ in at)
    known = kinds if len(kinds) <= 7 else in_walks
    nodes = TypeStyles({kinds[node_type]: names.node(node_type) for node_type in known})
    named = list(dict.fromkeys(hop for _, hop in links.values() if names.needs_relation(hop)))
    edges = TypeStyles(dict(enumerate(map(names.relation, named))), of_edges=True)
    heaviest = max(weight for weight, _ in links.values()) or 1
    entries = nodes.entries(kinds[t] for t in in_walks) if len(kinds) > 1 else []
    entries += edges.entries(range(len(named)))

    def draw(ax: Axes) -> None:
        for (near, far), (weight, hop) in links.items():
            style = edges(named.index(hop) if hop in named else None)
            ends = np.transpose([at[near], at[far]])
            ax.add_artist(Line2D(*ends, linewidth=0.9 + 2.1 * weight / heaviest, **style))
        for (step, node_type, node), (x, y) in at.items():
            ax.add_artist(Line2D([x], [y], ms=11 if step else 16, **nodes(kinds[node_type])))
            is_end = step == len(columns) - 1
            place: dict[str, Any] = {"va": "center"} if is_end else {"ha": "center"}
            place["bbox"] = {"fc": "white", "ec": "none", "alpha": 0.8, "pad": 0.3}
            offset = (9, 0) if is_end else (0, 9 if step else 11)
            ax.annotate(
                str(node), (x, y), offset, textcoords="offset points", size=FONT - 1, **place
            )
        ax.set(xlim=np.array([-0.08, 1.17]) * (len(columns) - 1), ylim=(1, -0.3 / tallest))
        ax.set_axis_off()
        legend_below(ax, entries)
        if titled:
            set_title(ax, ego_title(result))

    return Plot(draw, (WIDTH, 0.7 + 0.3 * titled + 0.1 * len(entries) + 0.33 * max(2, tallest)))
