import io
import sys

import pytest

from gnnscope.progress import progress_bar


class Terminal(io.StringIO):
    def isatty(self):
        return True


class Notebook(io.StringIO):
    __module__ = "ipykernel.iostream"


def printed(monkeypatch, stream, shown=True, **look):
    monkeypatch.setattr(sys, "stderr", stream)
    with (
        progress_bar("Outer", 2, "steps", shown, **look),
        progress_bar("Inner", 2, "cuts", shown, **look) as bar,
    ):
        bar.update()
    return [title for title in ("Outer", "Inner") if title in stream.getvalue()]


@pytest.mark.parametrize(
    ("stream", "titles"), [(Terminal, ["Outer", "Inner"]), (Notebook, ["Outer"]), (io.StringIO, [])]
)
def test_bars_show_where_a_person_is_watching(monkeypatch, stream, titles):
    for _ in range(2):
        assert printed(monkeypatch, stream(), delay=0) == titles
    assert printed(monkeypatch, stream(), shown=False, delay=0) == []


def test_a_quick_job_shows_no_bar(monkeypatch):
    assert printed(monkeypatch, Terminal(), delay=60) == []
