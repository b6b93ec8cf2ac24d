import pytest
from hypothesis import given
from hypothesis import strategies as st

from gnnscope.report.text import printable, short_names, width, wrap
from gnnscope.shares import percent


@pytest.mark.parametrize(
    ("share", "text"),
    [
        (0, "0%"),
        (0.0001, "<0.1%"),
        (0.082, "8.2%"),
        (0.414, "41%"),
        (0.996, "99.6%"),
        (0.9999, ">99.9%"),
        (1, "100%"),
        (float("nan"), "n/a"),
    ],
)
def test_percent_never_rounds_to_none_or_all(share, text):
    assert percent(share) == text


@given(st.text(), st.integers(8, 60), st.integers(1, 4))
def test_wrapped_text_fits_and_loses_nothing_without_a_mark(text, columns, most_lines):
    lines = wrap(text, columns, most_lines).split("\n")
    assert len(lines) <= most_lines and all(width(line) <= columns + 1e-6 for line in lines)
    if "…" not in "".join(lines):
        assert "".join("".join(lines).split()) == "".join(printable(text).split())


def test_long_names_keep_the_end_that_tells_them_apart():
    assert wrap("relation_" * 9 + "17", 12, 1) == "relatio…on_17"
    assert wrap("author-paper-term", 13) == "author-paper-\nterm"


def test_web_addresses_are_shortened_only_as_far_as_they_stay_distinct():
    names = [
        "inverse <http://example.org/a#fax>",
        "http://example.org/a#type",
        "http://example.org/b/type",
        "a/b",
    ]
    assert list(short_names(names).values()) == ["inverse fax", "a#type", "b/type", "a/b"]
