"""Names and numbers as short, legible text."""

import math
import re
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gnnscope.graphs.results import Sketch

_ADDRESS = re.compile(r"<?https?:/\S*/([^\s/#]+[/#])([^\s/#>]+)>?")
# What XML cannot hold, and the marks that would reverse the text around a name.
_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


@dataclass(frozen=True)
class Finding:
    claim: str
    evidence: str
    section: str  # the part of the page that shows more
    motif: "Sketch | None" = None  # drawn beside the words


def printable(text: object) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def one_line(text: str) -> str:
    """For a terminal, where a name must not move the cursor or start a line of its own."""
    return printable(" ".join(text.splitlines()))


def listed(items: Iterable[str]) -> str:
    """As in "a, b and c"."""
    *first, last = items
    return f"{', '.join(first)} and {last}" if first else last


def labelled(name: str, noun: str = "class") -> str:
    """A name that is only a number says what it numbers: "class 4"."""
    return f"{noun} {name}" if name.isdecimal() else name


def quoted(name: str) -> str:
    """A class within a sentence."""
    return labelled(name) if name.isdecimal() else f"“{name}”"


def short_names(names: Iterable[str]) -> dict[str, str]:
    """A knowledge graph's web addresses by their last part, wherever that is unambiguous."""
    short = {name: name for name in names}
    for kept in (r"\1\2", r"\2"):
        ends = {name: _ADDRESS.sub(kept, name) for name in short}
        uses = Counter(ends.values())
        short |= {name: end for name, end in ends.items() if uses[end] == 1}
    return short


def number(value: float | None, sign: str = "") -> str:
    """Two decimals, or three significant digits for a value far from 1."""
    if value is None or math.isnan(value):
        return "n/a"
    if abs(value) >= 1000:
        return f"{value:{sign},.0f}" if abs(value) < 1e15 else f"{value:{sign}.2e}"
    return f"{value:{sign}.2g}" if 0 < abs(value) < 0.005 else f"{value:{sign}.2f}"


def count(amount: float, noun: str) -> str:
    return f"{amount:,.0f} {noun}{'' if amount == 1 else 's'}"


def width(text: str) -> float:
    """In units of the letter n. An estimate, since a browser's fonts cannot be measured here."""
    return sum(map(_letter_width, text))


def _letter_width(letter: str) -> float:
    if letter in "mwMW@%…" or unicodedata.east_asian_width(letter) in "WF":
        return 1.6
    return (
        0.6
        if letter in " fijlrt.,:;'-()[]/"
        else 1.2
        if letter in "<>#&=+~" or letter.isupper()
        else 1
    )


def wrap(text: object, columns: int, most_lines: int = 2) -> str:
    """Broken after a space or a hyphen. What is too long loses its middle, not its end."""
    rest = " ".join(printable(text).split())
    lines: list[str] = []
    while width(rest) > columns:
        if len(lines) == most_lines - 1:
            head = _fitting(rest, columns // 2 if most_lines == 1 else 0)
            rest = head + "…" + _fitting(rest[::-1], columns - width(head + "…"))[::-1]
            break
        line = _fitting(rest, columns)
        cut = max(line.rfind(" "), line.rfind("-")) + 1
        line = line[:cut] if cut > len(line) // 2 else line
        lines.append(line.rstrip())
        rest = rest[len(line) :]
    return "\n".join([*lines, rest])


def _fitting(text: str, columns: float) -> str:
    ends = list(accumulate(map(_letter_width, text[: int(2 * columns)])))
    return text[: bisect_right(ends, columns)]
