"""Saves results as versioned JSON or as a page, and loads them back without their model."""

from gnnscope.storage.store import FORMAT_VERSION, check_output, load, same, save

__all__ = ["FORMAT_VERSION", "check_output", "load", "same", "save"]
