"""Goes past each of `PathExplainer`'s limits, in a process capped at 6 GiB and a minute (Linux).

Each case must end in a refusal. Its time includes making the explainer.
"""

import resource

import torch

import gnnscope as gs
from benchmarks.path_search import random_graph
from benchmarks.timing import in_own_process, peak_gib, seconds
from gnnscope.demo.hetero_models import HGT

ADDRESS_SPACE, CPU_SECONDS = 6 << 30, 60
SMALL, WIDE, LARGE = (2, 4, 200, 5), (3, 60, 200, 5), (2, 4, 500_000, 5)
# By name: the graph's types, relations, nodes and degree; the model's width; keywords; the call.
CASES = {
    "paths": (WIDE, 8, {}, lambda ex: ex.rank()),
    "budget": (SMALL, 8, {}, lambda ex: ex.search(budget=10**9)),
    "sets of edge types": (WIDE, 8, {}, lambda ex: ex.edge_removal(10**9)),
    "depth": (SMALL, 8, {"depth": 10**6}, None),
    "pairs": (LARGE, 8, {}, lambda ex: ex.rank(sparsity="pairs")),
    "memory, traced": (LARGE, 512, {}, None),
    "memory, unrolled": (LARGE, 64, {"engine": "unrolled"}, None),
}


def refusal(name):
    sizes, width, keywords, call = CASES[name]
    data = random_graph(*sizes, seed=0)
    torch.manual_seed(0)
    model = HGT(data.metadata(), data.num_node_features, 4, "t0", hidden=width)
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    errors = []

    def attempt():
        try:
            explainer = gs.PathExplainer(model, data, "t0", progress=False, **keywords)
            call and call(explainer)
        except gs.GnnscopeError as error:
            errors.append(error)

    took = seconds(attempt)
    assert errors, f"{name} was not refused"
    print(f"{name}: {took:.1f} s, peak {peak_gib():.1f} GiB\n    {errors[0]}", flush=True)


if __name__ == "__main__":
    for name in CASES:
        in_own_process(refusal, name)
