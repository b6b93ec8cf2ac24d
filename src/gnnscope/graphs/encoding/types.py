"""Finds the types of nodes or edges in their features: one-hot rows, integer columns, or none."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import ndarray

from gnnscope.errors import InputError
from gnnscope.graphs.core.arrays import mix

_FEW = 32  # beside real values, an integer column with more values than this is a measurement


@dataclass(frozen=True)
class Types:
    ids: ndarray  # of each row
    codes: list[int]  # of each type: its one-hot position or integer, by which users name it
    real: dict[str, ndarray]  # for each attribute, the columns that hold measurements

    def look_up(self, names: Any, keyword: str) -> list[Any]:
        """The entry of `names` for each type."""
        if isinstance(names, str) or not hasattr(names, "__getitem__"):
            raise InputError(f"{keyword}= takes a list or a dict, with one entry for each type.")
        table = names if isinstance(names, Mapping) else dict(enumerate(names))
        if missing := sorted(set(self.codes) - set(table)):
            raise InputError(
                f"{keyword}= has {len(table)} entries and none for type {missing[0]}. The data "
                f"holds the types {sorted(set(self.codes))}."
            )
        return [table[code] for code in self.codes]

    def names(self, given: Sequence[Any] | None, untyped: str) -> tuple[str, ...]:
        """A distinct name for each type: types that share a code are numbered."""
        if given is None and len(self.codes) == 1:
            return (untyped,)
        names = [str(name) for name in given or self.codes]
        totals = dict(zip(*np.unique(names, return_counts=True), strict=True))
        seen = dict.fromkeys(names, 0)
        for i, name in enumerate(names):
            seen[name] += 1
            names[i] = name if totals[name] == 1 else f"{name}.{seen[name]}"
        return tuple(names)


def find_types(tables: Mapping[str, ndarray], rows: int) -> Types:
    """`tables` holds each attribute as `[rows, columns]`, less what derives from the structure."""
    columns: list[ndarray] = []
    real = {}
    for name, table in tables.items():
        found, real[name] = _discrete_columns(table) if table.size else ([], np.zeros(0, int))
        columns += found
    columns = [column for column in columns if column.min() < column.max()] or columns[:1]
    if not columns:
        return Types(np.zeros(rows, np.int64), [0], real)
    ids, first = distinct_rows(columns)
    lead = columns[0][first]
    if not np.array_equal(lead, lead.round()):
        lead = np.unique(lead, return_inverse=True)[1]
    return Types(ids, lead.astype(np.int64).tolist(), real)


def distinct_rows(columns: Sequence[ndarray]) -> tuple[ndarray, ndarray]:
    """An id for each row, in the rows' sort order, and the first row that has each id."""
    keys = columns[0]
    if len(columns) > 1:
        keys = np.zeros(len(keys), np.uint64)
        for column in columns:
            keys = mix(keys + (column + 0.0).astype(np.float64).view(np.uint64))
    _, first, ids = np.unique(keys, return_index=True, return_inverse=True)
    order = np.lexsort([column[first] for column in reversed(columns)])
    return np.argsort(order)[ids], first[order]


def _discrete_columns(table: ndarray) -> tuple[list[ndarray], ndarray]:
    """The columns that tell types apart, a one-hot block folded into one, and the real ones."""
    whole = (table == table.round()).all(0)
    low, high = table.min(0), table.max(0)
    binary, varying = whole & (low >= 0) & (high <= 1), low != high
    discrete = whole.copy()
    if (varying & ~whole).any():
        if (binary & varying).any():
            discrete = binary.copy()
        else:
            discrete = np.array([_is_category(column) for column in table.T])
    real = np.flatnonzero(varying & ~discrete)
    found = []
    if (block := _one_hot_block(table, binary, varying)) is not None:
        found.append(table[:, block].argmax(1))
        discrete[block] = False
    elif table.shape[1] == 1 and not varying[0] and table.dtype.kind == "f":
        return [], real  # a constant stands in for no features
    elif not (discrete & varying).any() and discrete[0]:
        found.append(table[:, 0])
    return found + [table[:, column] for column in np.flatnonzero(discrete & varying)], real


def _is_category(column: ndarray) -> bool:
    values = np.unique(column)
    if np.array_equal(values, values.round()):
        return len(values) <= _FEW
    return len(values) <= min(8, len(column) // 10)  # bond orders 1, 1.5, 2 and 3, say


def _one_hot_block(table: ndarray, binary: ndarray, varying: ndarray) -> slice | None:
    """The first run of columns with exactly one 1 in each row; one that varies, if any does."""
    constant = None
    for start in np.flatnonzero(binary) if table.shape[1] > 1 else ():
        if constant is not None and start < constant.stop:
            continue
        total = np.zeros(len(table), table.dtype)
        for stop in range(start + 1, table.shape[1] + 1):
            total += table[:, stop - 1]
            if not binary[stop - 1] or total.max() > 1:
                break
            if total.min() == 1:
                if varying[start:stop].any():
                    return slice(start, stop)
                constant = constant or slice(start, stop)
                break
    return None if varying.any() else constant
