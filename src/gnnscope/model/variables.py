"""Keeps a model from leaving tensors in the variables of the program around it."""

from collections.abc import Iterator, MutableMapping
from contextlib import contextmanager, suppress
from types import CellType, FunctionType
from typing import Any

from torch import Tensor

from gnnscope.model.reach import Reach

_UNSET = object()


class OuterVariables:
    """The dicts, globals and closures that a model's functions share with the user's program.

    They are not copied, so that a count or a log still works. But a tensor that is cached there
    would spoil the next pass, and the user's own.
    """

    def __init__(self, reach: Reach) -> None:
        self._tables: list[tuple[MutableMapping[Any, Any], list[str] | None]] = []
        self._cells: list[CellType] = []
        for key, value in reach.objects.items():
            members = reach.members[key]
            if isinstance(value, FunctionType):
                names = [name[0] for name in members if type(name) is tuple]
                self._tables += [(value.__globals__, names)] * bool(names)
                self._cells += value.__closure__ or ()
            elif key in reach.state:
                continue
            elif members and hasattr(value, "__dict__"):
                self._tables.append((vars(value), None))
            tables = (m for m in members.values() if isinstance(m, dict))
            self._tables += [(table, None) for table in tables if id(table) not in reach.state]

    @contextmanager
    def kept_free_of_tensors(self) -> Iterator[None]:
        tables = [
            (table, names, {name: table.get(name, _UNSET) for name in names or list(table)})
            for table, names in self._tables
        ]
        cells = [(cell, _contents(cell)) for cell in self._cells]
        try:
            yield
        finally:
            for table, names, before in tables:
                for name in names or list(table):
                    if _is_new_tensor(table.get(name), old := before.get(name, _UNSET)):
                        table.pop(name) if old is _UNSET else table.__setitem__(name, old)
            for cell, old in cells:
                if old is not _UNSET and _is_new_tensor(_contents(cell), old):
                    cell.cell_contents = old


def _contents(cell: CellType) -> Any:
    with suppress(ValueError):  # not assigned yet
        return cell.cell_contents
    return _UNSET


def _is_new_tensor(value: Any, old: Any) -> bool:
    return value is not old and any(isinstance(v, Tensor) for v in Reach(value).objects.values())
