"""Seeded training of the reference models."""

from gnnscope.demo.training.graphs import new_gcn, new_nnconv, train_graph_classifier
from gnnscope.demo.training.loop import seeded
from gnnscope.demo.training.nodes import REAL_RECIPE, new_node_classifier, train_node_classifier

__all__ = [
    "REAL_RECIPE",
    "new_gcn",
    "new_nnconv",
    "new_node_classifier",
    "seeded",
    "train_graph_classifier",
    "train_node_classifier",
]
