"""Works out from a `forward`'s parameter names how to hand it a graph."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch_geometric.data import HeteroData
from torch_geometric.nn import Sequential

from gnnscope.errors import ModelError

_CALL = "Say how to call it: forward=lambda model, data: model(...)."
_AUTOENCODER = (
    "Say how to call it, such as forward=lambda model, data: "
    "model.decode(model.encode(data.x, data.edge_index), data.edge_label_index)."
)
_ALIASES = {
    "adj": "adj_t",
    "batch_idx": "batch",
    "batch_index": "batch",
    "edge_feat": "edge_attr",
    "edge_features": "edge_attr",
    "edge_weights": "edge_weight",
    "node_feat": "x",
    "node_features": "x",
}
# An optional parameter is filled only under these names: `y=`, say, may ask for a loss.
_INPUTS = {
    "adj_t",
    "batch",
    "edge_attr",
    "edge_index",
    "edge_label_index",
    "edge_type",
    "edge_weight",
    "node_id",
    "pos",
    "x",
    "z",
}
# PyG reads these as None where a graph lacks them, and models rely on that.
_MAY_BE_NONE = {"batch", "edge_attr", "x"}


class _Argument(NamedTuple):
    value: Any
    text: str


class call_by_name:
    """A function `(model, data) -> output` that fills the model's parameters from the data."""

    def __init__(self, model: Callable[..., Any]) -> None:
        self._parameters = _parameters(model)
        if not self._parameters:
            remedy = (
                _AUTOENCODER if hasattr(model, "encode") and hasattr(model, "decode") else _CALL
            )
            raise ModelError(f"The model has no forward that names its inputs. {remedy}")
        first, *others = self._parameters
        alone = all(other.default is not other.empty for other in others)
        # A lone `batch` is a Batch, and a function's lone parameter is one whatever its name.
        names_an_input = _attribute(first.name) in _INPUTS - {"batch"}
        is_module = isinstance(model, torch.nn.Module)
        self._takes_data = alone and not (names_an_input and (others or is_module))

    def __call__(self, model: Any, data: Any) -> Any:
        arguments = self._arguments(data)
        by_keyword = {keyword: given.value for keyword, given in arguments if keyword}
        return model(*(given.value for keyword, given in arguments if not keyword), **by_keyword)

    def text(self, data: Any) -> str:
        """The same call, as the user would write it."""
        written = (
            f"{key}={given.text}" if key else given.text for key, given in self._arguments(data)
        )
        return f"model({', '.join(written)})"

    def _arguments(self, data: Any) -> list[tuple[str | None, _Argument]]:
        """Each with its keyword, unless it is passed by position."""
        if self._takes_data:
            return [(None, _Argument(data, "data"))]
        arguments: list[tuple[str | None, _Argument]] = []
        for parameter in self._parameters:
            if parameter.default is parameter.empty:
                keyword = parameter.name if parameter.kind == parameter.KEYWORD_ONLY else None
                arguments.append((keyword, _required(parameter.name, data)))
            elif (name := _attribute(parameter.name)) in _INPUTS and name in _names(data):
                arguments.append((parameter.name, _read(name, data)))
        return arguments


def _parameters(model: Callable[..., Any]) -> list[inspect.Parameter]:
    if isinstance(model, Sequential):
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return [inspect.Parameter(name, kind) for name in model.signature.param_dict]
    function = model.forward if isinstance(model, torch.nn.Module) else model
    if schema := getattr(function, "schema", None):  # TorchScript keeps its signature there
        kind, empty = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.empty
        return [
            inspect.Parameter(a.name, kind, default=None if a.has_default_value() else empty)
            for a in schema.arguments
            if a.name != "self"
        ]
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError as error:
        raise ModelError(f"The model's signature cannot be read. {_CALL}") from error
    return [p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _attribute(parameter: str) -> str:
    name = parameter.removesuffix("_dict")
    return _ALIASES.get(name, name)


def _names(data: Any) -> list[str]:
    return list(data.keys())


def _read(name: str, data: Any) -> _Argument:
    by_type = data.collect(name, allow_empty=True) if isinstance(data, HeteroData) else {}
    if name == "edge_label_index" and len(by_type) == 1:
        ((edge_type, pairs),) = by_type.items()
        return _Argument(pairs, f"data[{edge_type}].{name}")
    if by_type:
        return _Argument(by_type, f"data.{name}_dict")
    return _Argument(data[name], f"data.{name}")


def _required(parameter: str, data: Any) -> _Argument:
    names, name = _names(data), _attribute(parameter)
    if parameter in names:
        return _read(parameter, data)
    if name in names:
        return _read(name, data)
    if name == "edge_index" and "adj_t" in names:
        return _read("adj_t", data)
    if name in ("data", "graph"):
        return _Argument(data, "data")
    if name in _MAY_BE_NONE:
        return _Argument({}, "{}") if isinstance(data, HeteroData) else _Argument(None, "None")
    raise ModelError(
        f"The model's forward takes {parameter!r}, but the data holds only "
        f"{', '.join(sorted(names))}. {_CALL}"
    )
