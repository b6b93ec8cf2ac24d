"""Ctrl-C anywhere in a call leaves the model, the data and the explainer usable."""

import random
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import pytest
import torch

import gnnscope as gs
from gnnscope.model import ModelRunner, randomness
from tests.paths import zoo
from tests.paths.engines.test_fallback import snapshot

# Python drops an interrupt that lands in a generator's clean-up.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
SOURCE = str(Path(gs.__file__).parent)
CALLS = {
    "exclude": lambda ex: ex.exclude(["APT", "APA"]).tolist(),
    "rank": lambda ex: ex.rank(),
    "search": lambda ex: ex.search(3, budget=8),
    "local": lambda ex: ex.local(3),
    "edge_removal": lambda ex: ex.edge_removal(2),
    "node_averaging": lambda ex: ex.node_averaging(),
    "attention": lambda ex: ex.attention(),
}


def run(call, interrupt_at=None, within=SOURCE):
    """Returns how often Python could have raised an interrupt: around each call in this code."""
    entered = 0

    def count(frame, event, argument):
        nonlocal entered
        if event in ("call", "c_return") and frame.f_code.co_filename.startswith(within):
            entered += 1
            if entered == interrupt_at:
                raise KeyboardInterrupt

    sys.setprofile(count)
    try:
        call()
    finally:
        sys.setprofile(None)
    return entered


@pytest.mark.parametrize("name", ["set-up", *CALLS])
def test_an_interrupted_call_changes_nothing(name):
    data = zoo.hetero_graph()
    model = zoo.strong(zoo.Stack(data, "author", "hgt", glue="in-place")).train()
    before, outputs, random_state = snapshot(model), model(data), torch.get_rng_state()

    def explainer():
        return gs.PathExplainer(model, data, "author")

    call = CALLS.get(name, lambda _: explainer().rank([]))
    expected = call(explainer())
    for point in random.Random(0).sample(range(1, run(partial(call, explainer()))), 6):
        ex = explainer()
        with suppress(KeyboardInterrupt):
            run(partial(call, ex), point)
        assert snapshot(model) == before
        assert torch.is_grad_enabled()
        assert not torch.overrides._get_current_function_mode_stack()
        assert torch.equal(model(data), outputs)
        assert call(ex) == expected
    assert torch.equal(torch.get_rng_state(), random_state)


def test_an_interrupt_while_the_model_is_put_back():
    def forward(model, data):
        return model(data.x.add_(torch.rand(1) * 0 + 1))

    data, model = zoo.plain_graph(), torch.nn.Sequential(torch.nn.BatchNorm1d(zoo.W))
    before, x, random_state = snapshot(model), data.x.clone(), torch.get_rng_state()

    def call():
        ModelRunner(model, forward)(data)

    for point in range(1, run(call, within=randomness.__file__) + 1):
        with suppress(KeyboardInterrupt):
            run(call, point, randomness.__file__)
        assert snapshot(model) == before
        assert torch.equal(data.x, x)
        assert torch.equal(torch.get_rng_state(), random_state)
