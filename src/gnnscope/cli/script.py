"""Calls the user's function, as in `my_model.py:load`."""

import inspect
import sys
import sysconfig
import traceback
from collections.abc import Mapping
from importlib import import_module
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from gnnscope.errors import InputError, near_matches


def call(source: str) -> tuple[Any, Any, dict[str, Any]]:
    """The model, the data and any keywords that the function named by `source` returns."""
    try:
        return _call(source)
    except SystemExit as stop:
        raise InputError(
            f"{source} exited ({stop.code}) before it returned a model. Its file is imported, "
            'with no arguments: put its main program under `if __name__ == "__main__":`.'
        ) from None


def _call(source: str) -> tuple[Any, Any, dict[str, Any]]:
    where, _, name = source.rpartition(":")
    if not where or not name.isidentifier():
        raise InputError(
            f"Name a function that returns (model, data), as in {where or source}:load."
        )
    # A script that parses its arguments must not see ours.
    sys.argv = [where]
    is_file = where.endswith(".py") or not all(part.isidentifier() for part in where.split("."))
    module = _run_file(Path(where).expanduser()) if is_file else _import(where)
    function = getattr(module, name, None)
    if not callable(function):
        own = [
            key
            for key, value in vars(module).items()
            if inspect.isfunction(value) and value.__module__ == module.__name__
        ]
        raise InputError(f"{where} has no function {name!r}. {near_matches(name, own)}")
    try:
        inspect.signature(function).bind()
    except TypeError as error:
        raise InputError(f"{source} must work without arguments ({error}).") from None
    returned = function()
    if isinstance(returned, tuple | list) and len(returned) in (2, 3):
        model, data = returned[:2]
        keywords = returned[2] if len(returned) == 3 else {}
        if not callable(model) and callable(data) and hasattr(data, "forward"):
            raise InputError(f"{source} returns (data, model). Return (model, data).")
        if isinstance(keywords, Mapping):
            return model, data, dict(keywords)
    raise InputError(
        f"{source} must return (model, data) or (model, data, dict of keywords), "
        f"but it returns {_describe(returned)}."
    )


def is_from_script(error: BaseException) -> bool:
    """Whether the error arose while the user's script or function ran."""
    files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
    return __file__ in files and any(map(is_users, files))


def show_traceback(error: BaseException | None) -> bool:
    """Print the traceback from where it enters the user's code, if it does."""
    frame = error.__traceback__ if error else None
    while frame and not is_users(frame.tb_frame.f_code.co_filename):
        frame = frame.tb_next
    if error and (frame or isinstance(error, SyntaxError)):
        traceback.print_exception(type(error), error, frame)
        return True
    return False


def is_users(file: str) -> bool:
    """Neither ours, nor Python's, nor installed."""
    others = (str(Path(__file__).parents[1]), sysconfig.get_paths()["stdlib"], "<")
    return not (file.startswith(others) or "site-packages" in file or "dist-packages" in file)


def _run_file(file: Path) -> ModuleType:
    if not file.is_file():
        nearby = [other.name for other in file.parent.glob("*.py")]
        raise InputError(f"There is no file {file}. {near_matches(file.name, nearby)}")
    if file.suffix == ".ipynb":
        raise InputError(f"{file} is a notebook. Call gnnscope.explain(model, data) in it.")
    # As under `python FILE`, the script can import its neighbours.
    sys.path.insert(0, str(file.resolve().parent))
    name = file.stem if file.stem not in sys.modules else f"_script_{file.stem}"
    loader = SourceFileLoader(name, str(file.resolve()))
    spec = spec_from_loader(name, loader)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    # A model that the script pickled whole, when run directly, looks for its classes in __main__.
    vars(sys.modules["__main__"]).setdefault("__getattr__", lambda key: _public(module, key))
    loader.exec_module(module)
    return module


def _public(module: ModuleType, key: str) -> Any:
    if key.startswith("__"):
        raise AttributeError(key)
    return getattr(module, key)


def _import(name: str) -> ModuleType:
    sys.path.insert(0, str(Path.cwd()))
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # one that the module itself imports
        raise InputError(f"There is no module {name!r}, and no file {name}.py here.") from None


def _describe(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({', '.join(type(item).__name__ for item in value)})"
    return "nothing" if value is None else f"a {type(value).__name__}"
