"""The `gnnscope` command. Nothing here imports torch until a command needs it."""

from gnnscope.cli.entry import main

__all__ = ["main"]
