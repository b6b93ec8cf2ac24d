"""Writes any text into a plot as it stands, in a font that has its letters."""

import warnings
from functools import cache
from typing import Any

import matplotlib as mpl
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.text import Text

NO_FONT = "No installed font can draw"


def literal(*texts: str) -> dict[str, Any]:
    """Keywords for Matplotlib text that show `$` as a dollar and find a font for any script."""
    keywords: dict[str, Any] = {"parse_math": False, "usetex": False}
    letters = {letter for text in texts for letter in text if not letter.isascii()}
    usual = _letters_in(font_manager.findfont(font_manager.FontProperties())) if letters else ()
    families = {letter: family_for(letter) for letter in sorted(letters) if letter not in usual}
    if found := list(dict.fromkeys(filter(None, families.values()))):
        keywords["fontfamily"] = [*mpl.rcParams["font.family"], *found]
    if missing := "".join(letter for letter, family in families.items() if family is None):
        warnings.warn(
            f"{NO_FONT} {missing!r}. Install one, such as Noto Sans CJK for Chinese. "
            "Pages and notebook views use the browser's fonts, and are not affected.",
            stacklevel=2,
        )
    return keywords


def write(ax: Axes, x: float, y: float, text: str, **style: Any) -> Text:
    keywords = literal(text)
    if "fontfamily" in keywords:
        style.pop("weight", None)  # a fallback font has one weight
    return ax.text(x, y, text, **keywords, **style)


@cache
def family_for(letter: str) -> str | None:
    return next((_register(file) for file in _installed() if letter in _letters_in(file)), None)


@cache
def _installed() -> list[str]:
    """Plain sans-serif fonts first. Matplotlib's own list misses those newer than its cache."""
    files = font_manager.findSystemFonts()
    return sorted(
        files,
        key=lambda f: ("sans" not in f.lower(), "regular" not in f.lower(), "bold" in f.lower(), f),
    )


@cache
def _register(file: str) -> str:
    font_manager.fontManager.addfont(file)
    return font_manager.get_font(file).family_name


@cache
def _letters_in(file: str) -> str:
    try:
        font = font_manager.get_font(file)
    except (OSError, RuntimeError):  # not a font that FreeType reads
        return ""
    return "".join(map(chr, font.get_charmap())) if font.scalable else ""
