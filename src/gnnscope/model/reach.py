"""Finds everything that a model holds or names: its attributes, and its functions' variables."""

import dis
import sys
import sysconfig
from argparse import Namespace
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from enum import Enum
from functools import cache, cached_property, lru_cache, partial
from itertools import pairwise
from site import getsitepackages, getusersitepackages
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

from torch import Tensor
from torch.jit import ScriptModule
from torch.nn import Module, Parameter

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
CONTAINERS = frozenset({dict, OrderedDict, defaultdict, list, set})
SEQUENCES = (list, tuple, set, frozenset, deque)
_SEEDING = frozenset(
    {"default_rng", "RandomState", "Random", "SystemRandom", "Generator", "urandom"}
)
_LIBRARIES = (sysconfig.get_path("stdlib"), *getsitepackages(), getusersitepackages())


class Reach:
    """The objects that can be reached from `roots`, in a fixed order, each with its members."""

    def __init__(self, *roots: Any) -> None:
        self.roots = roots
        self.objects: dict[int, Any] = {}
        self.members: dict[int, dict[Any, Any]] = {}
        self._inner: dict[int, list[Any]] = {}
        waiting = deque(roots)
        while waiting:
            value = waiting.popleft()
            if id(value) not in self.objects:
                self.objects[id(value)] = value
                members = self.members[id(value)] = members_of(value)
                # Most of a module's attributes are empty tables of hooks, which lead nowhere.
                inner = self._inner[id(value)] = [
                    m
                    for m in members.values()
                    if type(m) not in SCALARS and (type(m) not in CONTAINERS or m)
                ]
                waiting += inner

    @cached_property
    def makes_generators(self) -> bool:
        """Whether some function may seed a random generator anew, which no saved state shows."""
        functions = (v for v in self.objects.values() if isinstance(v, FunctionType))
        own = (f for f in functions if is_users(f.__globals__.get("__name__")))
        return any(_SEEDING.intersection(function.__code__.co_names) for function in own)

    @cached_property
    def state(self) -> set[int]:
        """The ids of the modules, of their attributes, and of whatever leads to a module.

        A function's other variables belong to the program around the model, not to the model.
        """
        modules = [key for key, v in self.objects.items() if isinstance(v, Module | Parameter)]
        holders, attributes = defaultdict(list), defaultdict(list)
        for key, inner in self._inner.items():
            for member in inner:
                holders[id(member)].append(key)
                if not isinstance(member, (FunctionType, MethodType, partial)):
                    attributes[key].append(id(member))
        return _closure(modules, holders) | _closure(modules, attributes)


def members_of(value: Any) -> dict[Any, Any]:
    """What an object holds, by name or position. Most objects of libraries stay closed."""
    if isinstance(value, dict):
        return value
    if isinstance(value, Tensor):
        return {}
    if isinstance(value, SEQUENCES):
        return dict(enumerate(value))
    if isinstance(value, FunctionType):
        return _variables(value)
    if isinstance(value, MethodType):
        return {"function": value.__func__, "self": value.__self__}
    if isinstance(value, partial):
        return {"function": value.func, "args": value.args, "keywords": value.keywords}
    if isinstance(value, type | ModuleType | ScriptModule | Enum) or not hasattr(value, "__dict__"):
        return {}
    attributes = vars(value)
    if is_users(type(value).__module__):
        return _class_members(type(value)) | attributes
    is_open = isinstance(value, Module | SimpleNamespace | Namespace)
    return attributes if is_open or any(isinstance(v, Module) for v in attributes.values()) else {}


def _variables(function: FunctionType) -> dict[Any, Any]:
    found: dict[Any, Any] = {"defaults": function.__defaults__, "named": function.__kwdefaults__}
    for place, cell in enumerate(function.__closure__ or ()):
        try:
            found[place] = cell.cell_contents
        except ValueError:  # not assigned yet
            continue
    if is_users(function.__globals__.get("__name__")):
        for name, attribute in _global_names(function.__code__):
            value = found[name, None] = function.__globals__.get(name)
            if attribute and isinstance(value, ModuleType) and is_users(value.__name__):
                found[name, attribute] = vars(value).get(attribute)
    return found


def _class_members(kind: type) -> dict[str, Any]:
    """Methods and constants that the user's classes give an instance."""
    members = {
        name: member
        for owner in reversed(kind.__mro__)
        if is_users(owner.__module__)
        for name, member in vars(owner).items()
        if not name.startswith("__")
    }
    plain = (FunctionType, Module, dict, *SCALARS)
    return {name: member for name, member in members.items() if isinstance(member, plain)}


@lru_cache(maxsize=1024)
def _global_names(code: CodeType) -> list[tuple[str, str | None]]:
    """Each global that this code reads, and the attribute that it then reads from it."""
    return list(dict.fromkeys(_read_globals(code)))


def _read_globals(code: CodeType) -> Iterator[tuple[str, str | None]]:
    steps = list(dis.get_instructions(code))
    for step, following in pairwise(steps):
        if step.opname == "LOAD_GLOBAL":
            is_attribute = following.opname in ("LOAD_ATTR", "LOAD_METHOD")
            yield step.argval, following.argval if is_attribute else None
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _read_globals(inner)


@cache
def is_users(module_name: str | None) -> bool:
    """Whether this Python module is the user's own code, as opposed to a library."""
    package = (module_name or "__main__").partition(".")[0]
    if package in sys.stdlib_module_names or package.startswith(("torch_geometric", "gnnscope")):
        return False
    file = getattr(sys.modules.get(package), "__file__", None) or ""
    return package == "__main__" or not file.startswith(_LIBRARIES)


def _closure(starts: list[int], steps: dict[int, list[int]]) -> set[int]:
    found, waiting = set(starts), list(starts)
    while waiting:
        new = [key for key in steps.get(waiting.pop(), ()) if key not in found]
        found.update(new)
        waiting += new
    return found
