"""Saves results as versioned JSON or as a page, and loads them back without their model."""

from gnnscope.storage.store import check_output, is_page, load, load_to_draw, same, save

__all__ = ["check_output", "is_page", "load", "load_to_draw", "same", "save"]
