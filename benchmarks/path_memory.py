"""The peak memory of a process that searches all 255 sets of DBLP's full-length paths."""

import gnnscope as gs
from benchmarks.timing import parser, peak_gib
from gnnscope.demo import datasets
from gnnscope.demo.hetero_models import HGT

if __name__ == "__main__":
    data = datasets.dblp(parser(__doc__).parse_args().data_root)
    model = HGT(data.metadata(), data.num_node_features, 4, "author")
    loaded = peak_gib()
    explainer = gs.PathExplainer(model, data, "author")
    sets = explainer.search(4, paths=[path for path in explainer.paths() if len(path) == 4])
    print(f"{sets.evaluations} sets: peak {peak_gib():.2f} GiB, {loaded:.2f} GiB before explaining")
