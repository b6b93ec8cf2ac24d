"""`rank` and `search` against the paper's Algorithm 1, run once for each path or set.

Our side counts everything: `PathExplainer(...)`, the cuts and the metrics. All the
target nodes are explained. The models have 4 layers, width 64 and 2 heads.
"""

from itertools import combinations

import torch

import gnnscope as gs
from benchmarks.algorithm1 import algorithm1
from benchmarks.timing import parser, seconds
from gnnscope.demo import datasets
from gnnscope.demo.hetero_models import HGT, ResidualSAGE

CASES = {
    "dblp-hgt": (datasets.dblp, "author", HGT),
    "dblp-sage": (datasets.dblp, "author", ResidualSAGE),
    "imdb-hgt": (datasets.imdb, "movie", HGT),
}


def compare(name, root, device, jobs):
    load, target, kind = CASES[name]
    data = load(root).to(device)
    torch.manual_seed(0)
    classes = int(data[target].y.max()) + 1
    model = kind(data.metadata(), data.num_node_features, classes, target).to(device).eval()

    def explainer():
        return gs.PathExplainer(model, data, target=target, progress=False)

    paths = [path.edge_types for path in explainer().paths() if len(path) == 4]
    with torch.no_grad():
        forward = seconds(lambda: model(data.x_dict, data.edge_index_dict), 5)
    calls = {
        "rank": (1, lambda: explainer().rank(paths)),
        "search": (4, lambda: explainer().search(4, paths=paths)),
    }
    for job in jobs:
        largest, call = calls[job]
        sets = [chosen for n in range(1, largest + 1) for chosen in combinations(paths, n)]
        assert len(call().to_frame()) == len(sets)
        ours = seconds(call, 7)
        repeats = 3 if len(sets) < 20 else 1
        theirs = seconds(lambda sets=sets: [algorithm1(model, data, s) for s in sets], repeats)
        print(
            f"{name:10} {job:7} {len(sets):4} cuts  {ours:7.3f} s  Algorithm 1 {theirs:7.2f} s  "
            f"{theirs / ours:5.0f}x  {ours / forward:5.2f} forward passes",
            flush=True,
        )


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    arguments.add_argument("--jobs", nargs="+", default=["rank", "search"])
    options = arguments.parse_args()
    for case in options.cases:
        compare(case, options.data_root, options.device, options.jobs)
