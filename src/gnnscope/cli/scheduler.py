"""What `--scheduler` does: connects to Dask, and lets its workers run the user's code."""

import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from gnnscope.cli.script import is_users
from gnnscope.errors import InputError


@contextmanager
def connected(scheduler: str | None) -> Iterator[Any]:
    """A Dask client for the scheduler at this address; None without an address."""
    if scheduler is None:
        yield None
        return
    if not scheduler.strip():  # Dask would start a cluster of its own
        raise InputError("--scheduler needs an address, such as tcp://HOST:8786.")
    try:
        from distributed import Client
        from distributed.comm import CommClosedError
    except ImportError:
        raise InputError("--scheduler needs Dask: install gnnscope's `cluster` extra.") from None
    try:
        client = Client(scheduler, timeout=10, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {scheduler!r}: {error}") from None
    with client:
        try:
            yield client
        except (CommClosedError, CancelledError):
            raise InputError(
                f"The connection to the Dask scheduler at {scheduler} was lost."
            ) from None


def send_own_code(client: Any, quiet: bool) -> None:
    """The script, and modules beside it that the workers lack, travel with the model."""
    import cloudpickle

    if not client.nthreads() and not quiet:
        print("Waiting for a worker to join the scheduler.", file=sys.stderr)
    client.wait_for_workers(1)
    files = {name: str(vars(module).get("__file__")) for name, module in _modules().items()}
    own = [name for name, file in files.items() if file.endswith(".py") and is_users(file)]

    def lacking(names: list[str]) -> list[str]:
        from importlib.util import find_spec

        return [
            n for n in names if (top := n.split(".")[0]) not in sys.modules and not find_spec(top)
        ]

    for names in client.run(lacking, own).values():
        for name in names:
            cloudpickle.register_pickle_by_value(sys.modules[name])


def _modules() -> dict[str, ModuleType]:
    return {
        name: m for name, m in sys.modules.items() if type(m) is ModuleType and m.__name__ == name
    }
