import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch_geometric.data import Batch, Data
from torch_geometric.transforms import AddSelfLoops

from tests.graphs.helpers import codec_of, random_graphs, same_data, small_graphs


@given(
    st.booleans().flatmap(lambda d: st.lists(small_graphs(d, loops=True), min_size=1, max_size=5))
)
def test_graphs_come_back_as_they_went_in(data):
    codec = codec_of(data)
    assert all(map(same_data, codec.data_list(codec.real), data))
    batch = codec.batch(codec.real)
    assert same_data(batch, Batch.from_data_list(data))
    assert all(map(same_data, batch.to_data_list(), data))


def test_a_batch_without_features_splits_again():
    data = [Data(edge_index=g.edge_index, num_nodes=g.num_nodes) for g in random_graphs(4)]
    codec = codec_of(data)
    assert all(map(same_data, codec.batch(codec.real).to_data_list(), data))


KINDS = torch.tensor([2, 0, 2, 5, 0, 5] * 10)
NOISE = torch.linspace(0, 1, 60)[:, None] ** 2


@pytest.mark.parametrize(
    ("x", "real_valued"),
    [
        (F.one_hot(KINDS, 7).float(), False),
        (F.one_hot(KINDS, 7).bool(), False),
        (F.one_hot(KINDS, 7).bfloat16(), False),
        (KINDS, False),
        (KINDS[:, None].double(), False),
        (torch.stack([KINDS, KINDS * 0 + 9, 7 - KINDS], dim=1), False),
        (torch.cat([torch.ones(60, 1), F.one_hot(KINDS, 6)], dim=1), False),
        (torch.cat([NOISE, (NOISE * 9).round(), F.one_hot(KINDS, 6)], dim=1), True),
        (torch.cat([KINDS[:, None], NOISE], dim=1), True),
    ],
)
def test_types_are_found_however_they_are_stored(x, real_valued):
    codec = codec_of([Data(x=part) for part in x.split(6)])
    assert codec.node_types.codes == [0, 2, 5]
    assert np.array(codec.node_types.codes)[codec.real.node_types].tolist() == KINDS.tolist()
    assert codec.real_valued == ["x"] * real_valued


@pytest.mark.parametrize("x", [torch.ones(60, 1), torch.full((60, 10), 0.1), NOISE])
def test_constant_or_real_features_make_one_type(x):
    assert codec_of([Data(x=part) for part in x.split(6)]).real.stock.node_type_count == 1


def test_direction_is_found_from_the_edges():
    assert not codec_of(random_graphs(5)).real.stock.directed
    assert codec_of(random_graphs(5, directed=True)).real.stock.directed


def test_loops_on_every_node_are_no_part_of_the_shape():
    bare = [Data(x=g.x, edge_index=g.edge_index) for g in random_graphs(5)]
    looped = [AddSelfLoops()(graph).coalesce() for graph in bare]
    codec = codec_of(looped)
    assert np.array_equal(codec.real.ends, codec_of(bare).real.ends)
    assert all(map(same_data, codec.data_list(codec.real), looped))


def test_edges_sorted_by_target_stay_so():
    data = [graph.sort(sort_by_row=False) for graph in random_graphs(5)]
    codec = codec_of(data)
    assert all(map(same_data, codec.data_list(codec.real), data))
