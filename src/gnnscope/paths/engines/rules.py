"""Which rule, if any, stands for a layer's `forward`."""

from collections.abc import Callable
from typing import Any, TypeVar

import torch_geometric
from torch import nn
from torch.nn import Module
from torch.nn.modules import module as modules

from gnnscope.errors import InputError
from gnnscope.paths.engines.layers import BUILT_IN

Rule = Callable[..., Any]
R = TypeVar("R", bound=Rule)

REGISTERED: dict[type, Rule] = {}
_NEWEST_PYG = (2, 8)
_METHODS = ("forward", "message", "aggregate", "update", "message_and_aggregate", "edge_update")
_READ_PARTS = ("lin", "aggr", "kqv_lin", "out_lin", "k_rel", "v_rel")
_PLAIN_PARTS = (nn.Linear, nn.Identity, nn.ModuleList, nn.ModuleDict, nn.ParameterDict)
_HARMLESS = {"__init__", "__repr__", "extra_repr", "reset_parameters", "__doc__", "__module__"}
_HARMLESS |= {"__annotations__", "__firstlineno__", "__static_attributes__", "__dict__"}
_HARMLESS |= {"__weakref__"}
# PyG writes these into every subclass of MessagePassing, from a template.
_GENERATED = {"propagate": "_propagate", "collect": "_propagate"}
_GENERATED |= {"edge_updater": "_edge_updater", "edge_collect": "_edge_updater"}


def register_rule(layer_class: type) -> Callable[[R], R]:
    """Decorate `rule(trace, layer, *args, **kwargs)`, to trace layers of this class by it.

    The rule takes the layer's own arguments and returns what the layer does, but sends every
    message through `trace.hop`. It may return `NotImplemented` for a call that it does not cover.
    """
    if not (isinstance(layer_class, type) and issubclass(layer_class, Module)):
        raise InputError("register_rule takes the layer's class: @register_rule(MyLayer).")

    def register(rule: R) -> R:
        REGISTERED[layer_class] = rule
        return rule

    return register


def find_rule(layer: Module) -> Rule | None:
    """The rule of the layer's class, or of a parent whose behaviour it leaves unchanged."""
    classes = type(layer).__mro__
    for depth, owner in enumerate(classes):
        if rule := REGISTERED.get(owner) or BUILT_IN.get(owner):
            changed = any(_overrides(vars(child), owner) for child in classes[:depth])
            changed |= _is_patched(layer, owner) or _is_hooked(layer)
            return None if changed or not (owner in REGISTERED or _is_stock(layer, owner)) else rule
    return None


def why_rules_may_differ() -> str | None:
    """The built-in rules follow PyG's source as it was, and know of no hook on all modules."""
    if tuple(map(int, torch_geometric.__version__.split(".")[:2])) > _NEWEST_PYG:
        return "a version of PyG that is newer than gnnscope's rules"
    has_hooks = modules._global_forward_hooks or modules._global_forward_pre_hooks
    return "a hook on all modules" if has_hooks else None


def _is_stock(layer: Any, owner: type) -> bool:
    """Whether the layer and its parts are PyG's own. A rule reads their weights directly."""
    methods = (getattr(owner, name) for name in _METHODS if hasattr(owner, name))
    if not all(method.__module__.startswith("torch_geometric.") for method in methods):
        return False
    is_forward = getattr(layer, "flow", "source_to_target") == "source_to_target"
    if not is_forward or getattr(layer, "node_dim", 0) not in (0, -2):
        return False
    read = (child for name, child in layer.named_children() if name.startswith(_READ_PARTS))
    return all(_is_stock_part(part) for child in read for part in child.modules())


def _is_stock_part(part: Module) -> bool:
    kind = type(part)
    is_known = kind in _PLAIN_PARTS or kind.__module__.startswith("torch_geometric.nn.")
    return is_known and not _is_patched(part, kind)


def _is_patched(module: Module, owner: type) -> bool:
    return _overrides({name: v for name, v in vars(module).items() if callable(v)}, owner)


def _overrides(members: Any, parent: type) -> bool:
    return any(
        hasattr(parent, name)
        and name not in _HARMLESS
        and not name.startswith(("_orig_", "_jinja_"))
        and not _is_generated(name, value)
        for name, value in members.items()
    )


def _is_generated(name: str, value: Any) -> bool:
    home = getattr(value, "__module__", None) or ""
    return name in _GENERATED and (
        home.endswith(_GENERATED[name]) or home.startswith("torch_geometric.")
    )


def _is_hooked(layer: Module) -> bool:
    """A hook inside a layer may change what it computes; those around it are recorded anyway."""
    inner = (m._forward_hooks or m._forward_pre_hooks for m in layer.modules() if m is not layer)
    own = (v for k, v in vars(layer).items() if "_forward_" in k and not k.startswith("_forward"))
    return any(inner) or any(own) or bool(vars(layer).get("_explain"))
