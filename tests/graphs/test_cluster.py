"""With the model on a cluster's workers, results equal those of one process."""

import os
import signal

import pandas as pd

import gnnscope as gs
from gnnscope.demo import datasets, training


def test_model_queries_are_spread_and_survive_a_killed_worker(client):
    graphs, calls = datasets.colored_cycles(), []
    model = training.train_graph_classifier(training.new_nnconv(graphs), graphs, epochs=5)

    def forward(model, batch):
        calls.append(batch.num_graphs)
        return model(batch.x, batch.edge_index, batch.edge_attr, batch.batch)

    spread = gs.GraphExplainer(model, graphs, forward=forward, batch_size=16, client=client)
    alone = gs.GraphExplainer(model, graphs, batch_size=16)
    calls.clear()
    os.kill(next(iter(client.run(os.getpid).values())), signal.SIGKILL)
    for call in (lambda ex: ex.prototypes(0, n=40, method="graphex"), lambda ex: ex.shortcuts()):
        pd.testing.assert_frame_equal(call(spread).to_frame(), call(alone).to_frame(), atol=1e-6)
    assert not calls
