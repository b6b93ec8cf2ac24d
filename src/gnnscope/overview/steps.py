"""Runs the analyses of a report one by one, under a progress bar."""

import platform
from collections.abc import Callable, Iterable
from importlib.metadata import version
from typing import Any, Self

from gnnscope.errors import GnnscopeError, ModelError, RefusalError
from gnnscope.overview.result import Report
from gnnscope.progress import progress_bar
from gnnscope.results import Result


class Steps:
    """Gathers results. An analysis that the model rules out is listed, and the rest go on."""

    def __init__(self, title: str, progress: bool) -> None:
        self._title = title
        self.results: list[Result] = []
        self._refused: dict[str, list[str]] = {}
        self._first_refusal: GnnscopeError | None = None
        self._progress, self._bar = progress, progress_bar("", None, "", shown=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._bar.close()

    def expect(self, steps: int) -> None:
        """Start the bar, once the model and the data have been accepted."""
        layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}"
        self._bar = progress_bar(
            "Explaining", steps, "", self._progress, bar_format=layout, delay=0
        )

    def run(self, name: str, analysis: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
        """The result of the analysis, or None if it was refused."""
        self._bar.set_description_str(name)
        try:
            self.results.append(analysis(*args, **keywords))
        except (ModelError, RefusalError) as refusal:
            self._first_refusal = self._first_refusal or refusal
            self.skip(name, str(refusal))
            return None
        finally:
            self._bar.update()
        return self.results[-1]

    def require(self, name: str, analysis: Callable[..., Any], **keywords: Any) -> Any:
        """The result of an analysis that the others build on, so that its refusal is raised."""
        result = self.run(name, analysis, **keywords)
        self._raise_if_empty()
        return result

    def skip(self, name: str, reason: str) -> None:
        self._refused.setdefault(reason, []).append(name)

    def report(self, subtitle: str, facts: dict[str, str], notes: Iterable[str]) -> Report:
        self._raise_if_empty()
        packages = [f"{name} {version(name)}" for name in ("gnnscope", "torch", "torch-geometric")]
        versions = ", ".join([*packages, f"Python {platform.python_version()}"])
        skipped = tuple(f"{'; '.join(names)}. {why}" for why, names in self._refused.items())
        facts = {**facts, "Versions": versions}
        return Report(self._title, subtitle, tuple(self.results), facts, skipped, tuple(notes))

    def _raise_if_empty(self) -> None:
        if self._first_refusal and not self.results:
            raise self._first_refusal
