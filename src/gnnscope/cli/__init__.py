"""The `gnnscope` command. Nothing here imports torch until a command needs it."""

from gnnscope.cli.commands import main

__all__ = ["main"]
