"""Calls a user's model on a graph, and leaves both as they were."""

import copy
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.utils._pytree import tree_leaves, tree_map_only

from gnnscope.errors import ModelError, RefusalError
from gnnscope.model.isolation import Guard, RandomState, evaluating, restoring, storage_key
from gnnscope.model.signature import call_by_name

Forward = Callable[[Any, Any], Any]

_PICK = "Pick out the scores with forward=lambda model, data: ..."
_DROPOUT_NOTE = (
    "The model applies dropout even in eval mode (to_hetero freezes `training=self.training`, "
    "and F.dropout defaults to training=True). It was switched off while explaining."
)


class ModelRunner:
    """A model, or a plain function, as a function from a `Data`, `Batch` or `HeteroData`.

    Each call runs in eval mode, without gradients, on the model's device and in its precision.
    `notes` gathers what the user should be told about how the model was run.
    """

    def __init__(self, model: Any, forward: Forward | None = None) -> None:
        if not callable(model) and forward is None:
            raise ModelError(
                f"The model is a {type(model).__name__}, which cannot be called. Pass a "
                "torch.nn.Module (a state_dict must first be loaded into one) or a function."
            )
        self.model = getattr(model, "_orig_mod", model)  # torch.compile hides the signature
        self.notes: list[str] = []
        self._forward = forward or call_by_name(self.model)
        self._roots = [*_modules_behind(self.model), *_modules_behind(forward)]
        self._known_repeatable = False
        own = isinstance(self.model, Module)
        weight = next((t for t in self.weights() if own and t.is_floating_point()), None)
        self.device = None if weight is None else weight.device
        self.dtype = None if weight is None else weight.dtype

    def modules(self) -> list[Module]:
        return list(dict.fromkeys(module for root in self._roots for module in root.modules()))

    def prepare(self, data: Any) -> Any:
        """A shallow copy of `data` as the model takes it. Tensors that already fit are shared."""
        data = copy.copy(data)
        for store in data.stores:
            for key, value in list(store.items()):
                if isinstance(value, Tensor):
                    store[key] = self._fit(key, value)
        return data

    def __call__(self, data: Any, within: AbstractContextManager[Any] | None = None) -> Any:
        """The model's output as it returns it. `within` is entered around the forward pass."""
        data = self.prepare(data)
        with self._keeping_random_state() as state:
            output = self._run(data, within)
            if within is None and not self._known_repeatable and state.has_advanced():
                self._compare_runs(output, self._run(data))
        return output

    def scores(self, batch: Any) -> Tensor:
        """The output for a `Batch` of graphs, checked, as `[graphs, columns]`."""
        return as_rows(self(batch), batch.num_graphs, "graph")

    def check_repeatable(self, data: Any) -> None:
        """Refuse a model that is random by any means, a generator of its own included."""
        data = self.prepare(data)
        with self._keeping_random_state():
            self._compare_runs(self._run(data), self._run(data))

    @contextmanager
    def running_layers(self, data: Any) -> Iterator[Guard]:
        """The conditions of a call, for code that runs the model's layers one by one.

        Enter the guard around the user's own code. It slows every torch call under it.
        """
        with self._keeping_random_state(), self._isolated(data) as guard:
            yield guard

    def own_memory(self, data: Any) -> set[int]:
        """The memory of the user's weights and data. Writes into it last only for one call."""
        inputs = [v for store in data.stores for v in store.values() if isinstance(v, Tensor)]
        return {storage_key(tensor) for tensor in chain(self.weights(), inputs)} - {0}

    def fingerprint(self, graphs: Iterable[Any]) -> list[Any]:
        """Differs after a change to the weights, or to a tensor of these graphs."""
        weights = [t for t in self.weights() if storage_key(t)]
        inputs = [v for graph in graphs for store in graph.stores for v in store.values()]
        tensors = [t for t in weights + inputs if isinstance(t, Tensor) and not t.is_inference()]
        # A change through `.data` leaves the version as it was.
        sums = [t.detach().sum().double().nan_to_num().cpu() for t in weights]
        return [[(id(t), t._version) for t in tensors], torch.stack(sums).tolist() if sums else []]

    def weights(self) -> Iterable[Tensor]:
        held = (chain(m._parameters.values(), m._buffers.values()) for m in self.modules())
        return (tensor for tensor in chain.from_iterable(held) if tensor is not None)

    @contextmanager
    def _isolated(self, data: Any) -> Iterator[Guard]:
        guard = Guard(lambda: self.own_memory(data))
        with evaluating(self._roots), torch.no_grad():
            with restoring(guard.undo_writes):
                yield guard
            if guard.stopped_dropout:
                self.tell(_DROPOUT_NOTE)

    def tell(self, note: str) -> None:
        """Warn of something once, and keep it for the results."""
        if note not in self.notes:
            self.notes.append(note)
            warnings.warn(note, stacklevel=2)

    def _run(self, data: Any, within: AbstractContextManager[Any] | None = None) -> Any:
        with self._isolated(data) as guard:
            with guard, within or nullcontext():
                output = self._forward(self.model, copy.copy(data))
            if isinstance(self._forward, call_by_name) and _is_several(output, tuple):
                shapes = (list(o.shape) if isinstance(o, Tensor) else "other" for o in output)
                raise ModelError(
                    f"The model returns a tuple of {', '.join(map(str, shapes))}. "
                    "Say which holds the scores, as in "
                    f"forward=lambda model, data: {self._forward.text(data)}[0]"
                )
            # The output may share memory with a tensor that is about to be restored.
            return tree_map_only(Tensor, guard.rescue, output) if guard.saw_writes else output

    @contextmanager
    def _keeping_random_state(self) -> Iterator[RandomState]:
        state = RandomState(self.device)
        with restoring(state.restore):
            yield state

    def _compare_runs(self, first: Any, second: Any) -> None:
        for a, b in zip(tree_leaves(first), tree_leaves(second), strict=False):
            if hasattr(a, "__array__") and not close(torch.as_tensor(a), torch.as_tensor(b)):
                raise RefusalError(
                    "The model stays random in eval mode: two runs on the same input gave "
                    "different outputs. Draw noise or samples only `if self.training`."
                )
        self._known_repeatable = True

    def _fit(self, key: str, value: Tensor) -> Tensor:
        if value.is_floating_point():
            return value.to(device=self.device, dtype=self.dtype if key != "y" else None)
        is_index = key.endswith("_index") or key in ("edge_type", "batch")
        return value.to(device=self.device, dtype=torch.long if is_index else None)


def close(a: Tensor, b: Tensor) -> bool:
    """Whether two outputs differ by no more than the order of a sum could explain."""
    if a.shape != b.shape:
        return False
    if not a.is_floating_point() or a.numel() == 0:
        return torch.equal(a, b)
    scale = float(a.nan_to_num(0, 0, 0).abs().max())
    tolerance = max(1e-4, 16 * torch.finfo(a.dtype).eps) * scale
    return torch.allclose(a, b.to(a.dtype), rtol=0, atol=tolerance, equal_nan=True)


def as_scores(output: Any) -> Tensor:
    """What the model returned, as one tensor."""
    if isinstance(output, Tensor):
        return output
    if isinstance(output, dict) or _is_several(output, tuple, list):
        raise ModelError(f"The model returns a {type(output).__name__}, not one tensor. {_PICK}")
    try:
        return torch.as_tensor(output)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ModelError(
            f"The model returns a {type(output).__name__}, not scores. {_PICK}"
        ) from error


def as_rows(output: Any, rows: int, unit: str, remedy: str = _PICK) -> Tensor:
    """`output` as `[rows, columns]`, where each row belongs to one `unit` (a graph, say)."""
    scores = as_scores(output)
    shape = tuple(scores.shape)
    if rows == 1 and scores.ndim < 2:  # `squeeze()` also drops a batch of one
        scores = scores.reshape(1, -1)
    elif scores.ndim == 1:
        scores = scores[:, None]
    if scores.ndim != 2 or len(scores) != rows or scores.shape[1] == 0:
        raise ModelError(
            f"The model's output has shape {shape}, but one row for each {unit} "
            f"was expected ({rows} rows). {remedy}"
        )
    broken = is_broken(scores)
    if broken.any():
        raise ModelError(
            f"The model's output is NaN or infinite for {int(broken.sum())} of {rows} {unit}s. "
            "Check its weights and the input features."
        )
    return scores


def is_discrete(scores: Tensor) -> bool:
    """Whether these are hard labels, which hide all but large changes."""
    return not scores.is_floating_point() or bool((scores == scores.round()).all())


def is_broken(scores: Tensor) -> Tensor:
    """Which rows hold no usable scores. One log-probability among others may be -inf."""
    return ~scores.amax(-1).isfinite()


def _is_several(output: Any, *kinds: type[Sequence[Any]]) -> bool:
    return isinstance(output, kinds) and any(
        isinstance(item, Tensor) and item.ndim for item in output
    )


def _modules_behind(function: Any) -> list[Module]:
    """The modules that a callable runs, as far as it names them."""
    if isinstance(function, Module):
        return [function]
    if isinstance(function, partial):
        held = [function.func, *function.args, *function.keywords.values()]
    elif inspect.ismethod(function):
        held = [function.__self__, *getattr(function.__self__, "__dict__", {}).values()]
    elif inspect.isfunction(function):
        names = inspect.getclosurevars(function)
        held = [*names.nonlocals.values(), *names.globals.values(), *(function.__defaults__ or ())]
    else:
        held = list(getattr(function, "__dict__", {}).values())
    return [value for value in held if isinstance(value, Module)]
