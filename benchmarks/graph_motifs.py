"""Whether motifs() finds planted causes, and what it finds on Mutagenicity.

python -m benchmarks.graph_motifs [rules] [trained] [mutagenicity]
"""

from pathlib import Path

import numpy as np
import torch
from torch_geometric.data import Batch
from torch_geometric.nn import global_add_pool

import gnnscope as gs
from benchmarks import graph_tasks
from benchmarks.graph_planted import (
    CASES,
    EDGE_TYPES,
    NODE_TYPES,
    is_same,
    size_model,
)
from benchmarks.timing import parser
from gnnscope.demo.training import seeded
from gnnscope.graphs.motifs.matching import occurrences
from gnnscope.graphs.motifs.pattern import Pattern

TRAINED = (
    "triangle",
    "star of 5",
    "chain of 3",
    "edge colour",
    "A and B",
    "A or B",
    "count",
    "absence",
)


def listed(result):
    rows = result.table[["motif", "effect", "verdict"]].itertuples(index=False)
    return "; ".join(f"{motif} {effect:+.2f} ({verdict})" for motif, effect, verdict in rows)


def rules(options):
    first = exact = false_causes = runs = 0
    for name, case in CASES.items():
        for seed in range(options.seeds):
            explainer = gs.GraphExplainer(case.model, case.dataset(seed=seed), progress=False)
            result = explainer.motifs(1, seed=seed)
            true = [any(is_same(s, motif) for motif in case.causes) for s in result.sketches]
            runs, first = runs + 1, first + any(true[:1])
            exact += sum(true) == result.table["cause"].sum() == len(case.causes)
            false_causes += int((result.table["cause"] & ~np.array(true, bool)).sum())
            if seed == 0 or not any(true[:1]):
                print(
                    f"{name}: {listed(result)}. Rule agrees {result.metrics['rule_agreement']:.0%}"
                )
    print(f"Of {runs} runs, the true motif is first in {first}, and the causes are exactly the")
    print(f"planted ones in {exact}. Other motifs called causes: {false_causes}.")
    explainer = gs.GraphExplainer(size_model, CASES["triangle"].dataset(), progress=False)
    print("size only:", explainer.motifs(1).notes[0], explainer.shortcuts().summary)


def trained(options):
    """A trained model may learn the decoy, so also test directly which of the two it uses."""
    for name in TRAINED:
        case = CASES[name]
        graphs = case.dataset(400)
        with seeded(0):
            model = graph_tasks.GIN(NODE_TYPES, 2, EDGE_TYPES, global_add_pool)
        model = graph_tasks.trained(model, graphs, seed=0, epochs=40)
        with torch.no_grad():
            alone = [
                Batch.from_data_list(case.graphs_with(*parts)) for parts in ((1, 0), (0, 1), (0, 0))
            ]
            cause, decoy, neither = (float(model(b).softmax(1)[:, 1].mean()) for b in alone)
        result = gs.GraphExplainer(model, graphs, progress=False).motifs(1)
        print(f"{name}: cause alone {cause - neither:+.2f}, decoy alone {decoy - neither:+.2f}")
        print(f"    {listed(result)}", flush=True)


def marked_nodes(root):
    """The atoms at the edges that Luo et al. (NeurIPS 2020) mark as NO2 or NH2."""
    raw = Path(root, "TU", "Mutagenicity", "raw")
    edges = np.loadtxt(raw / "Mutagenicity_A.txt", delimiter=",", dtype=int) - 1
    marked = np.zeros(edges.max() + 100, bool)
    marked[edges[np.loadtxt(raw / "Mutagenicity_edge_gt.txt", dtype=int) == 1]] = True
    return marked


def mutagenicity(options):
    marked = marked_nodes(options.data_root)
    for seed in range(min(3, options.seeds)):
        explainer = graph_tasks.load("Mutagenicity", options.data_root, seed).explainer()
        result, real = explainer.motifs("mutagen", seed=seed), explainer._subject.domain.real
        agreement, constant = (result.metrics[key] for key in ("rule_agreement", "rule_baseline"))
        print(f"GIN {seed}: {result.rule} Agrees {agreement:.0%}, a constant {constant:.0%}.")
        marks = marked[: len(real.node_rows)]
        for row, sketch in zip(result.table.itertuples(), result.sketches, strict=True):
            edges = np.column_stack([sketch.edges, sketch.edge_types]).tolist()
            found = occurrences(Pattern.of(sketch.node_types, edges, real.stock), real)
            on_marks = marks[found.nodes].any(1)
            covered = np.unique(found.graph[on_marks]).size / np.unique(real.node_graph[marks]).size
            print(
                f"    {row.name} {row.motif}: {row.effect:+.2f} ({row.effect_low:+.2f} to "
                f"{row.effect_high:+.2f}), {row.verdict}; {on_marks.mean():.0%} of its occurrences "
                f"touch a mark, in {covered:.0%} of the marked molecules"
            )


def main():
    parts = {part.__name__: part for part in (rules, trained, mutagenicity)}
    arguments = parser(__doc__)
    arguments.add_argument("parts", nargs="*", default=list(parts))
    arguments.add_argument("--seeds", type=int, default=5)
    options = arguments.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
