"""Writes a file whole or not at all."""

import os
import secrets
import shutil
from os import PathLike
from pathlib import Path

from gnnscope.errors import InputError


def check_destination(path: str | PathLike[str]) -> Path:
    """The file that `path` names, behind any link, if it could be written."""
    file = Path(os.path.realpath(Path(path).expanduser()))
    if file.is_dir():
        raise InputError(f"Cannot write {path}: it is a folder. Name a file in it.")
    if not file.parent.is_dir():
        raise InputError(f"Cannot write {path}: the folder {file.parent} does not exist.")
    if not os.access(file.parent, os.W_OK) or (file.exists() and not os.access(file, os.W_OK)):
        raise InputError(f"Cannot write {path}: permission denied.")
    return file


def write_whole(path: str | PathLike[str], content: bytes) -> None:
    """Replace the file in one step, so that a failure or Ctrl-C leaves the earlier one."""
    file = check_destination(path)
    draft = file.with_name(f".gnnscope-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as stream:
            if file.exists():
                shutil.copymode(file, draft)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
