"""A private copy of the user's model, in eval mode. The model itself is only ever read."""

import copy
import random
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from functools import partial
from types import CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.jit import ScriptModule
from torch.nn import Module, Parameter
from torch.nn.parameter import is_lazy

from gnnscope.errors import ModelError
from gnnscope.model.guard import storage_key
from gnnscope.model.reach import CONTAINERS, SCALARS, SEQUENCES, Reach

GENERATORS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)


class PrivateCopy:
    """Copies the model. `reset` undoes what a pass did to the copy, such as filling a cache."""

    def __init__(self, reach: Reach) -> None:
        copier = _Copier(reach)
        self.roots = [copier.copy(root) for root in reach.roots]
        made = list({id(value): value for value in copier.made.values()}.values())
        self.modules = [value for value in made if isinstance(value, Module)]
        self.generators = [value for value in made if isinstance(value, GENERATORS)]
        inner = {id(child) for module in self.modules for child in module.children()}
        self.outermost = [module for module in self.modules if id(module) not in inner]
        with torch.no_grad():
            for module in self.outermost:
                module.eval()
        for module in self.modules:
            _prepare(module)
        containers: list[Any] = [c for c in made if isinstance(c, dict | list | set | deque)]
        containers += [*copier.empty.values(), *copier.attribute_dicts]
        self._contents = [(c, copy.copy(c)) for c in containers if c]
        self._empty = [c for c in containers if not c]
        self._arrays = [(a, a.copy()) for a in made if isinstance(a, np.ndarray)]
        self._unwritten: dict[int, list[Tensor]] = defaultdict(list)
        for tensor in (value for value in made if isinstance(value, Tensor)):
            self._unwritten[storage_key(tensor)].append(tensor)
        self._written: dict[Tensor, Tensor] = {}  # each with its first values
        self._tensors = {id(value) for value in made if isinstance(value, Tensor)}

    def holds(self, tensor: Tensor) -> bool:
        return id(tensor) in self._tensors

    def before_write(self, storage: int) -> None:
        for tensor in self._unwritten.get(storage, ()):
            if tensor not in self._written:
                self._written[tensor] = tensor.detach().clone()

    def reset(self) -> None:
        for container in filter(None, self._empty):
            container.clear()
        for container, contents in self._contents:
            container.clear()
            fill = container.extend if isinstance(container, list | deque) else container.update
            fill(contents)
        for array, values in self._arrays:
            array[...] = values
        for tensor, first in self._written.items():
            tensor.data = first.clone()  # new memory, since earlier results may share the old


def weights_of(modules: Iterable[Module]) -> list[Tensor]:
    held = ((*m._parameters.values(), *m._buffers.values()) for m in modules)
    return [tensor for tensors in held for tensor in tensors if tensor is not None]


class _Copier:
    """Like `copy.deepcopy`, but it follows functions to the modules that they name.

    It shares what cannot be part of the model's state, such as a logger or a trainer.
    """

    def __init__(self, reach: Reach) -> None:
        self._members, self._state = reach.members, reach.state
        self.made: dict[int, Any] = {}
        self.empty: dict[int, Any] = {}
        self.attribute_dicts: list[dict[str, Any]] = []

    def copy(self, value: Any) -> Any:
        if type(value) in SCALARS or id(value) not in self._state:
            return value
        if id(value) not in self.made:
            new = self._copy(value, self._members[id(value)])
            if new is value:
                return value
            self.made[id(value)] = new
        return self.made[id(value)]

    def _attribute(self, value: Any) -> Any:
        """As `copy`, for what a module holds. An empty container there may become a cache."""
        if type(value) not in CONTAINERS or value:
            return value if type(value) in SCALARS else self.copy(value)
        return self.empty.setdefault(id(value), value.copy())

    def _copy(self, value: Any, members: dict[Any, Any]) -> Any:
        if isinstance(value, Tensor):
            return _copy_tensor(value)
        if isinstance(value, (ScriptModule, np.ndarray, *GENERATORS)):
            return copy.deepcopy(value)
        if isinstance(value, dict):
            return self._copy_dict(value)
        if isinstance(value, list):
            items = self.made[id(value)] = copy.copy(value)
            items[:] = map(self._attribute, value)
            return items
        if isinstance(value, SEQUENCES):
            items = [self.copy(item) for item in value]
            if all(a is b for a, b in zip(items, value, strict=True)):
                return copy.copy(value)
            return getattr(value, "_make", type(value))(items)
        if isinstance(value, FunctionType):
            return self._copy_function(value, members)
        if isinstance(value, MethodType):
            return MethodType(self.copy(value.__func__), self.copy(value.__self__))
        if isinstance(value, partial):
            keywords = {name: self.copy(given) for name, given in value.keywords.items()}
            return partial(self.copy(value.func), *map(self.copy, value.args), **keywords)
        if isinstance(value, Module) and "_orig_mod" in value._modules:
            return self.copy(value._modules["_orig_mod"])  # torch.compile's wrapper
        return self._copy_object(value, members) if members else value

    def _copy_dict(self, value: dict[Any, Any]) -> dict[Any, Any]:
        try:
            new = copy.copy(value)
            new.update({})
        except TypeError:  # a read-only kind
            return value
        self.made[id(value)] = new
        for key, member in value.items():
            new[key] = self._attribute(member)
        return new

    def _copy_object(self, value: Any, members: dict[str, Any]) -> Any:
        kind = type(value)
        has_slots = any(vars(owner).get("__slots__") for owner in kind.__mro__)
        is_plain = kind.__new__ is object.__new__ and not has_slots
        try:
            new = (
                object.__new__(kind) if is_plain or isinstance(value, Module) else copy.copy(value)
            )
        except TypeError:  # part of it is compiled, such as a lock or an open file
            return value
        if new is value:
            return value
        self.made[id(value)], state = new, {}
        for name, member in members.items():
            copied = self._attribute(member)
            if name in vars(value):
                state[name] = copied
            elif copied is not member:  # it comes from the class, and is hidden by its copy
                is_method = isinstance(member, FunctionType)
                state[name] = MethodType(copied, new) if is_method else copied
        state.pop("_compiled_call_impl", None)
        vars(new).update(state)
        self.attribute_dicts.append(vars(new))
        return new

    def _copy_function(self, old: FunctionType, variables: dict[Any, Any]) -> Callable[..., Any]:
        if original := getattr(old, "_torchdynamo_orig_callable", None):
            return self.copy(original)  # torch.compile's wrapper
        own = {key: value for key, value in variables.items() if id(value) in self._state}
        cells = tuple(CellType() if n in own else c for n, c in enumerate(old.__closure__ or ()))
        names = dict(old.__globals__) if any(type(key) is tuple for key in own) else old.__globals__
        self.attribute_dicts += [names] * (names is not old.__globals__)
        new = self.made[id(old)] = FunctionType(old.__code__, names, old.__name__, None, cells)
        vars(new).update(vars(old))
        new.__defaults__, new.__kwdefaults__ = map(
            self.copy, (old.__defaults__, old.__kwdefaults__)
        )
        for key, value in own.items():
            if type(key) is int:
                cells[key].cell_contents = self.copy(value)
            elif type(key) is tuple and key[1] is None:
                names[key[0]] = self.copy(value)
            elif type(key) is tuple:  # an attribute of a Python module
                home = ModuleType(key[0])
                vars(home).update(vars(names[key[0]]), **{key[1]: self.copy(value)})
                names[key[0]] = home
        return new


def _copy_tensor(tensor: Tensor) -> Tensor:
    if is_lazy(tensor):
        return tensor
    if type(tensor) is Parameter:
        return Parameter(tensor.detach().clone(), tensor.requires_grad)
    return copy.deepcopy(tensor) if isinstance(tensor, Parameter) else tensor.detach().clone()


def _prepare(module: Module) -> None:
    state = vars(module)
    # With `cached=True`, PyG's layers ignore every graph but the first they saw.
    if isinstance(state.get("cached"), bool):
        state.update({key: None for key in state if key.startswith("_cached_")})
        state["cached"] = False
    if any(map(is_lazy, weights_of([module]))):
        state["_forward_pre_hooks"] = {-1: _refuse_untrained}


def _refuse_untrained(module: Module, _inputs: Any) -> None:
    raise ModelError(
        f"The model's lazy layer {module} has no weights yet. "
        "Train the model, load its weights, or run it once first."
    )
