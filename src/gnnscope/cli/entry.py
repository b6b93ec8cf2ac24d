"""Runs a command, and turns its errors into messages and exit statuses."""

import re
import sys
import warnings
from typing import NoReturn

import typer

from gnnscope.cli import script
from gnnscope.cli.commands import KEYWORD_OPTIONS, app
from gnnscope.errors import GnnscopeError


def main() -> None:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        sys.exit(app(prog_name="gnnscope", standalone_mode=False))
    except typer.TyperException as error:
        message = getattr(error, "format_message", error.__str__)()
        _fail(f"{message.removesuffix('.')}. See gnnscope --help.".replace("?.", "?"), 2)
    except KeyboardInterrupt:
        sys.exit(130)
    except typer.Abort as abort:  # Typer's name for an EOFError, as from a file that is cut short
        if not script.show_traceback(abort.__cause__):
            raise
        sys.exit(1)
    except Exception as error:
        if isinstance(error, GnnscopeError) and not script.is_from_script(error):
            script.show_traceback(error.__cause__)
            _fail(f"{error}{_option_hint(str(error))}", 1)
        if script.show_traceback(error):
            sys.exit(1)
        raise


def _option_hint(message: str) -> str:
    """Messages name Python keywords. Say how to give them here."""
    named = dict.fromkeys(re.findall(r"\b([a-z_]+)=", message))
    options = [f"--{name.replace('_', '-')}" for name in named if name in KEYWORD_OPTIONS]
    if options:
        return f" (Here: {', '.join(options)}.)"
    return " (Return keywords from your function: return model, data, {...}.)" if named else ""


def _fail(message: str, status: int) -> NoReturn:
    print(f"gnnscope: {' '.join(message.split())}", file=sys.stderr)
    sys.exit(status)
