"""Turns Matplotlib's and RDKit's drawings into small SVG elements for a page."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from xml.etree import ElementTree

import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure

from gnnscope.report.fonts import NO_FONT
from gnnscope.report.text import printable

_LONG_NUMBER = re.compile(r"(\.\d)\d+")
_NEEDS_ID = {"clipPath", "path", "pattern", "linearGradient"}


@contextmanager
def page_style() -> Iterator[None]:
    """Matplotlib's defaults, whatever the user's are, with text left to the browser's fonts."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": "gnnscope"}
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", f"Glyph .* missing from|{NO_FONT}|Matplotlib currently")
        yield


def from_figure(figure: Figure, description: str) -> Markup:
    drawing = io.StringIO()
    figure.savefig(drawing, format="svg", transparent=True, dpi=130)
    return inline(drawing.getvalue(), description)


def inline(document: str, description: str) -> Markup:
    """An `<svg>` element with no style sheet, metadata or namespace, and with short numbers."""
    root = ElementTree.fromstring(document.encode())
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2]
        element.attrib = {key.rpartition("}")[2]: value for key, value in element.items()}
        element[:] = [c for c in element if not c.tag.endswith(("}metadata", "}style"))]
        element.attrib.pop("class", None)
        if element.tag not in _NEEDS_ID:
            element.attrib.pop("id", None)
        if element.tag != "text":
            element.text = None
        element.tail = None
        for key in {"d", "x", "y"} & set(element.keys()):
            element.set(key, " ".join(_LONG_NUMBER.sub(r"\1", element.attrib[key]).split()))
        if element.tag == "text":
            element.set("style", re.sub("font-family:[^;]*;?", "", element.get("style", "")))
    root.attrib = {
        "viewBox": root.attrib["viewBox"],
        "width": root.attrib["width"],
        "role": "img",
        "aria-label": printable(description),
        "stroke-linejoin": "round",
    }
    return Markup(ElementTree.tostring(root, encoding="unicode"))
