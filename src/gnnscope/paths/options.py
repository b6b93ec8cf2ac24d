"""The keywords of `PathExplainer` that shape its results, checked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

from gnnscope.errors import InputError, near_matches

MAX_DEPTH = 64
ENGINES = ("auto", "traced", "unrolled")
SPARSITIES = ("walks", "pairs")
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


@dataclass(frozen=True)
class Options:
    mode: str | None
    return_type: str | None
    depth: int | None
    tolerance: float | None
    class_names: list[str] | None
    progress: bool
    node_names: dict[Any, str] = field(default_factory=dict)
    edge_names: dict[Any, str] = field(default_factory=dict)


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> str:
    if value not in choices:
        raise InputError(f"Unknown {name} {value!r}. {near_matches(value, choices)}")
    return str(value)


def check_number(name: str, value: Any, most: float = float("inf")) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) <= most:
        limit = f"from 0 to {most:g}" if most < float("inf") else "of at least 0"
        raise InputError(f"{name} must be a number {limit}, not {value!r}.")
    return float(value)


def read_bytes(memory: Any) -> int:
    """A number of bytes, or text such as "2GiB"."""
    if not isinstance(memory, str):
        return int(min(check_number("memory", memory), 2**62))
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([kmg]i?|)b?\s*", memory.lower())
    if match is None:
        raise InputError(f"memory must be a number of bytes or text like '2GiB', not {memory!r}.")
    return int(float(match[1]) * _UNITS[match[2]])


def read_class_names(given: Any) -> list[str] | None:
    if given is None:
        return None
    if isinstance(given, Mapping):
        given = [given.get(number, number) for number in range(max(given) + 1)]
    names = [str(name) for name in given]
    if isinstance(given, str) or len(set(names)) < len(names):
        raise InputError("class_names must list a different name for each class.")
    return names


def read_type_names(keyword: str, given: Any, types: list[Any]) -> dict[Any, str]:
    """Labels by type, from a mapping or from a list in the data's order."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        if isinstance(given, str) or len(given) != len(types):
            raise InputError(
                f"{keyword} must map types to labels, or list all {len(types)} labels."
            )
        given = dict(zip(types, given, strict=True))
    for key in given:
        if key not in types:
            raise InputError(
                f"{keyword} names the unknown type {key!r}. {near_matches(key, types)}"
            )
    return {key: str(label) for key, label in given.items()}
