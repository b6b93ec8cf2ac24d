"""What `gnnscope demo` does: get data, train the papers' models, and explain them."""

import shutil
import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stderr
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from torch_geometric.data import Data, HeteroData

from gnnscope.demo import datasets, training
from gnnscope.demo.cache import trained
from gnnscope.demo.training import REAL_RECIPE
from gnnscope.errors import InputError
from gnnscope.overview import Report, explain

# Where `datasets` looks for each real set, below its root.
_FOLDERS = {"mutag": "TU/MUTAG", "dblp": "DBLP", "imdb": "IMDB"}


@dataclass(frozen=True)
class Demo:
    cache: Path
    data_root: Path | None = None
    seed: int = 0
    progress: bool = True

    def generated(self) -> Report:
        parts = (self.academic(), self.wheel_tree(), self.colored_cycles())
        subtitle = (
            "Three models, trained on generated data. The truth about each dataset is known, "
            "so you can check what gnnscope finds."
        )
        return Report("What three small models have learned", subtitle, parts)

    def academic(self) -> Report:
        data = datasets.academic(seed=self.seed)
        title = "An HGT that tells an author's field"
        # A model that has never seen an edge missing is upset by any cut, planted or not.
        recipe = {"epochs": 150, "drop_edges": 0.3}
        report = self._explain_nodes(title, data, "author", datasets.ACADEMIC_CLASSES, **recipe)
        truth = f"only {datasets.PLANTED_PATH} leads to an author's label."
        return _with_truth(report, truth)

    def wheel_tree(self) -> Report:
        report = self._explain_graphs(
            "A GCN that tells wheels from trees",
            datasets.wheel_tree(seed=self.seed),
            training.new_gcn,
            class_names=datasets.WHEEL_TREE_CLASSES,
        )
        return _with_truth(report, "wheels are made of triangles, and trees have no cycles.")

    def colored_cycles(self) -> Report:
        report = self._explain_graphs(
            "An NNConv model that tells red cycles from green",
            datasets.colored_cycles(seed=self.seed),
            training.new_nnconv,
            class_names=[f"{color} cycle" for color in datasets.CYCLE_COLORS],
            edge_names=datasets.CYCLE_COLORS,
        )
        return _with_truth(report, "only the colour of the edges decides the class.")

    def mutag(self) -> Report:
        return self._explain_graphs(
            "What a GCN has learned about MUTAG",
            self._load("mutag", datasets.mutag),
            training.new_gcn,
            class_names=datasets.MUTAG_CLASSES,
            atoms=datasets.MUTAG_ATOMS,
            bonds=datasets.MUTAG_BONDS,
        )

    def dblp(self) -> Report:
        title, data = "What an HGT has learned about DBLP", self._load("dblp", datasets.dblp)
        return self._explain_nodes(title, data, "author", datasets.DBLP_CLASSES, **REAL_RECIPE)

    def imdb(self) -> Report:
        title, data = "What an HGT has learned about IMDB", self._load("imdb", datasets.imdb)
        return self._explain_nodes(title, data, "movie", datasets.IMDB_CLASSES, **REAL_RECIPE)

    def _explain_graphs(
        self, title: str, graphs: list[Data], new_model: Callable[..., Any], **names: Any
    ) -> Report:
        self._announce(title)
        common: dict[str, Any] = {"seed": self.seed, "progress": self.progress}
        model = new_model(graphs, self.seed)
        trained(model, graphs, training.train_graph_classifier, self.cache, **common)
        return explain(model, graphs, title=title, **common, **names)

    def _explain_nodes(
        self, title: str, data: HeteroData, target: str, classes: Sequence[str], **recipe: Any
    ) -> Report:
        self._announce(title)
        common: dict[str, Any] = {"seed": self.seed, "progress": self.progress}
        model = training.new_node_classifier(data, target, seed=self.seed)
        trained(model, data, training.train_node_classifier, self.cache, **common, **recipe)
        index = data[target].test_mask
        return explain(model, data, target, index, title=title, class_names=classes, **common)

    def _announce(self, title: str) -> None:
        if self.progress:
            print(f"{title} ...", file=sys.stderr)

    def _load(self, name: str, load: Callable[[Path], Any]) -> Any:
        if self.data_root is None:
            try:
                return load(self.cache / "data")
            except OSError as error:
                raise InputError(
                    f"Could not download {name.upper()} ({error}). "
                    "If you have a copy, name its folder with --data-root."
                ) from error
        # PyG writes beside the raw files, and the user's copy may be read-only or shared.
        with TemporaryDirectory() as root:
            raw = Path(root, _FOLDERS[name], "raw")
            raw.mkdir(parents=True)
            for file in _raw_files(self.data_root, name):
                shutil.copyfile(file, raw / file.name)
            with redirect_stderr(StringIO()):  # PyG says "Processing..."
                return load(Path(root))


def _raw_files(root: Path, name: str) -> list[Path]:
    """The files of a real set, whether `root` is its own folder or one above."""
    own = Path(_FOLDERS[name])
    folders = [root / own / "raw", root / own.name / "raw", root / "raw", root]
    needed = datasets.RAW_FILES[name]
    for folder in folders:
        if all((folder / file).is_file() for file in needed):
            return [folder / file for file in needed]
    lacking = min(([f for f in needed if not (d / f).is_file()] for d in folders), key=len)
    raise InputError(
        f"There is no whole copy of {own.name} in {root}: expected {root / own / 'raw'} to hold "
        f"{', '.join(lacking)}. Leave out --data-root to download it."
    )


def _with_truth(report: Report, truth: str) -> Report:
    return replace(report, subtitle=f"The truth: {truth} {report.subtitle}")
