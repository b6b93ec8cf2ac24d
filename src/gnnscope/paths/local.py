"""The smallest sets of paths that change one prediction (the paper's Problem 3.1)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from torch import Tensor

from gnnscope.model.readout import REGRESSION
from gnnscope.paths.instances import heaviest_instances
from gnnscope.paths.part import Part
from gnnscope.paths.results import LocalSets
from gnnscope.paths.sets import Limits, best_first
from gnnscope.paths.states import Path, State
from gnnscope.paths.workload import Workload

_INSTANCES_PER_PATH = 12


def local(limits: Limits, given: Sequence[Path] | None, part: Part) -> LocalSets:
    """`limits.trials` must be over the one prediction that `part` holds."""
    trials, work = limits.trials, limits.trials.work
    paths, exhaustive = limits.candidates(given)

    def flipping() -> list[State]:
        return [state for state in limits.tried() if trials.changed(state)]

    for size in range(1, limits.max_paths + 1):
        if not limits.try_every(limits.sets(paths, range(size, size + 1))):
            best_first(limits, paths, from_tree=given is None)
            exhaustive = False
        if (not exhaustive and not limits.left) or flipping():
            break
    found = flipping()
    smallest = min(map(len, found), default=0)
    states = sorted((s for s in found if len(s) == smallest), key=lambda s: trials.share(s))
    outputs: dict[int, Tensor] = {}
    part.engine.run(states, outputs.__setitem__)
    leading = {
        "paths": pd.Series([trials.texts(state) for state in states], dtype=object),
        "becomes": pd.Series([_say(work, outputs[n]) for n in range(len(states))], dtype=str),
    }
    return LocalSets(
        trials.table(states, leading),
        trials.edge_types(states),
        trials.run,
        int(work.items[0]),
        _say(work, part.intact),
        limits.max_paths,
        limits.min_sparsity,
        exhaustive,
        len(trials),
        _instances(work, part, states[0] if states else frozenset()),
    )


def _say(work: Workload, output: Tensor) -> str:
    readout, names = work.scorer.readout, work.class_names
    prediction = readout.predictions(output.reshape(1, -1))[0]
    if readout.is_single_label:
        return names[int(prediction)] if int(prediction) < len(names) else str(int(prediction))
    if readout.mode == REGRESSION:
        return ", ".join(f"{value:.4g}" for value in prediction.tolist())
    return (
        ", ".join(n for n, on in zip(names, prediction.tolist(), strict=True) if on) or "no label"
    )


def _instances(work: Workload, part: Part, state: State) -> pd.DataFrame:
    walks, graph, rows = part.walks(work.depth, work.starts), part.slice.graph, []
    for path in sorted(state):
        types = [work.schema.receiver(path[0]), *map(work.schema.sender, path)]
        origins = np.flatnonzero(walks.origin(types[0]))
        ids = [work.task.node_ids(graph, node_type).numpy() for node_type in types]
        heaviest = heaviest_instances(walks.table, path, origins, ids, _INSTANCES_PER_PATH)
        rows += [(work.schema.text(path), tuple(nodes), weight) for nodes, weight in heaviest]
    frame = pd.DataFrame(rows, columns=["path", "nodes", "weight"])
    return frame.astype({"path": str, "weight": float})
