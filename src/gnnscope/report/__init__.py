"""Plots, notebook views and the HTML page. Draws results, and computes nothing."""

from gnnscope.report.html import notebook_view, page
from gnnscope.report.plots import plot, plot_schema, plot_tree

__all__ = ["notebook_view", "page", "plot", "plot_schema", "plot_tree"]
