"""What every result offers: a table, a plot, a notebook view and a file."""

from abc import ABC, abstractmethod
from os import PathLike
from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Result(ABC):
    """Base of the results, which are `@dataclass(frozen=True, eq=False, repr=False)`.

    Fields hold plain data only, so that a result saves and loads without its model: None, bool,
    int, float, str, tuple, list, dict, DataFrame, ndarray, Tensor, Data and other results.
    """

    @abstractmethod
    def to_frame(self) -> pd.DataFrame:
        """The result as a new table, best row first."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the result, on `ax` if given, and return the axes."""
        from gnnscope.report import plot

        return plot(self, ax)

    def save(self, path: str | PathLike[str]) -> None:
        """Write a page (`.html`), or the data that `gnnscope.load` reads back (`.json`)."""
        from gnnscope.storage import save

        save(self, path)

    def _repr_html_(self) -> str:
        from gnnscope.report import notebook_view

        return notebook_view(self)

    def __eq__(self, other: object) -> bool:
        from gnnscope.storage import same

        return same(self, other) if isinstance(other, Result) else NotImplemented

    def __repr__(self) -> str:
        return f"{type(self).__name__}\n{self.to_frame()!r}"
