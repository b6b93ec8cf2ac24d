import pytest
import torch
from torch_geometric.explain.config import ModelMode

import gnnscope as gs
from gnnscope.model import Readout

LOGITS = torch.tensor([[2.0, -1, 0], [-3, 1, 0.5], [0, 0, 4]])
BINARY, MULTILABEL = {"mode": "binary_classification"}, {"mode": "multilabel_classification"}
ONE = LOGITS[:, :1].sigmoid()


@pytest.mark.parametrize(
    ("scores", "keywords", "return_type", "probabilities"),
    [
        (LOGITS, {}, "raw", LOGITS.softmax(1)),
        (LOGITS.softmax(1), {}, "probs", LOGITS.softmax(1)),
        (LOGITS.log_softmax(1), {}, "log_probs", LOGITS.softmax(1)),
        (torch.eye(3).log(), {}, "log_probs", torch.eye(3)),
        (torch.arange(3)[:, None], {}, "labels", torch.eye(3)),
        (LOGITS[:, :1], BINARY, "raw", torch.cat([1 - ONE, ONE], 1)),
        (ONE, {"mode": ModelMode.binary_classification}, "probs", torch.cat([1 - ONE, ONE], 1)),
        (LOGITS, MULTILABEL, "raw", LOGITS.sigmoid()),
        (LOGITS.sigmoid(), MULTILABEL, "probs", LOGITS.sigmoid()),
        (LOGITS, {"mode": "regression"}, "raw", LOGITS),
    ],
)
def test_outputs_are_read_as_what_they_are(scores, keywords, return_type, probabilities):
    readout = Readout.infer(scores, **keywords)
    assert readout.return_type == return_type
    torch.testing.assert_close(readout.probabilities(scores), probabilities)
    if readout.is_single_label:
        assert torch.equal(readout.predictions(scores), probabilities.argmax(1))


@pytest.mark.parametrize(
    ("scores", "keywords", "message"),
    [
        (LOGITS[:, :1], {}, "binary logit or a regression"),
        (ONE, {}, "binary logit or a regression"),
        (LOGITS.sigmoid(), {}, "does not sum to 1"),
        (LOGITS, {"y": torch.ones(3, 3)}, "several values"),
        (ONE / 10, BINARY, "return_type="),
        (LOGITS, BINARY, "one column"),
        (LOGITS, {"mode": "multiclass_classification", "return_type": "probs"}, "between 0 and 1"),
        (LOGITS, {"mode": "regresion"}, "Did you mean 'regression'"),
    ],
)
def test_doubt_asks_for_the_keyword(scores, keywords, message):
    with pytest.raises(gs.GnnscopeError, match=message):
        Readout.infer(scores, **keywords)
