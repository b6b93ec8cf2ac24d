"""Past each limit, the refusal comes before the model is asked anything."""

from itertools import repeat

import pytest
import torch
from torch_geometric.data import Data

import gnnscope as gs
from tests.graphs.helpers import Spy, count_model, explainer, make


def without_memory(nodes):
    return Data(x=torch.ones(1, 3).expand(nodes, 3), edge_index=torch.tensor([[0], [1]]))


@pytest.mark.parametrize(
    ("graphs", "message"),
    [
        (lambda: [without_memory(2)] * 1_000_001, "limit of 1,000,000 graphs"),
        (lambda: [without_memory(2), without_memory(10**10)], "Graph 1 has 10,000,000,001 nodes"),
        (lambda: repeat(without_memory(99_999)), "first 501 graphs are past the limit of 50,000,"),
    ],
)
def test_too_much_input(graphs, message):
    spy = Spy(count_model)
    with pytest.raises(gs.InputError, match=message):
        explainer(spy, graphs())
    assert spy.batches == []


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda ex: ex.prototypes(0, n=100_001), "at most 100,000"),
        (lambda ex: ex.boundary(0, 1, n=5001), "at most 5,000"),
        (lambda ex: ex.motifs(0, max_queries=5_000_001), "at most 5,000,000"),
        (lambda ex: ex.prototypes(0, n=100_000), "Ask for at most 6,671"),
    ],
)
def test_too_much_asked(call, message):
    spy = Spy(count_model)
    ex = explainer(spy, [make([k] * 1000, [(i, i + 1, 0) for i in range(999)]) for k in (0, 1)])
    spy.batches.clear()
    with pytest.raises(gs.InputError, match=message):
        call(ex)
    assert spy.batches == []
