import json
import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from torch_geometric import EdgeIndex
from torch_geometric.data import Data, HeteroData

from gnnscope import InputError
from gnnscope.storage import same
from gnnscope.storage.values import decode, encode


def through_json(value):
    return decode(json.loads(json.dumps(encode(value), allow_nan=False)))


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.just("$")
keys = st.recursive(scalars.filter(lambda x: x == x), lambda inner: st.tuples(inner, inner))
nested = st.recursive(
    scalars,
    lambda inner: st.lists(inner) | st.lists(inner).map(tuple) | st.dictionaries(keys, inner),
    max_leaves=12,
)
DTYPES = ["bool", "uint8", "int32", "int64", "uint64", "float16", "float32", "float64"]
shapes = arrays.array_shapes(min_dims=0, min_side=0, max_side=3)


@given(nested)
def test_python_values_come_back_with_their_types(value):
    assert repr(through_json(value)) == repr(value)


@given(arrays.arrays(st.sampled_from(DTYPES), shapes))
def test_arrays_and_tensors_come_back_exactly(array):
    np.testing.assert_array_equal(through_json(array), array, strict=True)
    tensor = through_json(torch.from_numpy(array))
    np.testing.assert_array_equal(tensor.numpy(), array, strict=True)


def test_unusual_tensors():
    halves = torch.tensor([0.1, math.inf, -3e38]).bfloat16()
    torch.testing.assert_close(through_json(halves), halves, rtol=0, atol=0)
    assert through_json(torch.ones(2, requires_grad=True) * 2).tolist() == [2, 2]
    assert through_json(EdgeIndex([[0, 1], [1, 0]])).tolist() == [[0, 1], [1, 0]]
    for sparse in (torch.eye(3).to_sparse(), torch.eye(3).double().to_sparse_csr()):
        torch.testing.assert_close(through_json(sparse), sparse)
    assert repr(through_json([np.float32(0.1), np.bool_(True), np.str_("a")])) == repr(
        [np.float32(0.1), np.bool_(True), np.str_("a")]
    )


FRAME = pd.DataFrame(
    {
        "paths": [("a", "b"), ("c", "d"), ("e", "f")],
        "path": ["<script>", None, "图"],
        "objects": pd.Series(["a", "b", "c"], dtype=object),
        "mixed": [None, 10**30, "x"],
        "share": np.array([np.nan, -np.inf, 0.1], dtype="float32"),
        "flag": [True, False, True],
        "maybe": pd.array([1, None, 3], dtype="Int64"),
        "kind": pd.Categorical(["b", None, "a"], categories=["b", "a"], ordered=True),
        7: np.array([1, 2, 3], dtype="int16"),
    }
)


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.iloc[:0],
        FRAME.iloc[[2, 0]],
        FRAME[[]],
        FRAME[["flag", "flag"]],
        FRAME.set_index("path"),
        FRAME.set_index("paths"),
        FRAME.set_index(["flag", "objects"]),
        pd.DataFrame(),
    ],
)
def test_tables_come_back_exactly(frame):
    pd.testing.assert_frame_equal(through_json(frame), frame, check_exact=True)
    assert same(through_json(frame), frame)


def test_graphs_keep_every_attribute():
    graph = through_json(Data(edge_index=torch.tensor([[0], [1]]).int(), num_nodes=5, name="g"))
    assert (graph.num_nodes, graph.name, graph.edge_index.dtype) == (5, "g", torch.int32)
    typed = HeteroData(y=torch.tensor([1]))
    typed["a"].num_nodes = 2
    typed["a", "to", "a"].edge_index = torch.tensor([[0], [1]])
    loaded = through_json(typed)
    assert loaded.metadata() == typed.metadata()
    assert (loaded.y.tolist(), loaded["a"].num_nodes) == ([1], 2)


def test_an_object_that_cannot_be_stored_is_named():
    with pytest.raises(InputError, match=r"result\['mol'\].*type object"):
        encode(Data(mol=object()))


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (1, 1.0),
        (1, True),
        ((1,), [1]),
        ({1: 0}, {"1": 0}),
        (torch.zeros(2), torch.zeros(2).double()),
        (torch.zeros(2), torch.zeros(2, 1)),
        (FRAME, FRAME.iloc[::-1]),
        (object(), object()),
    ],
)
def test_same_tells_these_apart(a, b):
    assert not same(a, b)
    assert same(a, a)
