"""The model's task: what its outputs mean, and which of them a `target` names."""

import math
import operator
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np
from numpy import ndarray

from gnnscope.errors import InputError, near_matches
from gnnscope.graphs.goals import ClassGoal, Goal, RangeGoal, TieGoal
from gnnscope.graphs.oracle import Answers
from gnnscope.model import Readout
from gnnscope.model.readout import MULTILABEL, REGRESSION


@dataclass(frozen=True)
class Task:
    readout: Readout
    class_names: tuple[str, ...]
    real: Answers  # the model's answers for the input graphs
    output: int | None  # the column of a regression

    @classmethod
    def of(cls, readout: Readout, real: Answers, class_names: Any, output: Any) -> "Task":
        count = readout.num_classes
        if isinstance(class_names, Mapping):
            class_names = [class_names.get(index, index) for index in range(count)]
        names = tuple(map(str, range(count) if class_names is None else class_names))
        # Hard labels do not show how many classes there are beyond the highest predicted.
        if len(names) != count and not (readout.return_type == "labels" and len(names) > count):
            raise InputError(f"class_names= has {len(names)} names, but the model has {count}.")
        if readout.mode != REGRESSION:
            if output is not None:
                raise InputError("output= picks a column of a regression. Pick a class by target=.")
            return cls(readout, names, real, None)
        if output is None and count > 1:
            raise InputError(f"The model predicts {count} values. Pick one with output=.")
        return cls(readout, names, real, find_index(output or 0, names, "output"))

    @property
    def class_counts(self) -> tuple[int, ...]:
        if self.readout.mode == REGRESSION:
            return ()
        if self.readout.mode == MULTILABEL:
            return tuple(self.real.decisions.sum(0).tolist())
        return tuple(np.bincount(self.real.decisions, minlength=len(self.class_names)).tolist())

    @property
    def targets(self) -> tuple[int | str, ...]:
        if self.output is not None:
            return ("high", "low")
        return tuple(index for index, count in enumerate(self.class_counts) if count)

    def accuracy(self, labels: Sequence[Any]) -> float | None:
        numbers = np.array([_number(label) for label in labels])
        if self.readout.is_single_label and np.isin(numbers, range(len(self.class_names))).all():
            return float((numbers == self.real.decisions).mean())
        return None

    def close_pairs(self) -> list[tuple[int, int]]:
        if not self.readout.is_single_label:
            return []
        top = np.sort(np.argsort(-self.real.values, axis=1, kind="stable")[:, :2], axis=1)
        counts = Counter(map(tuple, top.tolist()))
        pairs = combinations(np.flatnonzero(self.class_counts).tolist(), 2)
        return sorted(pairs, key=lambda pair: -counts[pair])

    def goal(self, target: Any) -> Goal:
        if self.output is not None:
            return self._range(target, self.output)
        index = find_index(target, self.class_names, "class")
        if self.class_counts[index] == 0:
            predicted = [n for n, c in zip(self.class_names, self.class_counts, strict=True) if c]
            raise InputError(
                f"The model never predicts class {self.class_names[index]!r} on these "
                f"{len(self.real.values)} graphs (it predicts {predicted or 'none'}), so there is "
                "nothing to learn it from. Check its training, or add graphs of that class."
            )
        return ClassGoal(self.class_names[index], index).within_reach(self.real)

    def tie(self, a: Any, b: Any) -> tuple[ClassGoal, ClassGoal, TieGoal]:
        if not self.readout.is_single_label:
            raise InputError(
                f"boundary() needs classes that exclude each other, not {self.readout.mode!r}. "
                "For a regression, ask prototypes() for a narrow range."
            )
        first, second = self.goal(a), self.goal(b)
        assert isinstance(first, ClassGoal) and isinstance(second, ClassGoal)
        if first.index == second.index:
            raise InputError(f"boundary() needs two different classes, not {first.name!r} twice.")
        tie = TieGoal(f"{first.name} / {second.name}", first.index, second.index)
        return first, second, tie.scaled_to(self.real)

    def categories(self, answers: Answers) -> ndarray:
        """`[graphs, decisions]`: the class; each label; a regression's low, middle or high band."""
        if self.output is None:
            return answers.decisions.reshape(len(answers.values), -1).astype(np.int64)
        low, high = (self._range(end, self.output).is_member(answers) for end in ("low", "high"))
        return (1 + high * 1 - low)[:, None]

    def _range(self, target: Any, column: int) -> RangeGoal:
        values = self.real.values[:, column]
        if isinstance(target, str) and target in ("high", "low"):
            sign = 1 if target == "high" else -1
            signed = sign * values
            edge = np.quantile(signed, 0.75)
            if edge == signed.min() < signed.max():  # most values tie at the other extreme
                edge = signed[signed > edge].min()
            low, high = sorted([sign * float(edge), sign * np.inf])
            return RangeGoal(target, column, low, high)
        ends = tuple(target) if isinstance(target, tuple | list | np.ndarray) else ()
        if len(ends) != 2 or not all(end is None or isinstance(end, Real) for end in ends):
            raise InputError(
                f"A regression's target is 'high', 'low' or (low, high), not {target!r}."
            )
        low = -np.inf if ends[0] is None else float(ends[0])
        high = np.inf if ends[1] is None else float(ends[1])
        goal = RangeGoal(f"{low:g} to {high:g}", column, low, high)
        if not goal.is_member(self.real).any():
            raise InputError(
                f"The model never predicts a value from {goal.name} on these graphs. Its "
                f"predictions run from {values.min():g} to {values.max():g}."
            )
        return goal


def _number(label: Any) -> float:
    if hasattr(label, "item") and math.prod(label.shape) == 1:
        label = label.item()
    return float(label) if isinstance(label, Real) else math.nan


def find_index(wanted: Any, names: tuple[str, ...], what: str) -> int:
    if isinstance(wanted, str) and wanted in names:
        return names.index(wanted)
    with suppress(TypeError):
        if 0 <= operator.index(wanted) < len(names):
            return operator.index(wanted)
    raise InputError(
        f"Unknown {what} {wanted!r}: give a name, or a number from 0 to {len(names) - 1}. "
        f"{near_matches(wanted, names)}"
    )
