"""Calling a user's model and reading its output: the only place that does."""

from gnnscope.model.readout import Readout
from gnnscope.model.runner import Forward, ModelRunner

__all__ = ["Forward", "ModelRunner", "Readout"]
