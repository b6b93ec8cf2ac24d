import pytest

from gnnscope.demo import datasets
from gnnscope.demo.training import new_gcn, train_graph_classifier


@pytest.fixture(scope="session")
def mutag(data_root):
    return datasets.mutag(data_root)


@pytest.fixture(scope="session")
def mutag_models(mutag):
    """The paper's GCN, from two seeds, each as a function of a batch."""
    models = [train_graph_classifier(new_gcn(mutag, seed), mutag, seed=seed) for seed in (0, 1)]
    return [lambda batch, m=model: m(batch.x, batch.edge_index, batch.batch) for model in models]
