"""Every call of `PathExplainer` on DBLP and on ten copies of it, against one forward pass.

The model is a 4-layer HGT. Each call gets a new explainer, whose set-up is timed apart. Memory is
the call's peak above that of the loaded data (on Linux; elsewhere, the highest so far).
"""

from functools import partial

import torch
from torch_geometric.data import Batch, HeteroData

import gnnscope as gs
from benchmarks.timing import in_own_process, parser, peak_gib, restart_peak, seconds
from gnnscope.demo import datasets
from gnnscope.demo.hetero_models import HGT

CALLS = {
    "paths()": lambda ex: ex.paths(),
    "exclude(path)": lambda ex: ex.exclude("APCPA"),
    "flipped(path)": lambda ex: ex.flipped("APC"),
    "rank()": lambda ex: ex.rank(),
    "rank(top=5)": lambda ex: ex.rank(top=5),
    'rank(sparsity="pairs")': lambda ex: ex.rank(sparsity="pairs"),
    "local(17)": lambda ex: ex.local(17),
    "edge_removal()": lambda ex: ex.edge_removal(),
    "node_averaging()": lambda ex: ex.node_averaging(),
    "attention()": lambda ex: ex.attention(),
    "search()": lambda ex: ex.search(),  # last, since the allocator keeps some of what it held
}


def side_by_side(data, copies):
    """One graph that holds so many separate copies of `data`."""
    stores = Batch.from_data_list([data] * copies).to_dict()
    return HeteroData({key: dict(store) for key, store in stores.items() if key[0] != "_"})


def sweep(root, copies, names):
    data = side_by_side(datasets.dblp(root), copies)
    torch.manual_seed(0)
    model = HGT(data.metadata(), data.num_node_features, 4, "author").eval()
    explainer = partial(gs.PathExplainer, model, data, "author", progress=False)
    loaded = restart_peak()

    def measured(call):
        restart_peak()
        return seconds(call), peak_gib() - loaded

    with torch.no_grad():
        passes = [measured(lambda: model(data.x_dict, data.edge_index_dict)) for _ in range(2)]
    forward, memory = min(passes)
    print(f"{data.num_edges:,} edges: forward pass {forward:.2f} s, {memory:.2f} GiB")
    explainer()
    for name in ["PathExplainer(...)", *names]:
        try:
            took, memory = measured(
                partial(CALLS[name], explainer()) if name in CALLS else explainer
            )
            print(f"  {name:24} {took:6.2f} s {took / forward:6.2f} passes {memory:5.2f} GiB")
        except gs.InputError as refusal:
            print(f"  {name:24} refused: {refusal}")


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--copies", nargs="+", type=int, default=[1, 10])
    arguments.add_argument("--calls", nargs="+", choices=CALLS, default=list(CALLS))
    options = arguments.parse_args()
    for copies in options.copies:
        in_own_process(sweep, options.data_root, copies, options.calls)
