"""Graphs on which the model hesitates between two classes, and the edits that settle it."""

from collections import Counter
from dataclasses import replace

import numpy as np
from numpy import ndarray
from torch_geometric.data import Data

from gnnscope.graphs.core.arrays import first_of_each, mix, rank_in_group, share
from gnnscope.graphs.core.graphset import NO_ITEMS, GraphSet
from gnnscope.graphs.core.identity import fingerprints
from gnnscope.graphs.core.portions import WORKING_BULK
from gnnscope.graphs.core.structure import component_counts
from gnnscope.graphs.generators.edits import Edited
from gnnscope.graphs.generators.search import Search
from gnnscope.graphs.goals import TIE, ClassGoal, EitherGoal, TieGoal
from gnnscope.graphs.realism import quirks
from gnnscope.graphs.request import Request
from gnnscope.graphs.results import Boundary, Legend, Sketch

_PARENTS = 30  # of each class
_EDITS, _ASKED, _ROUNDS = 48, 2, 4  # for each graph: edits made, and asked about on each side
_SPARE = 4  # with hard labels, candidates for each graph wanted

Side = tuple[float, Edited]  # the probability of the neighbour's own class, and the edit
_HARD_LABELS = (
    "The model gives hard labels, so it never hesitates. These are graphs that one small edit "
    "moves from one class to the other."
)


def find_boundary(request: Request, a: ClassGoal, b: ClassGoal, goal: TieGoal) -> Boundary:
    real, notes = request.real, []
    classes = [np.flatnonzero(side.is_member(real)) for side in (a, b)]
    members = np.concatenate(classes)
    sides: list[list[Side | None]] = []
    if request.method == "graphex":
        found, like = request.sample_graphex(goal, *classes).best_first(goal), members
        sides = [[None, None] for _ in range(len(found.graphs))]
    else:
        is_hard = bool(np.isin(real.values, (0, 1)).all())
        doubt = goal.doubt(real) + 1e-6 * request.rng.random(len(real.values))
        like = np.concatenate([ids[np.argsort(-doubt[ids])][:_PARENTS] for ids in classes])
        wanted = request
        if is_hard:
            goal, like = EitherGoal(goal.name, goal.first, goal.second), members
            wanted = replace(request, n=max(1, min(_SPARE * request.n, request.session.left // 8)))
            notes.append(_HARD_LABELS)
        search = wanted.search(goal, members, like, like)
        found = search.run(reserve=min(8 * request.n, request.session.left // 5)).best_first(goal)
        sides = _neighbours(request, goal, search, found.graphs)
        if is_hard:
            other = 1 * (found.answers.decisions == goal.first)
            ids = [i for i, pair in enumerate(sides) if pair[other[i]] is not None][: request.n]
            found = replace(
                found.take(np.array(ids, int)), raw_accuracy=len(ids) / max(1, len(sides))
            )
            sides = [sides[i] for i in ids]
        if request.session.spent == 0:
            notes.append("No new graph could be made, so nothing is known of this boundary.")
        elif not sides:
            notes.append(
                f"The classes {a.name!r} and {b.name!r} do not touch, as far as "
                f"{request.session.spent} queries show: on no graph were they the top two classes "
                f"with probabilities within {TIE} of each other."
            )
    fields = request.fields(goal, found, members, like)
    paired = [None not in pair for pair in sides]
    fields["metrics"]["paired"] = share(paired)
    fields["notes"] = (*notes, *fields["notes"])
    shown = [
        [_shown(request, side, before) for side in pair]
        for pair, before in zip(sides, fields["sketches"], strict=True)
    ]
    return Boundary(
        **fields,
        classes=(a.name, b.name),
        neighbours=[(first[0], second[0]) for first, second in shown],
        neighbour_sketches=[(first[1], second[1]) for first, second in shown],
    )


def _neighbours(
    request: Request, goal: TieGoal, search: Search, graphs: GraphSet
) -> list[list[Side | None]]:
    """For each graph and class, the edit found that speaks most clearly for that class."""
    best: list[list[Side | None]] = [[None, None] for _ in range(len(graphs))]
    leads, seen = np.zeros((len(graphs), 2)), NO_ITEMS.astype(np.uint64)
    for attempt in range(1, _ROUNDS + 1):
        open_ids = np.flatnonzero((leads <= TIE).any(1))
        if len(open_ids) == 0 or request.session.left == 0:
            break
        each = int(np.clip(WORKING_BULK // graphs.bulk[open_ids].sum(), 8, _EDITS))
        edited = search.editor.edit(graphs, np.repeat(open_ids, each))
        keys = mix(fingerprints(edited.graphs), edited.parents)
        ids = first_of_each(keys)
        ids = ids[~np.isin(keys[ids], seen)]
        ids = ids[_is_plausible(request, edited.take(ids), graphs, strictly=attempt < _ROUNDS)]
        guess, chosen = search.guess(edited.graphs.take(ids)), []
        for side, sign in enumerate((1, -1)):
            order = ids[np.argsort(-sign * guess)]
            order = order[leads[edited.parents[order], side] <= TIE]
            chosen.append(order[rank_in_group(edited.parents[order]) < _ASKED * attempt])
        ids = np.unique(np.concatenate(chosen))
        seen = np.concatenate([seen, keys[ids]])
        ids = ids[request.domain.validity(edited.graphs.take(ids))][: request.session.left]
        if len(ids) == 0:
            continue
        answers = request.session.ask(edited.graphs.take(ids))
        for i, lead in enumerate(goal.lead(answers).tolist()):
            parent, side = edited.parents[ids[i]], int(lead < 0)
            in_class = answers.decisions[i] == (goal.first, goal.second)[side]
            if in_class and abs(lead) > leads[parent, side]:
                leads[parent, side] = abs(lead)
                best[parent][side] = (
                    float(answers.values[i, answers.decisions[i]]),
                    edited.take(ids[i : i + 1]),
                )
    return best


def _is_plausible(request: Request, edited: Edited, before: GraphSet, strictly: bool) -> ndarray:
    """Whether each edit leaves its graph in one piece and, if `strictly`, no odder than it was."""
    if len(edited.graphs) == 0:
        return np.zeros(0, bool)

    def flaws(graphs: GraphSet) -> ndarray:
        oddities = [request.domain.grammar.violations(graphs)] if strictly else []
        return np.column_stack([component_counts(graphs), quirks(graphs) > 0, *oddities])

    return (flaws(edited.graphs) <= flaws(before)[edited.parents]).all(1)


def _shown(
    request: Request, side: Side | None, before: Sketch
) -> tuple[Data | None, Sketch | None]:
    if side is None:
        return None, None
    (score, edited), domain = side, request.domain
    sketch = domain.sketches(edited.graphs, score=[score])[0]
    sites = sorted(set(edited.sites[0].tolist()))
    sketch = replace(
        sketch,
        edit=_describe(before, sketch, domain.legend),
        marked_nodes=tuple(sites),
        marked_edges=tuple(np.flatnonzero(np.isin(sketch.edges, sites).all(1)).tolist()),
    )
    return domain.codec.data_list(edited.graphs)[0], sketch


def _describe(before: Sketch, after: Sketch, legend: Legend) -> str:
    for what, names, old, new in (
        ("node", legend.node_names, before.node_types, after.node_types),
        ("edge", legend.edge_names, before.edge_types, after.edge_types),
    ):
        had, has = Counter(old.tolist()), Counter(new.tolist())
        lost, gained = ([names[kind] for kind in part] for part in (had - has, has - had))
        if lost and gained:
            return f"change one {what} from {lost[0]} to {gained[0]}"
        if lost or gained:
            kind = f" ({(lost + gained)[0]})" if len(names) > 1 else ""
            return f"{'remove' if lost else 'add'} one {what}{kind}"
    return "move one edge"
