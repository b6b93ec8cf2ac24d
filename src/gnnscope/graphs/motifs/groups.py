"""Names the functional groups that a motif is usually part of."""

import numpy as np

from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.core.identity import fingerprints
from gnnscope.graphs.core.structure import component_labels
from gnnscope.graphs.motifs.census import Census
from gnnscope.graphs.motifs.naming import motif_text
from gnnscope.graphs.motifs.pattern import MAX_EDGES, Pattern
from gnnscope.graphs.results import ANY, Legend

_USUAL = 0.15  # of a motif's occurrences


def usual_groups(pattern: Pattern, census: Census, legend: Legend) -> str | None:
    """A group is a connected set of atoms other than carbon. A model may need only part of one."""
    if legend.atoms is None or any(k == ANY or legend.atoms[k] == "C" for k in pattern.nodes):
        return None
    graphs = census.graphs
    is_carbon = np.array([atom == "C" for atom in legend.atoms])[graphs.node_types]
    apart = graphs.edited(drop_edges=np.flatnonzero(is_carbon[graphs.ends].any(1)))
    labels = component_labels(apart)
    groups = GraphSet.assemble(graphs.stock, labels, apart.node_rows, apart.ends, apart.edge_rows)
    groups = groups.take(labels[census.matches(pattern).nodes[:, 0]])
    _, first, counts = np.unique(fingerprints(groups), return_index=True, return_counts=True)
    named = []
    for kind in np.argsort(-counts, kind="stable")[: np.sum(counts >= _USUAL * len(groups))]:
        types, ends, bonds = groups.single(first[kind])
        if len(pattern.edges) < len(bonds) <= MAX_EDGES:
            group = Pattern.of(types.tolist(), np.c_[ends, bonds].tolist(), graphs.stock)
            named.append(f"{motif_text(group, legend)} in {counts[kind] / len(groups):.0%}")
    return f"{' and '.join(named)} of its occurrences" if named else None
