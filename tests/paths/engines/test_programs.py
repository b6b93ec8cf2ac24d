"""Random hand-written models equal their trees of messages, or are refused."""

from collections import Counter

import pytest

from gnnscope.paths.engines import blocks
from tests.paths.engines.programs import check

pytestmark = pytest.mark.filterwarnings("ignore:.*[Ss]parse")


def test_random_models_are_exact_and_nearly_all_traced():
    outcomes = Counter(check(seed).partition(":")[0] for seed in range(120))
    assert outcomes["hidden edges"] > 10
    assert outcomes["traced"] > 10 * outcomes["refused"]


@pytest.mark.parametrize("seed", [488, 623, 805])
def test_one_nodes_row_is_no_statistic_wherever_a_shuffle_puts_it(seed):
    assert check(seed) == "hidden edges"


def test_hand_written_hops_may_run_in_blocks(monkeypatch):
    monkeypatch.setitem(blocks.BLOCK_VALUES, "cpu", 40)
    assert Counter(map(check, range(200, 240)))["traced"] > 25


def test_the_unrolled_engine_refuses_what_it_would_get_wrong():
    outcomes = Counter(check(seed, "unrolled").partition(":")[0] for seed in range(120, 170))
    assert min(outcomes["unrolled"], outcomes["refused"]) > 10
