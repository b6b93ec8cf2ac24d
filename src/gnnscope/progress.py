"""The one place that makes progress bars, and decides where they show."""

import sys
import warnings
from typing import Any
from weakref import WeakSet

from tqdm import TqdmWarning

with warnings.catch_warnings(action="ignore", category=TqdmWarning):  # "IProgress not found"
    from tqdm.auto import tqdm as Bar

_bars: WeakSet[Bar] = WeakSet()


def progress_bar(title: str, total: int | None, unit: str, shown: bool, **look: Any) -> Bar:
    """A bar that appears after a second and leaves no trace. Use it in a `with` block.

    It shows on a terminal and in a notebook, never in a pipe or a log file. `look` goes to tqdm.
    """
    look = {"delay": 1, "leave": False, **look}
    bar = Bar(desc=title, total=total, unit=f" {unit}", disable=not (shown and _has_room()), **look)
    if not bar.disable:
        _bars.add(bar)
    return bar


def _has_room() -> bool:
    if type(sys.stderr).__module__.startswith("ipykernel"):
        # Without widgets, a notebook can redraw one line only. A closed bar counts as disabled.
        return _has_widgets() or all(bar.disable for bar in _bars)
    return sys.stderr is not None and sys.stderr.isatty()


def _has_widgets() -> bool:
    return any(base.__module__ == "tqdm.notebook" for base in Bar.__mro__)
