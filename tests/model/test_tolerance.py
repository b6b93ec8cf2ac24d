import pytest
import torch

from gnnscope.model.tolerance import close


@pytest.mark.parametrize("mask", [-1e3, -1e4, -1e9, -torch.inf])
@pytest.mark.parametrize("masked", [1, 3])
def test_masked_logits_hide_no_difference(mask, masked):
    logits = torch.randn(50, 4)
    wrong = logits + 0.05 * (torch.arange(50) == 7)[:, None]
    is_masked = torch.arange(4) < masked
    assert not close(logits.masked_fill(is_masked, mask), wrong.masked_fill(is_masked, mask))
    assert close(logits.masked_fill(is_masked, mask), (logits + 1e-6).masked_fill(is_masked, mask))


def test_an_added_mask_hides_no_difference():
    logits, mask = torch.randn(50, 4), torch.tensor([-1e4, 0, 0, 0])
    assert not close(logits + mask, logits + 0.05 + mask)


@pytest.mark.parametrize("scale", [1e-6, 1, 1e6])
def test_the_order_of_a_sum_is_no_difference(scale):
    terms = torch.randn(500, 200, 3) * scale
    terms[:, 0] *= 100  # a hub
    assert close(terms.cumsum(0)[-1], terms.flip(0).sum(0))
    assert not close(terms.sum(0), terms[1:].sum(0))
