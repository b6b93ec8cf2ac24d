"""Turns plain data into JSON values and back, exactly. docs/saving.md describes the forms.

What JSON lacks becomes an object whose `$` key holds a tag. A tag is only ever looked up in the
tables of this file, so a stored file cannot name code.
"""

import dataclasses
import math
from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from gnnscope.errors import InputError

# Tags are part of the format. A class may move or be renamed; its tag stays.
RECORDS = {
    "report": ("gnnscope.overview.result", "Report"),
    "legend": ("gnnscope.graphs.results", "Legend"),
    "sketch": ("gnnscope.graphs.results", "Sketch"),
    "prototypes": ("gnnscope.graphs.results", "Prototypes"),
    "boundary": ("gnnscope.graphs.results", "Boundary"),
    "motifs": ("gnnscope.graphs.results", "Motifs"),
    "shortcuts": ("gnnscope.graphs.results", "Shortcuts"),
    "ranking": ("gnnscope.paths.results", "Ranking"),
    "path_sets": ("gnnscope.paths.results", "PathSets"),
    "local_sets": ("gnnscope.paths.results", "LocalSets"),
    "baseline": ("gnnscope.paths.results", "Baseline"),
    "comparison": ("gnnscope.paths.results", "Comparison"),
}
_TAGS = {home: tag for tag, home in RECORDS.items()}

_INTEGERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
NUMBERS = ["bool", *_INTEGERS, "float16", "float32", "float64"]
_NUMPY_DTYPES = {name: np.dtype(name) for name in [*NUMBERS, "str", "object"]}
_NULLABLE = "str string boolean Float32 Float64 Int8 Int16 Int32 Int64 UInt8 UInt16 UInt32 UInt64"
_PANDAS_DTYPES = {name: name for name in _NULLABLE.split()}
_TORCH_TAGS = ("tensor", "sparse", "graph", "hetero_graph")


def encode(value: Any, where: str = "result") -> Any:
    """`value` as JSON data. `where` names it in an error."""
    if isinstance(value, np.generic):
        return tagged("scalar", array=_encode_array(np.asarray(value), where))
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else tagged("float", value=repr(value))
    if value is pd.NA:
        return tagged("missing")
    if isinstance(value, list):
        return [encode(item, where) for item in value]
    if isinstance(value, tuple):
        return tagged("tuple", items=[encode(item, where) for item in value])
    if isinstance(value, Mapping):
        return _encode_dict(value, where)
    if isinstance(value, np.ndarray):
        return _encode_array(value, where)
    if isinstance(value, pd.DataFrame):
        return tagged(
            "table",
            columns=_encode_index(value.columns, where),
            index=_encode_index(value.index, where),
            data=[_encode_column(column, f"{where}[{name!r}]") for name, column in value.items()],
            attrs=encode(value.attrs, where),
        )
    if tag_of_record := _TAGS.get((type(value).__module__, type(value).__name__)):
        names = [field.name for field in dataclasses.fields(value) if field.init]
        fields = {name: encode(getattr(value, name), f"{where}.{name}") for name in names}
        return tagged(tag_of_record, fields=fields)
    from gnnscope.storage.tensors import encode_torch

    return encode_torch(value, where)


def decode(stored: Any) -> Any:
    if isinstance(stored, list):
        return [decode(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    if "$" not in stored:
        return {key: decode(item) for key, item in stored.items()}
    if stored["$"] in RECORDS:
        module, name = RECORDS[stored["$"]]
        return getattr(import_module(module), name)(**decode(stored["fields"]))
    if stored["$"] in _TORCH_TAGS:
        from gnnscope.storage.tensors import decode_torch

        return decode_torch(stored)
    return _DECODERS[stored["$"]](stored)


def without_graphs(stored: Any) -> Any:
    """Stored content with None for each `Data`. A page draws the sketches beside them."""
    if isinstance(stored, list):
        return [without_graphs(item) for item in stored]
    if not isinstance(stored, dict) or stored.get("$") in ("array", "table"):
        return stored
    if stored.get("$") == "graph":
        return None
    return {key: without_graphs(item) for key, item in stored.items()}


def tagged(tag: str, **content: Any) -> dict[str, Any]:
    return {"$": tag, **content}


def unstorable(where: str, kind: str) -> InputError:
    return InputError(
        f"Cannot save {where}: it holds a value of type {kind}. "
        "Use text, numbers or tensors there, or drop that attribute from the data."
    )


def _encode_dict(value: Mapping[Any, Any], where: str) -> Any:
    items = {key: encode(item, f"{where}[{key!r}]") for key, item in value.items()}
    if all(type(key) is str and key != "$" for key in items):
        return items
    return tagged("dict", items=[[encode(key, where), item] for key, item in items.items()])


def _encode_array(array: np.ndarray, where: str) -> dict[str, Any]:
    dtype = "str" if array.dtype.kind == "U" else array.dtype.name
    if dtype not in _NUMPY_DTYPES:
        raise unstorable(where, dtype)
    values = array.ravel().tolist()
    if dtype == "object" or (array.dtype.kind == "f" and not np.isfinite(array).all()):
        values = encode(values, where)
    return tagged("array", dtype=dtype, shape=list(array.shape), values=values)


def _decode_array(stored: dict[str, Any]) -> np.ndarray:
    dtype, values = _NUMPY_DTYPES[stored["dtype"]], decode_values(stored)
    # np.array would unpack the tuples of an object column.
    flat = np.fromiter(values, dtype) if dtype.kind == "O" else np.array(values, dtype)
    return flat.reshape(stored["shape"])


def decode_values(stored: dict[str, Any]) -> list[Any]:
    values = stored["values"]
    return decode(values) if {dict, list} & set(map(type, values)) else values


def _encode_column(column: pd.Series | pd.Index, where: str) -> dict[str, Any]:
    dtype = column.dtype
    if isinstance(dtype, np.dtype):
        return _encode_array(column.to_numpy(), where)
    if isinstance(dtype, pd.CategoricalDtype):
        names = _encode_column(dtype.categories, where)
        codes = column.array.codes.tolist()
        return tagged("categories", names=names, codes=codes, ordered=bool(dtype.ordered))
    if dtype.name not in _PANDAS_DTYPES:
        raise unstorable(where, dtype.name)
    values = column.to_numpy(dtype=object, na_value=None).tolist()
    return tagged("nullable", dtype=dtype.name, values=encode(values, where))


def _decode_nullable(stored: dict[str, Any]) -> Any:
    return pd.Series(decode_values(stored), dtype=_PANDAS_DTYPES[stored["dtype"]]).array


def _decode_categories(stored: dict[str, Any]) -> pd.Categorical:
    names = _as_index(decode(stored["names"]))
    return pd.Categorical.from_codes(stored["codes"], names, ordered=stored["ordered"])


def _encode_index(index: pd.Index, where: str) -> dict[str, Any]:
    names = encode(list(index.names), where)
    if index.dtype == np.int64 and np.array_equal(index, np.arange(len(index))):
        return tagged("range", length=len(index), names=names)
    levels = [_encode_column(index.get_level_values(k), where) for k in range(index.nlevels)]
    return tagged("index", levels=levels, names=names)


def _decode_index(stored: dict[str, Any]) -> pd.Index:
    levels = [_as_index(decode(level)) for level in stored["levels"]]
    index = levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels)
    return index.set_names(decode(stored["names"]))


def _as_index(values: Any) -> pd.Index:
    return pd.Index(values, dtype=_own_dtype(values), tupleize_cols=False)


def _own_dtype(values: Any) -> Any:
    """Stops pandas from guessing a dtype for an object column."""
    return object if values.dtype.kind == "O" and isinstance(values, np.ndarray) else None


def _decode_table(stored: dict[str, Any]) -> pd.DataFrame:
    index = decode(stored["index"])
    columns = [pd.Series(values, dtype=_own_dtype(values)) for values in decode(stored["data"])]
    table = pd.DataFrame(dict(enumerate(columns)), index=pd.RangeIndex(len(index)))
    table.index, table.columns = index, decode(stored["columns"])
    table.attrs = decode(stored["attrs"])
    return table


_DECODERS: dict[str, Callable[[dict[str, Any]], Any]] = {
    "array": _decode_array,
    "categories": _decode_categories,
    "dict": lambda stored: dict(decode(stored["items"])),
    "float": lambda stored: float(stored["value"]),
    "index": _decode_index,
    "missing": lambda stored: pd.NA,
    "nullable": _decode_nullable,
    "range": lambda stored: pd.RangeIndex(stored["length"]).set_names(decode(stored["names"])),
    "scalar": lambda stored: _decode_array(stored["array"])[()],
    "table": _decode_table,
    "tuple": lambda stored: tuple(decode(stored["items"])),
}
