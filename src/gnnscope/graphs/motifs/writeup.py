"""Turns the evidence into a result: a table, examples and a rule."""

from typing import Any

import numpy as np
import pandas as pd
from numpy import ndarray
from torch_geometric.data import Data

from gnnscope.graphs.core.arrays import share
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.motifs.evidence import Arm, Evidence
from gnnscope.graphs.motifs.groups import usual_groups
from gnnscope.graphs.motifs.matching import count
from gnnscope.graphs.motifs.naming import motif_text
from gnnscope.graphs.motifs.pattern import Pattern
from gnnscope.graphs.motifs.rule import Rule
from gnnscope.graphs.motifs.study import Study
from gnnscope.graphs.oracle import Session
from gnnscope.graphs.results import ANY, Motifs, Sketch

_COLUMNS = {
    **dict.fromkeys(["name", "motif"], str),
    **dict.fromkeys(["effect", "effect_low", "effect_high", "support", "support_elsewhere"], float),
    "cause": bool,
    "verdict": str,
    **dict.fromkeys(["break_effect", "add_effect", "realistic"], float),
    **dict.fromkeys(["nodes", "edges", "edits", "trials"], int),
}


def write_up(
    study: Study, session: Session, seed: int, found: list[Evidence], *notes: str
) -> Motifs:
    domain, is_member = study.domain, study.is_member
    counts = [count(evidence.pattern, domain.real) for evidence in found]
    rows = [
        _row(study, f"M{i + 1}", e, held > 0)
        for i, (e, held) in enumerate(zip(found, counts, strict=True))
    ]
    shown = [_shown(study, evidence) for evidence in found]
    rule, agreement, held_out = None, float("nan"), study.held_out
    if causes := sum(evidence.is_cause for evidence in found):
        table, training = np.column_stack(counts[:causes]), study.training[:5000]
        raises = [evidence.effect > 0 for evidence in found[:causes]]
        fitted = Rule.fit(table[training], is_member[training], raises)
        rule = fitted.text(study.goal.name, [row["name"] for row in rows])
        agreement = share(fitted(table[held_out]) == is_member[held_out])
    metrics = {
        "rule_agreement": agreement,
        "rule_baseline": share(is_member[held_out] == (is_member[study.training].mean() > 0.5)),
        "held_out": len(held_out),
        "queries": session.spent,
        "max_queries": session.budget,
    }
    for row, evidence in zip(rows[:causes], found, strict=False):
        if groups := usual_groups(evidence.pattern, study.census, domain.legend):
            notes = (*notes, f"In the data, {row['name']} is part of {groups}.")
    return Motifs(
        table=pd.DataFrame(rows, columns=list(_COLUMNS)).astype(_COLUMNS),
        graphs=[graph for graph, _, _ in shown],
        sketches=[sketch for _, sketch, _ in shown],
        examples=[example for _, _, example in shown],
        legend=domain.legend,
        metrics=metrics,
        notes=(*notes, *domain.notes, *session.notes),
        seed=seed,
        target=study.goal.name,
        rule=rule,
    )


def _row(study: Study, name: str, evidence: Evidence, holds: ndarray) -> dict[str, Any]:
    def mean(arm: Arm) -> float:
        return float(arm.controlled.mean()) if arm else float("nan")

    verdict = "raises" if evidence.effect > 0 else "lowers"
    return {
        "name": name,
        "motif": motif_text(evidence.pattern, study.domain.legend),
        "effect": evidence.effect,
        "effect_low": evidence.interval[0],
        "effect_high": evidence.interval[1],
        "support": share(holds[study.is_member]),
        "support_elsewhere": share(holds[~study.is_member]),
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


def _shown(study: Study, evidence: Evidence) -> tuple[Data, Sketch, Sketch]:
    """One occurrence on its own, the motif, and the small real graph that it was taken from."""
    domain, graphs, pattern = study.domain, study.census.graphs, evidence.pattern
    matches = study.census.matches(pattern)
    against = study.census.is_member[matches.graph] != (evidence.sign > 0)
    best = np.lexsort((graphs.bulk[matches.graph], against))[0]
    host, nodes, edges = matches.graph[best], matches.nodes[best], matches.edges[best]
    source = int(study.ids[host])
    example = domain.sketches(
        graphs.take(np.array([host])),
        score=[float(study.goal.score(study.real)[source])],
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
