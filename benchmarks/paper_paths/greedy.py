"""Appendix E.5: a greedy search for the strongest path.

The paper describes it only as best-first with top-k memorisation. Here a step takes the open path
of lowest fidelity, and cuts each of its continuations by one hop. The paper's limit is 12 steps.
"""

import heapq

import pandas as pd

from benchmarks.paper_paths.study import DEPTH, full_paths
from benchmarks.paper_paths.tables import initials, listed, show


def greedy(study):
    """The step at which a best-first search reaches the strongest path of full length."""
    runs = pd.DataFrame(map(_search, study.explainers()))
    show(f"{study.name}: greedy search, by seed", runs.apply(listed).to_frame("ours"))


def best_first(paths, fidelity):
    """After each step, {path: fidelity} of all that has been cut. Paths are tuples of hops."""
    tried, waiting = {}, [(0.0, ())]
    while waiting:
        _, opened = heapq.heappop(waiting)
        for path in (path for path in paths if path[:-1] == opened):
            tried[path] = fidelity(path)
            if len(path) < DEPTH:
                heapq.heappush(waiting, (tried[path], path))
        yield dict(tried)


def _search(ex):
    def fidelity(path):
        return ex.rank([path]).to_frame()["fidelity"][0]

    ranking = ex.rank(full_paths(ex))
    strongest = ranking.to_frame()["path"][0]
    steps = list(best_first([path.edge_types for path in ex.paths()], fidelity))
    step = next(n for n, tried in enumerate(steps, 1) if ranking.edge_types[strongest] in tried)
    return {
        "strongest path": initials(strongest),
        "reached at step": f"{step} of {len(steps)}",
        "cuts until then": f"{len(steps[step - 1])} of {len(steps[-1])}",
    }
