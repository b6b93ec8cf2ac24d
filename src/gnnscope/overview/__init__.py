"""One call that runs the right analyses under sensible budgets."""

from gnnscope.overview.dispatch import explain
from gnnscope.overview.result import Report

__all__ = ["Report", "explain"]
