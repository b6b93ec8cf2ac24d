"""The errors that gnnscope raises on purpose. Each message names a cause and a remedy."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral


class GnnscopeError(ValueError):
    """Base of every error that the user, rather than gnnscope, can fix."""


class InputError(GnnscopeError):
    """The data or an argument is wrong, ambiguous or past a stated limit."""


class ModelError(GnnscopeError):
    """The model cannot be called, or its output cannot be read."""


class RefusalError(GnnscopeError):
    """The model runs, but gnnscope cannot explain it exactly."""


def check_count(name: str, value: object, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    if most is not None and int(value) > most:
        raise InputError(f"{name} can be at most {most:,}, not {int(value):,}.")
    return int(value)


def near_matches(word: object, known: Iterable[object], most: int = 8) -> str:
    """A sentence that lists the known names nearest to a wrong one."""
    names = [str(name) for name in known]
    close = get_close_matches(str(word), names, n=3, cutoff=0.5)
    if close:
        return f"Did you mean {' or '.join(map(repr, close))}?"
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return f"Known: {', '.join(map(repr, names[:most])) or 'none'}{more}."
