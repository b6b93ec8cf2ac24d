"""Compares outputs under a cut with the intact ones, as sums that add up across batches."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor

from gnnscope.model import Readout
from gnnscope.model.readout import MULTICLASS, REGRESSION
from gnnscope.model.runner import is_broken
from gnnscope.paths.engines.blocks import block_values

# The columns of a tally. The flips of each class follow them.
CHANGED, PROBABILITY_DROP, OUTPUT_CHANGE, SCORE, BROKEN, FLIPS = range(6)

_Z = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True)
class Scorer:
    readout: Readout
    tolerance: tuple[float, ...] | None  # the change in each column that counts as a change
    has_signed_labels: bool = False  # whether -1 is the negative class, and not a missing label

    @property
    def width(self) -> int:
        return FLIPS + (0 if self.readout.mode == REGRESSION else self.readout.num_classes)

    def changes(self, intact: Tensor, cut: Tensor, predicted: Tensor | None = None) -> Tensor:
        """Which predictions differ, as `[..., rows, 1]`, or with a column for each output.

        `predicted` spares reading `intact` again.
        """
        readout = self.readout
        if self.tolerance is not None:
            gaps = (readout.probabilities(cut) - readout.probabilities(intact)).abs()
            return gaps > gaps.new_tensor(self.tolerance)
        predicted = readout.predictions(intact) if predicted is None else predicted
        differs = readout.predictions(cut) != predicted
        return differs[..., None] if readout.is_single_label else differs

    def tally(self, intact: Tensor, cut: Tensor, labels: Tensor | None) -> Tensor:
        """`[cuts, width]` from outputs of the shape `[cuts, rows, columns]`."""
        step = max(1, block_values(cut.device) // cut[:, 0].numel())
        blocks = (slice(start, start + step) for start in range(0, len(intact), step))
        tallies = (
            self._tally(intact[rows], cut[:, rows], None if labels is None else labels[rows])
            for rows in blocks
        )
        return reduce(torch.add, tallies)

    def _tally(self, intact: Tensor, cut: Tensor, labels: Tensor | None) -> Tensor:
        readout = self.readout
        before, gaps = readout.probabilities(intact), readout.probabilities(cut)
        gaps = gaps - before
        predicted = readout.predictions(intact)
        changes = self.changes(intact, cut, predicted)
        sums = torch.zeros(len(cut), self.width, dtype=torch.float64, device=cut.device)
        sums[:, CHANGED] = changes.any(-1).sum(-1)
        sums[:, OUTPUT_CHANGE] = gaps.abs().sum(-1).sum(-1, dtype=torch.float64) / gaps.shape[-1]
        sums[:, BROKEN] = is_broken(cut).sum(-1)
        if readout.is_single_label:
            own = gaps.gather(-1, predicted.expand(len(cut), -1)[..., None])
            sums[:, PROBABILITY_DROP] = -own.sum((1, 2), dtype=torch.float64)
            sums[:, FLIPS:].index_add_(1, predicted, changes[..., 0].double())
        elif readout.mode != REGRESSION:
            own = torch.where(predicted, gaps, -gaps)
            sums[:, PROBABILITY_DROP] = -own.sum((1, 2), dtype=torch.float64) / gaps.shape[-1]
            sums[:, FLIPS:] = changes.sum(1)
        if labels is not None:
            sums[:, SCORE] = self.scores(cut, labels).nansum(-1, dtype=torch.float64)
        return sums

    def scores(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """Whether each row is right, or a regression's absolute error. NaN if unlabelled."""
        readout, predicted = self.readout, self.readout.predictions(outputs)
        if readout.mode == REGRESSION:
            return (predicted.double() - labels).abs().nanmean(-1)
        if readout.is_single_label:
            right = predicted == labels[:, 0]
            return torch.where(labels[:, 0].isnan(), torch.nan, right.double())
        return torch.where(labels.isnan(), torch.nan, (predicted == labels).double()).nanmean(-1)

    def read_labels(self, labels: Tensor | None) -> Tensor | None:
        """The labels as `[rows, columns]`, with NaN for none. None if they are of another task."""
        if labels is None:
            return None
        readout, labels = self.readout, labels.reshape(len(labels), -1).double()
        if self.has_signed_labels:
            labels = labels.clamp(min=0)
        if not readout.is_single_label:
            return labels if labels.shape[1] == readout.num_classes else None
        if labels.shape[1] == readout.num_classes:
            labels = torch.where(labels.sum(1) == 1, labels.argmax(1), -1)[:, None].double()
        if labels.shape[1] != 1 or bool((labels.frac() > 0).any()):
            return None
        # Hard labels do not tell how many classes there are.
        is_open = readout.mode == MULTICLASS and readout.return_type == "labels"
        is_class = (labels >= 0) & ((labels < readout.num_classes) | is_open)
        return labels.masked_fill(~is_class, torch.nan)


def wilson_interval(successes: np.ndarray, trials: int) -> Sequence[np.ndarray]:
    share, spread = successes / trials, _Z**2 / trials
    centre = (share + spread / 2) / (1 + spread)
    half = np.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return np.clip(centre - half, 0, share), np.clip(centre + half, share, 1)
