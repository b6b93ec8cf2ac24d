"""The manual's own examples run."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", ["docs/paths.md", "docs/models.md"])
def test_examples_run(page, capsys):
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), flags=re.DOTALL)
    names = {}
    exec(example, names)
    if "ranking" in names:
        assert capsys.readouterr().out == "author-paper-conference-paper-author\n"
        assert len(names["why"].to_frame()) > 0
    else:
        from tests.paths import zoo

        data = zoo.hetero_graph()
        assert names["gs"].PathExplainer(names["AllRelations"](), data, "author").engine == "traced"
