"""Runs one experiment of the path-exclusion paper, and prints ours beside the published figures.

Figures are percentages, as mean ± standard deviation over the seeds. Trained models are cached, so
an interrupted run goes on from the last one.
"""

import argparse
import json
from pathlib import Path

from benchmarks.paper_paths import pictures
from benchmarks.paper_paths.attention import figure7a
from benchmarks.paper_paths.cost import figure7b
from benchmarks.paper_paths.during_training import figure5
from benchmarks.paper_paths.frontiers import figure4
from benchmarks.paper_paths.greedy import greedy
from benchmarks.paper_paths.recipes import recipes
from benchmarks.paper_paths.retraining import table2
from benchmarks.paper_paths.single_cuts import gat, skipless, table1
from benchmarks.paper_paths.study import DATASETS, Study

NODE_TASKS = ["dblp", "imdb"]
JOBS = {
    recipes: NODE_TASKS,
    table1: list(DATASETS),
    skipless: ["dblp"],
    figure4: NODE_TASKS,
    figure5: ["dblp"],
    figure7a: NODE_TASKS,
    figure7b: NODE_TASKS,
    table2: NODE_TASKS,
    gat: NODE_TASKS,
    greedy: list(DATASETS),
}
AXES = {figure4: ("least sparsity allowed", "lowest fidelity"), figure5: ("epoch", "share")}


def main(argv=None):
    options, panels = _parser().parse_args(argv), {}
    for name in options.datasets:
        load, target = DATASETS[name]
        data = load(options.data_root)
        panels[name] = options.job(
            Study(name, data, target, options.seeds, options.cache, options.recipe)
        )
    if options.picture:
        pictures.draw(panels, options.picture, *AXES[options.job])


def _parser():
    parser = argparse.ArgumentParser("python -m benchmarks.paper_paths", description=__doc__)
    commands = parser.add_subparsers(required=True)
    for job, names in JOBS.items():
        command = commands.add_parser(job.__name__, help=job.__doc__)
        command.set_defaults(job=job, picture=None)
        command.add_argument("--datasets", nargs="+", choices=names, default=names)
        command.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
        command.add_argument("--recipe", type=json.loads, default={}, help='as {"epochs": 50}')
        command.add_argument("--data-root", default=".cache/data", help="where PyG keeps datasets")
        command.add_argument("--cache", type=Path, default=Path(".cache/benchmarks"))
        if job in AXES:
            command.add_argument("--picture", type=Path, help="an image file to write")
    return parser


if __name__ == "__main__":
    main()
