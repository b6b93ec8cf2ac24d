"""Sends a model and its data to Dask's workers once, to be used there by many tasks."""

import io
import pickle
import threading
from collections.abc import Callable, Generator, Mapping
from types import FunctionType
from typing import Any
from weakref import WeakSet

from torch.fx import GraphModule
from torch.nn import Module
from torch_geometric.nn import MessagePassing

from gnnscope.errors import InputError, ModelError
from gnnscope.memory import release_freed, reusing_memory

# A model is put in eval mode for each call, and generators are global: one task at a time.
_ONE_AT_A_TIME = threading.RLock()
_IN_USE: WeakSet["Resident"] = WeakSet()
_SECONDS_FOR_A_WORKER = 120


def check_client(client: Any) -> None:
    if not all(hasattr(client, method) for method in ("submit", "scatter", "nthreads")):
        raise InputError(f"client must be a dask.distributed.Client, not {type(client).__name__}.")


class Resident:
    """`make(*arguments)`, made on first use by each worker that gets this, and kept there."""

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        self._recipe = _dumps((make, arguments))
        self._made: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {"_recipe": self._recipe, "_made": None}

    def get(self, *context: Any) -> Any:
        if self._made is None:
            try:
                make, arguments = pickle.loads(self._recipe)
            except (ImportError, AttributeError) as error:
                raise ModelError(
                    f"A worker cannot load the model or its data: {error}. Install that module "
                    "on the workers, or send it with client.upload_file."
                ) from error
            self._made = make(*context, *arguments)
            _IN_USE.add(self)
        return self._made

    @staticmethod
    def drop_all_but(*kept: "Resident") -> None:
        """Frees what the others made on this worker. They make it again when next used."""
        for resident in set(_IN_USE) - set(kept):
            resident._made = None
        release_freed()


def broadcast(client: Any, resident: Resident) -> Any:
    """A future for it on every worker. One that starts later fetches it from the others."""
    try:
        client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
    except TimeoutError as error:
        raise InputError(
            f"No worker joined the cluster in {_SECONDS_FOR_A_WORKER} s. Start some or, if they "
            "are in a queue, call client.wait_for_workers(1) first."
        ) from error
    return client.scatter([resident], broadcast=True, hash=False)[0]


def submit(
    client: Any, function: Callable[..., Any], *arguments: Any, home: str | None = None
) -> Any:
    """Runs on the worker `home`, unless that is lost or another is idle."""
    where = {"workers": home, "allow_other_workers": True} if home else {}
    return client.submit(_run_alone, function, *arguments, pure=False, **where)


def completed(client: Any, futures: Mapping[Any, Any]) -> Generator[tuple[Any, Any], None, None]:
    """(label, result) for each future as it ends. An error or an interrupt cancels the rest."""
    from distributed import as_completed

    try:
        for future, result in as_completed(list(futures), with_results=True, loop=client.loop):
            if future.cancelled():
                raise InputError("The cluster lost all its workers, and the model with them.")
            yield futures[future], result
    finally:
        client.cancel([future for future in futures if not future.done()])


def _run_alone(function: Callable[..., Any], *arguments: Any) -> Any:
    with _ONE_AT_A_TIME, reusing_memory():
        return function(*arguments)


def _plain_module(forward: Callable[..., Any]) -> Module:
    """What `to_hetero` made, without its graph."""
    return type("GraphModule", (Module,), {"forward": forward})()


def _dumps(value: Any) -> bytes:
    import cloudpickle

    class Pickler(cloudpickle.Pickler):
        def reducer_override(self, held: Any) -> Any:
            # PyG gives each layer class methods from a module that exists only in this process.
            home = held.__module__ or "" if isinstance(held, FunctionType) else ""
            if home.endswith(("_propagate", "_edge_updater")):
                return getattr, (MessagePassing, held.__name__, None)
            if isinstance(held, GraphModule):  # its own pickle traces it again, which breaks it
                own = {key: value for key, value in vars(held).items() if key != "_graph"}
                return _plain_module, (type(held).forward,), own
            return super().reducer_override(held)

    file = io.BytesIO()
    try:
        Pickler(file, protocol=pickle.HIGHEST_PROTOCOL).dump(value)
    except (TypeError, RuntimeError, pickle.PicklingError) as error:
        raise ModelError(f"The model or its data cannot be sent to the workers: {error}") from error
    return file.getvalue()
