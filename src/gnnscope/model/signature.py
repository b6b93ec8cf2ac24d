"""Works out from a `forward`'s parameter names how to hand it a graph."""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch_geometric.data import HeteroData
from torch_geometric.nn import Sequential

from gnnscope.errors import ModelError

_REMEDY = "Say how to call it: forward=lambda model, data: model(...)."
_ALIASES = {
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


def call_by_name(model: Callable[..., Any]) -> Callable[[Any, Any], Any]:
    """A function `(model, data) -> output` that fills the model's parameters from the data."""
    parameters = _parameters(model)
    if not parameters:
        raise ModelError(f"The model's forward names no parameter to pass the graph to. {_REMEDY}")
    first, *others = parameters
    alone = all(other.default is not other.empty for other in others)
    # A lone `batch` is a Batch, and a function's lone parameter is one whatever its name.
    names_an_input = _attribute(first.name) in _INPUTS - {"batch"}
    if alone and not (names_an_input and (others or isinstance(model, torch.nn.Module))):
        return lambda model, data: model(data)

    def call(model: Any, data: Any) -> Any:
        args, kwargs = [], {}
        for parameter in parameters:
            if parameter.default is parameter.empty and parameter.kind != parameter.KEYWORD_ONLY:
                args.append(_required(parameter.name, data))
            elif parameter.default is parameter.empty:
                kwargs[parameter.name] = _required(parameter.name, data)
            elif (name := _attribute(parameter.name)) in _INPUTS and name in _names(data):
                kwargs[parameter.name] = _read(name, data)
        return model(*args, **kwargs)

    return call


def _parameters(model: Callable[..., Any]) -> list[inspect.Parameter]:
    if isinstance(model, Sequential):
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        return [inspect.Parameter(name, kind) for name in model.signature.param_dict]
    function = model.forward if isinstance(model, torch.nn.Module) else model
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError as error:
        raise ModelError(f"The model's signature cannot be read. {_REMEDY}") from error
    return [p for p in found if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]


def _attribute(parameter: str) -> str:
    name = parameter.removesuffix("_dict")
    return _ALIASES.get(name, name)


def _names(data: Any) -> list[str]:
    return list(data.keys())


def _read(name: str, data: Any) -> Any:
    if not isinstance(data, HeteroData):
        return data[name]
    by_type = data.collect(name, allow_empty=True)
    if name == "edge_label_index" and len(by_type) == 1:
        return next(iter(by_type.values()))
    return by_type or data[name]


def _required(parameter: str, data: Any) -> Any:
    names, name = _names(data), _attribute(parameter)
    if parameter in names:
        return _read(parameter, data)
    if name in names:
        return _read(name, data)
    if name == "edge_index" and "adj_t" in names:
        return _read("adj_t", data)
    if name in ("data", "graph"):
        return data
    if name in _MAY_BE_NONE:
        return {} if isinstance(data, HeteroData) else None
    raise ModelError(
        f"The model's forward takes {parameter!r}, but the data holds only "
        f"{', '.join(sorted(names))}. {_REMEDY}"
    )
