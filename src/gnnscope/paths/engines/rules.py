"""Which rule, if any, stands for a layer's `forward`."""

from collections.abc import Callable
from typing import Any, TypeVar

from torch.nn import Module

from gnnscope.errors import InputError
from gnnscope.paths.engines.layers import BUILT_IN

Rule = Callable[..., Any]
R = TypeVar("R", bound=Rule)

REGISTERED: dict[type, Rule] = {}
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
            patched = {name: value for name, value in vars(layer).items() if callable(value)}
            return None if changed or _overrides(patched, owner) or _is_hooked(layer) else rule
    return None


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
