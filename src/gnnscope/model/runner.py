"""Calls a user's model on a graph, and leaves both as they were."""

import copy
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.jit import ScriptModule
from torch.nn import Module
from torch.utils._pytree import tree_leaves

from gnnscope.errors import ModelError, RefusalError
from gnnscope.model.fingerprint import ModelFingerprint
from gnnscope.model.guard import Guard, storage_key
from gnnscope.model.private import PrivateCopy, weights_of
from gnnscope.model.randomness import keeping_random_state
from gnnscope.model.reach import Reach
from gnnscope.model.signature import call_by_name
from gnnscope.model.tolerance import close
from gnnscope.model.variables import OuterVariables

Forward = Callable[[Any, Any], Any]
Watch = Callable[[Any], AbstractContextManager[Any]]  # from the data that the model is given

_WORTH_SHARING = 1 << 20  # bytes
_PICK = "Pick out the scores with forward=lambda model, data: ..."
_DROPOUT_NOTE = (
    "The model applies dropout even in eval mode (to_hetero freezes `training=self.training`, "
    "and F.dropout defaults to training=True). It was switched off while explaining."
)


class _WritesToInput(BaseException):
    """Stops a pass before it changes the user's data. No `except Exception` in a model stops it."""


class ModelRunner:
    """A model, or a plain function, as a function from a `Data`, `Batch` or `HeteroData`.

    Each call runs a private copy in eval mode, without gradients, on the model's device and in its
    precision. `notes` gathers what the user should be told about how the model was run.
    """

    def __init__(self, model: Any, forward: Forward | None = None) -> None:
        if not callable(model) and forward is None:
            raise ModelError(
                f"The model is a {type(model).__name__}, which cannot be called. Pass a "
                "torch.nn.Module (a state_dict must first be loaded into one) or a function."
            )
        self.notes: list[str] = []
        self.uses_batch_statistics = False
        reach = Reach(model, forward)
        # Of the user's model. Once that has changed, only a new runner is up to date.
        self.fingerprint = ModelFingerprint(reach)
        self._copy, self._outer = PrivateCopy(reach), OuterVariables(reach)
        self.model, forward = self._copy.roots
        self._forward = forward or call_by_name(self.model)
        self._lock = threading.RLock()
        self._known_repeatable, self._makes_generators = False, reach.makes_generators
        # Large inputs are shared with the user, unless the model writes to them or could do so
        # unseen.
        self._shares_inputs = not any(isinstance(m, ScriptModule) for m in self._copy.modules)
        own = weights_of(self.model.modules()) if isinstance(self.model, Module) else []
        weight = next((tensor for tensor in own if tensor.is_floating_point()), None)
        self.device = None if weight is None else weight.device
        self.dtype = None if weight is None else weight.dtype

    def modules(self) -> list[Module]:
        """Those of the private copy."""
        return list(dict.fromkeys(m for root in self._copy.outermost for m in root.modules()))

    def weights(self) -> list[Tensor]:
        return weights_of(self.modules())

    def prepare(self, data: Any) -> Any:
        """A shallow copy of `data` as the model takes it. Tensors that already fit are shared."""
        return _with_tensors(data, self._fit)

    def __call__(self, data: Any, watch: Watch | None = None) -> Any:
        """The model's output as it returns it. `watch(data)` is entered around the forward pass."""
        data = self.prepare(data)
        with self._lock, keeping_random_state(self.device, self._copy.generators) as state:
            output = self._run(data, watch)
            if not self._known_repeatable and (self._makes_generators or state.has_advanced()):
                self._compare_runs(self._run(data) if watch else output, self._run(data))
        return output

    def scores(self, batch: Any) -> Tensor:
        """The output for a `Batch` of graphs, checked, as `[graphs, columns]`."""
        return as_rows(self(batch), batch.num_graphs, "graph")

    def check_repeatable(self, data: Any) -> None:
        """Refuse a model that is random by any means, a generator of its own included."""
        data = self.prepare(data)
        with self._lock, keeping_random_state(self.device):
            self._compare_runs(self._run(data), self._run(data))

    @contextmanager
    def running_layers(self, data: Any) -> Iterator[Guard]:
        """The conditions of a call, for code that runs the model's layers one by one.

        Enter the guard around the user's own code. It slows every torch call under it.
        """
        try:
            with self._lock, keeping_random_state(self.device), self._guarded(data) as guard:
                guard.distrusts_numpy = False
                yield guard
        except _WritesToInput:
            raise RefusalError(
                "A layer's rule writes into its input. Have it return a new tensor instead."
            ) from None

    def tell(self, note: str) -> None:
        """Warn of something once, and keep it for the results."""
        if note not in self.notes:
            self.notes.append(note)
            warnings.warn(note, stacklevel=2)

    @contextmanager
    def _guarded(self, data: Any) -> Iterator[Guard]:
        shared = {storage_key(v) for s in data.stores for v in s.values() if isinstance(v, Tensor)}

        def before_write(storage: int) -> None:
            if storage in shared:
                raise _WritesToInput
            self._copy.before_write(storage)

        guard = Guard(before_write, self._copy.holds)
        with torch.no_grad(), self._outer.kept_free_of_tensors():
            yield guard
        self.uses_batch_statistics |= guard.saw_batch_statistics
        if guard.stopped_dropout:
            self.tell(_DROPOUT_NOTE)

    def _run(self, data: Any, watch: Watch | None = None) -> Any:
        self._copy.reset()
        given = _with_tensors(data, self._lend)
        try:
            with self._guarded(data) as guard, watch(given) if watch else nullcontext(), guard:
                output = self._forward(self.model, given)
        except _WritesToInput:
            if not self._shares_inputs:
                raise RefusalError(
                    "The model writes into your data, which it reaches by a name of its own. "
                    "Have it use the data that it is given."
                ) from None
            self._shares_inputs = False
            return self._run(data, watch)
        if isinstance(self._forward, call_by_name) and _is_several(output, tuple):
            shapes = (list(o.shape) if isinstance(o, Tensor) else "other" for o in output)
            raise ModelError(
                f"The model returns a tuple of {', '.join(map(str, shapes))}. "
                "Say which holds the scores, as in "
                f"forward=lambda model, data: {self._forward.text(data)}[0]"
            )
        return output

    def _lend(self, _name: str, value: Tensor) -> Tensor:
        is_large = value.layout == torch.strided and value.nbytes > _WORTH_SHARING
        return value.detach() if is_large and self._shares_inputs else value.detach().clone()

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


def _with_tensors(data: Any, change: Callable[[str, Tensor], Tensor]) -> Any:
    data = copy.copy(data)
    for store in data.stores:
        for name, value in list(store.items()):
            if isinstance(value, Tensor):
                store[name] = change(name, value)
    return data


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
