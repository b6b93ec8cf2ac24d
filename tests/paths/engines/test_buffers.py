import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gnnscope.paths.engines import buffers

ROWS = buffers._MAPPED_AFRESH // 4


@pytest.mark.parametrize("rows", [ROWS, 3 * ROWS])
def test_a_buffer_is_used_again_only_once_its_last_view_is_gone(rows):
    with buffers.reusing_buffers():
        first = buffers.allocate([rows], torch.ones(1))
        address, view = first.data_ptr(), first[5:7]
        del first
        second = buffers.allocate([rows], view)
        assert second.data_ptr() != address
        del view
        assert buffers.allocate([rows], second).data_ptr() == address


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 5000)), max_size=8))
def test_live_values_never_share_memory(steps):
    live = {}
    with buffers.reusing_buffers():
        for number, (slot, extra) in enumerate(steps):
            live[slot] = number, buffers.allocate([ROWS + 3000 * extra], torch.ones(1))
            live[slot][1][::1000] = number
    assert all((value[::1000] == number).all() for number, value in live.values())
