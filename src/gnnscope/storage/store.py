"""The stored file: a header with the format's version and a checksum, then the result."""

import hashlib
import json
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gnnscope import __version__
from gnnscope.errors import InputError
from gnnscope.storage.files import check_destination, write_whole

if TYPE_CHECKING:
    from gnnscope.results import Result

# Raise this whenever an earlier release could not read what is written, and keep reading the old.
FORMAT_VERSION = 1
_PAGES = (".html", ".htm")


def check_output(path: str | PathLike[str]) -> None:
    """Raise now what `save` would raise for this path, before any long work."""
    if _suffix(path) not in (*_PAGES, ".json") and not Path(path).is_dir():
        raise InputError(
            f"Cannot tell what to write to {path}. End the name in .html for a page, or in .json "
            "for data that loads back. For a table or a picture, use to_frame() or plot()."
        )
    check_destination(path)


def is_page(path: str | PathLike[str]) -> bool:
    return _suffix(path) in _PAGES


def save(result: "Result", path: str | PathLike[str]) -> None:
    """Write a page (`.html`) or the data (`.json`). An earlier file survives any failure."""
    check_output(path)
    if not is_page(path):
        text = _to_json(result)
    else:
        from gnnscope.report import page

        text = page(result)
    write_whole(path, text.encode("utf-8", "xmlcharrefreplace"))


def load(path: str | PathLike[str]) -> Any:
    """The result or report that `save` wrote to a `.json` file. No code in it is run."""
    return _load(path, with_graphs=True)


def load_to_draw(path: str | PathLike[str]) -> Any:
    """The same with None for each `Data`: enough for a page, and it spares importing torch."""
    return _load(path, with_graphs=False)


def _load(path: str | PathLike[str], with_graphs: bool) -> Any:
    stored = _read_header(path)
    from gnnscope.results import Result
    from gnnscope.storage.values import decode, without_graphs

    try:
        if stored["sha256"] != _checksum(stored["result"]):
            raise ValueError("its content has changed since it was saved")
        result = decode(stored["result"] if with_graphs else without_graphs(stored["result"]))
        if not isinstance(result, Result):
            raise ValueError("it holds no result")
    except KeyError as error:
        raise _damaged(path, f"{error} is missing or unknown") from error
    except (
        ValueError,
        TypeError,
        AttributeError,
        LookupError,
        RuntimeError,
        OverflowError,
    ) as error:
        raise _damaged(path, error) from error
    return result


def same(a: object, b: object) -> bool:
    """Whether two values would be stored alike: equal types, dtypes and values, NaN included."""
    from gnnscope.storage.values import encode

    try:
        return a is b or _checksum(encode(a)) == _checksum(encode(b))
    except InputError:
        return False


def _suffix(path: str | PathLike[str]) -> str:
    if not isinstance(path, str | PathLike):
        raise InputError(f"Give the name of a file, not a {type(path).__name__}.")
    return Path(path).suffix.lower()


def _to_json(result: "Result") -> str:
    from gnnscope.storage.values import encode

    content = encode(result)
    header = {"format": "gnnscope", "version": FORMAT_VERSION, "written_by": __version__}
    whole = {**header, "sha256": _checksum(content), "result": content}
    return json.dumps(whole, separators=(",", ":")) + "\n"


def _checksum(content: Any) -> str:
    """The same for any spacing or order of keys."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def _read_header(path: str | PathLike[str]) -> dict[str, Any]:
    if is_page(path):
        raise InputError(f"{path} is a page, which does not load back. Save to a .json file too.")
    try:
        stored = json.loads(Path(path).expanduser().read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise _damaged(path, f"it is cut short, or is not JSON: {error}") from error
    if not isinstance(stored, dict) or stored.get("format") != "gnnscope":
        raise InputError(f"{path} is JSON, but not a result that gnnscope saved.")
    version = stored.get("version")
    if type(version) is not int or version < 1:
        raise _damaged(path, "it states no format version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} was saved by a newer gnnscope, in format version {version}; this one "
            f"({__version__}) reads up to version {FORMAT_VERSION}. Upgrade gnnscope."
        )
    return stored


def _damaged(path: str | PathLike[str], cause: object) -> InputError:
    return InputError(f"{path} is damaged ({cause}). Restore it from a copy, or save it again.")
