"""From a target to its motifs: gather leads, test them, and write up the result."""

from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from torch_geometric.data import Data

from gnnscope.graphs import shortcuts
from gnnscope.graphs.core.arrays import rank_in_group, share, spread
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.core.portions import fitting
from gnnscope.graphs.domain import Domain
from gnnscope.graphs.goals import Goal
from gnnscope.graphs.motifs.census import Census
from gnnscope.graphs.motifs.evidence import Arm, Evidence
from gnnscope.graphs.motifs.groups import usual_groups
from gnnscope.graphs.motifs.indifference import Indifference
from gnnscope.graphs.motifs.leads import gather_leads, gather_local_leads
from gnnscope.graphs.motifs.matching import count
from gnnscope.graphs.motifs.naming import motif_text
from gnnscope.graphs.motifs.pattern import Pattern
from gnnscope.graphs.motifs.rule import Rule
from gnnscope.graphs.motifs.selection import Selection
from gnnscope.graphs.motifs.trials import Lab
from gnnscope.graphs.oracle import Answers, Session
from gnnscope.graphs.results import ANY, Motifs, Sketch

MAX_QUERIES = 4500
_STUDIED = 300  # graphs inside the target, and as many outside, that are searched and edited
_HELD_OUT = 0.3
_COLUMNS = {
    **dict.fromkeys(["name", "motif"], str),
    **dict.fromkeys(["effect", "effect_low", "effect_high", "support", "support_elsewhere"], float),
    "cause": bool,
    "verdict": str,
    **dict.fromkeys(["break_effect", "add_effect", "realistic"], float),
    **dict.fromkeys(["nodes", "edges", "edits", "trials"], int),
}
_SIZE_ONLY = (
    "The model goes by the size of the graph alone: with random edges and types, but as many of "
    "each, its answers stay the same. There is no motif."
)
_NO_WIRING = (
    "Shuffling the edges leaves the model's answers nearly as they are, so only types and degrees "
    "were tried. A star with 5 arms stands for a node with at least 5 edges."
)


class Discovery:
    def __init__(self, domain: Domain, session: Session, goal: Goal, real: Answers, seed: int):
        self._domain, self._session, self._goal, self._seed = domain, session, goal, seed
        self._rng = rng = np.random.default_rng(seed)
        self._real, self._is_member = real, goal.is_member(real)
        # Each side gives up the same share, so that a small class is not left out of either part.
        order = rng.permutation(len(domain.real))
        side = 1 * self._is_member[order]
        rank = rank_in_group(side)
        held = rank < np.floor(_HELD_OUT * np.bincount(side, minlength=2))[side]
        self._held_out, self._training = order[held], order[~held]
        # Nothing below depends on which side is the target, so two classes get mirror images.
        like_first = self._is_member[self._training] == self._is_member[0]
        sides = [self._training[like_first], self._training[~like_first]]
        self._studied = np.concatenate(
            [fitting(domain.real, ids, _STUDIED, 8, 60_000) for ids in sides]
        )
        probability = goal.probability(real)[self._studied]
        graphs, self._inside = domain.real.take(self._studied), self._is_member[self._studied]
        self._census = Census(graphs, probability, self._inside)

    def run(self) -> Motifs:
        if self._is_member.all():
            return self._result([], f"The model says {self._goal.name!r} for every graph.")
        indifference = Indifference(self._census, self._session, self._goal, self._rng)
        if indifference.to_content():
            return self._result([], _SIZE_ONLY)
        lab = Lab(self._domain, self._session, self._goal, self._census, self._rng)
        selection = Selection(lab)
        if indifference.to_wiring():
            found, notes = selection.run(*gather_local_leads(self._census)), [_NO_WIRING]
        else:
            found, notes = selection.run(gather_leads(lab, self._rng), []), []
        if selection.cut_short:
            notes.append(f"The budget of max_queries={self._session.budget} cut the search short.")
        if not any(evidence.is_cause for evidence in found):
            nothing = "No motif was found whose adding or breaking moves the model."
            return self._result([], *notes, f"{nothing} {self._other_explanation()}")
        return self._result(sorted(found, key=lambda e: (not e.is_cause, -abs(e.effect))), *notes)

    def _other_explanation(self) -> str:
        ids = spread(len(self._is_member), shortcuts.SAMPLE)
        decisions, folds = 1 * self._is_member[ids, None], self._rng.permutation(len(ids)) % 5
        fidelity = shortcuts.size_fidelity(self._domain.real.sizes[ids], decisions, folds)
        if shortcuts.explains_all(fidelity, max(decisions.mean(), 1 - decisions.mean())):
            return (
                f"The size of the graph alone gives {shortcuts.percent(fidelity)} of its decisions."
            )
        return "It may rely on real values, on proportions, or on something global."

    def _result(self, found: list[Evidence], *notes: str) -> Motifs:
        domain, is_member = self._domain, self._is_member
        counts = [count(evidence.pattern, domain.real) for evidence in found]
        rows = [
            self._row(f"M{i + 1}", e, held > 0)
            for i, (e, held) in enumerate(zip(found, counts, strict=True))
        ]
        shown = [self._shown(evidence) for evidence in found]
        rule, agreement, held_out = None, float("nan"), self._held_out
        if causes := sum(evidence.is_cause for evidence in found):
            table, training = np.column_stack(counts[:causes]), self._training[:5000]
            fitted = Rule.fit(table[training], is_member[training])
            rule = fitted.text(self._goal.name, [row["name"] for row in rows])
            agreement = share(fitted(table[held_out]) == is_member[held_out])
        metrics = {
            "rule_agreement": agreement,
            "rule_baseline": share(is_member[held_out] == (is_member[self._training].mean() > 0.5)),
            "held_out": len(held_out),
            "queries": self._session.spent,
            "max_queries": self._session.budget,
        }
        for row, evidence in zip(rows[:causes], found, strict=False):
            if groups := usual_groups(evidence.pattern, self._census, domain.legend):
                notes = (*notes, f"In the data, {row['name']} is part of {groups}.")
        return Motifs(
            table=pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS),
            graphs=[graph for graph, _, _ in shown],
            sketches=[sketch for _, sketch, _ in shown],
            examples=[example for _, _, example in shown],
            legend=domain.legend,
            metrics=metrics,
            notes=(*notes, *domain.notes, *self._session.notes),
            seed=self._seed,
            target=self._goal.name,
            rule=rule,
        )

    def _row(self, name: str, evidence: Evidence, holds: ndarray) -> dict[str, Any]:
        def mean(arm: Arm) -> float:
            return float(arm.controlled.mean()) if arm else float("nan")

        verdict = "raises" if evidence.effect > 0 else "lowers"
        return {
            "name": name,
            "motif": motif_text(evidence.pattern, self._domain.legend),
            "effect": evidence.effect,
            "effect_low": evidence.interval[0],
            "effect_high": evidence.interval[1],
            "support": share(holds[self._is_member]),
            "support_elsewhere": share(holds[~self._is_member]),
            "cause": evidence.is_cause,
            "verdict": verdict if evidence.is_cause else "accompanies",
            "break_effect": mean(evidence.broken),
            "add_effect": mean(evidence.added),
            "nodes": len(evidence.pattern.nodes),
            "edges": len(evidence.pattern.edges),
            "edits": evidence.copies,
            "trials": evidence.trials,
            "realistic": share(np.concatenate([arm.realistic for arm in evidence.arms])),
        }

    def _shown(self, evidence: Evidence) -> tuple[Data, Sketch, Sketch]:
        """One occurrence on its own, the motif, and the small real graph that it was taken from."""
        domain, graphs, pattern = self._domain, self._census.graphs, evidence.pattern
        matches = self._census.matches(pattern)
        against = self._inside[matches.graph] != (evidence.sign > 0)
        best = np.lexsort((graphs.bulk[matches.graph], against))[0]
        host, nodes, edges = matches.graph[best], matches.nodes[best], matches.edges[best]
        source = int(self._studied[host])
        example = domain.sketches(
            graphs.take(np.array([host])),
            score=[float(self._goal.score(self._real)[source])],
            source=[source],
            marked_nodes=[tuple((nodes - graphs.node_ptr[host]).tolist())],
            marked_edges=[tuple((edges - graphs.edge_ptr[host]).tolist())],
        )[0]
        rows = graphs.node_rows[nodes], pattern.arrays()[1], graphs.edge_rows[edges]
        alone = GraphSet.assemble(graphs.stock, np.zeros(len(nodes), np.int64), *rows)
        return domain.codec.fragment(alone), _sketch(pattern, graphs), example


def _sketch(pattern: Pattern, graphs: GraphSet) -> Sketch:
    """In untyped data, any type is the one type."""
    node_types, ends, edge_types = pattern.arrays()
    stock = graphs.stock
    return Sketch(
        node_types.clip(min=ANY if stock.node_type_count > 1 else 0),
        ends,
        edge_types.clip(min=ANY if stock.edge_type_count > 1 else 0),
    )
