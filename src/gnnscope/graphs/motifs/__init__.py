"""Finds small subgraphs by contrast, and tests them by intervention."""
