"""What a model's output columns mean, in the words of PyG's `ModelConfig`."""

from dataclasses import dataclass
from typing import Any, NoReturn

import torch
import torch.nn.functional as F
from torch import Tensor

from gnnscope.errors import InputError, ModelError, near_matches

BINARY = "binary_classification"
MULTICLASS = "multiclass_classification"
MULTILABEL = "multilabel_classification"
REGRESSION = "regression"
_RETURN_TYPES = {
    BINARY: ("raw", "probs", "labels"),
    MULTICLASS: ("raw", "probs", "log_probs", "labels"),
    MULTILABEL: ("raw", "probs", "labels"),
    REGRESSION: ("raw",),
}


@dataclass(frozen=True)
class Readout:
    """Turns scores of shape `[..., rows, columns]` into probabilities and predictions."""

    mode: str
    return_type: str
    num_classes: int  # labels of a multi-label model; columns of a regression

    @classmethod
    def infer(
        cls, scores: Tensor, mode: Any = None, return_type: Any = None, y: Tensor | None = None
    ) -> "Readout":
        """Fill in what the user left out, where `scores` and the labels `y` leave no doubt."""
        mode, return_type = check_keywords(mode, return_type)
        if return_type is None and mode != REGRESSION and _are_ids(scores):
            refuse_ids()
        mode = mode or _infer_mode(scores, return_type, y)
        return_type = return_type or _infer_return_type(scores, mode)
        check_keywords(mode, return_type)
        _check_scores(scores, mode, return_type)
        if mode == MULTICLASS and return_type == "labels":
            return cls(mode, return_type, max(2, int(scores.max()) + 1))
        return cls(mode, return_type, 2 if mode == BINARY else scores.shape[1])

    @property
    def is_single_label(self) -> bool:
        return self.mode in (BINARY, MULTICLASS)

    def probabilities(self, scores: Tensor) -> Tensor:
        """`[..., rows, num_classes]`, in at least single precision. A regression's own values."""
        values = scores.to(torch.promote_types(scores.dtype, torch.float32))
        if self.mode == MULTICLASS:
            if self.return_type == "labels":
                classes = torch.arange(self.num_classes, device=scores.device)
                return (scores == classes).to(values.dtype)
            return values if self.return_type == "probs" else F.softmax(values, dim=-1)
        if self.mode != REGRESSION and self.return_type == "raw":
            values = values.sigmoid()
        return torch.cat([1 - values, values], dim=-1) if self.mode == BINARY else values

    def predictions(self, scores: Tensor) -> Tensor:
        """A class for each row; a flag for each label if multi-label; a regression's values."""
        if self.mode == REGRESSION:
            return scores
        if self.mode == MULTICLASS:
            return scores[..., 0].long() if self.return_type == "labels" else scores.argmax(-1)
        positive = scores > (0 if self.return_type == "raw" else 0.5)
        return positive[..., 0].long() if self.mode == BINARY else positive


def check_keywords(mode: Any, return_type: Any) -> tuple[str | None, str | None]:
    """The two keywords as text, from text or from PyG's enums."""
    mode, return_type = getattr(mode, "value", mode), getattr(return_type, "value", return_type)
    if mode is not None and mode not in _RETURN_TYPES:
        raise InputError(f"Unknown mode {mode!r}. {near_matches(mode, _RETURN_TYPES)}")
    allowed = _RETURN_TYPES[mode or MULTICLASS]
    if return_type is not None and return_type not in allowed:
        where = f" with mode={mode!r}" if mode else ""
        raise InputError(f"return_type{where} must be one of {allowed}, not {return_type!r}.")
    return mode, return_type


def refuse_ids() -> NoReturn:
    raise ModelError(
        "The model's output looks like a list of ids, such as the indices of a top-k, and ids are "
        "no scores. Return the scores that it ranks. If these whole numbers are scores, such as "
        "votes, pass return_type='raw'."
    )


def _infer_mode(scores: Tensor, return_type: str | None, y: Tensor | None) -> str:
    if scores.shape[1] == 1:
        if return_type == "probs":
            return BINARY
        if return_type == "labels" or not scores.is_floating_point():
            return MULTICLASS
        raise ModelError(
            "The model gives one column, which could be a binary logit or a regression. Pass "
            f"mode={BINARY!r} or mode={REGRESSION!r} (or return_type='labels' for class numbers)."
        )
    if return_type == "log_probs" or _sums_to_one(scores) or _are_log_probs(scores):
        return MULTICLASS
    if return_type == "labels" or (not scores.is_floating_point() and _in_unit_range(scores)):
        return MULTILABEL
    if y is not None and y.shape[1:] == scores.shape[1:] and not _sums_to_one(y):
        doubt = "the labels `y` hold several values for each row"
    elif return_type == "probs" or (return_type is None and _looks_like_sigmoid(scores)):
        doubt = "its outputs lie between 0 and 1, but a row does not sum to 1"
    else:
        return MULTICLASS
    raise ModelError(
        f"The model's task is in doubt: {doubt}. "
        f"Pass mode={MULTILABEL!r}, {REGRESSION!r} or {MULTICLASS!r}."
    )


def _infer_return_type(scores: Tensor, mode: str) -> str:
    if mode == REGRESSION:
        return "raw"
    if mode == MULTICLASS:
        if scores.shape[1] == 1:
            return "labels"
        if _sums_to_one(scores):
            return "probs"
        return "log_probs" if _are_log_probs(scores) else "raw"
    if not _in_unit_range(scores):
        return "raw"
    if not scores.is_floating_point():
        return "labels"
    if _looks_like_sigmoid(scores):
        return "probs"
    raise ModelError(
        "The model's outputs lie in a narrow band between 0 and 1, and could be logits or "
        "probabilities. Pass return_type='raw' or return_type='probs'."
    )


def _check_scores(scores: Tensor, mode: str, return_type: str) -> None:
    columns = scores.shape[1]
    one_column = mode == BINARY or (mode == MULTICLASS and return_type == "labels")
    if one_column and columns != 1:
        problem = f"one column, but the model gives {columns}"
    elif mode == MULTICLASS and return_type == "labels":
        if bool(((scores >= 0) & (scores == scores.long())).all()):
            return
        problem = "class numbers from 0, but the model gives other values"
    elif mode == MULTICLASS and columns == 1:
        problem = "a column for each class, but the model gives one"
    elif return_type in ("probs", "labels") and not _in_unit_range(scores):
        problem = "values between 0 and 1, but the model gives others"
    else:
        return
    raise ModelError(f"mode={mode!r} with return_type={return_type!r} needs {problem}.")


def _are_ids(scores: Tensor) -> bool:
    if scores.shape[1] == 1 or _in_unit_range(scores):
        return False
    if not scores.is_floating_point():
        return True
    is_whole = scores.shape[1] > 2 and bool(((scores >= 0) & (scores == scores.round())).all())
    if not is_whole or len(scores.unique()) <= scores.shape[1]:
        return False
    return bool(scores.sort(dim=1).values.diff(dim=1).all())  # none twice in a row


def _in_unit_range(scores: Tensor) -> bool:
    return bool(((scores >= 0) & (scores <= 1)).all())


def _looks_like_sigmoid(scores: Tensor) -> bool:
    return _in_unit_range(scores) and float(scores.min()) < 0.5 < float(scores.max())


def _are_log_probs(scores: Tensor) -> bool:
    return float(scores.max()) <= 0 and _sums_to_one(scores.double().exp())


def _sums_to_one(scores: Tensor) -> bool:
    # The slack covers a softmax taken in bfloat16.
    return _in_unit_range(scores) and bool(((scores.double().sum(1) - 1).abs() < 0.02).all())
