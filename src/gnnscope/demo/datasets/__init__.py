"""Generated datasets whose truth is known, and loaders of the real sets."""

from gnnscope.demo.datasets.graphs import (
    CYCLE_COLORS,
    MUTAG_ATOMS,
    MUTAG_BONDS,
    MUTAG_CLASSES,
    WHEEL_TREE_CLASSES,
    colored_cycles,
    mutag,
    wheel_tree,
)
from gnnscope.demo.datasets.hetero import (
    ACADEMIC_CLASSES,
    DBLP_CLASSES,
    IMDB_CLASSES,
    PLANTED_PATH,
    academic,
    dblp,
    imdb,
)

__all__ = [
    "ACADEMIC_CLASSES",
    "CYCLE_COLORS",
    "DBLP_CLASSES",
    "IMDB_CLASSES",
    "MUTAG_ATOMS",
    "MUTAG_BONDS",
    "MUTAG_CLASSES",
    "PLANTED_PATH",
    "RAW_FILES",
    "WHEEL_TREE_CLASSES",
    "academic",
    "colored_cycles",
    "dblp",
    "imdb",
    "mutag",
    "wheel_tree",
]

_MAGNN_FILES = "adjM.npz features_0.npz features_1.npz labels.npy train_val_test_idx.npz"
RAW_FILES = {
    "mutag": [
        f"MUTAG_{part}.txt"
        for part in ("A", "graph_indicator", "graph_labels", "node_labels", "edge_labels")
    ],
    "dblp": [*_MAGNN_FILES.split(), "features_2.npy", "node_types.npy"],
    "imdb": [*_MAGNN_FILES.split(), "features_2.npz"],
}
