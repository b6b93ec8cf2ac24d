"""Sees torch's kernels as they run, which includes those that TorchScript calls."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from torch.utils._python_dispatch import (
    TorchDispatchMode,
    _get_current_dispatch_mode,
    _pop_mode,
    _push_mode,
)

OnKernel = Callable[[Any, Sequence[Any], dict[str, Any]], Any]  # must run it and return the result


class _Watch(TorchDispatchMode):
    def __init__(self, on_kernel: OnKernel, yields: bool) -> None:
        super().__init__()
        self.on_kernel, self.yields = on_kernel, yields

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or else torch imports its compiler, which takes seconds

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None
    ) -> Any:
        return self.on_kernel(func, args, kwargs or {})


@contextmanager
def watching_kernels(on_kernel: OnKernel, yields: bool = False) -> Iterator[None]:
    """With `yields`, the watch rests inside `outside_kernel_watch`."""
    # Entering the mode with `with` would also set flags that all threads share.
    watch = _Watch(on_kernel, yields)
    try:
        _push_mode(watch)
        yield
    finally:
        watch.yields, watch.on_kernel = False, _run
        if _get_current_dispatch_mode() is watch:
            _pop_mode()


@contextmanager
def outside_kernel_watch() -> Iterator[None]:
    watch = _get_current_dispatch_mode()
    if not (isinstance(watch, _Watch) and watch.yields):
        yield
        return
    try:
        _pop_mode()
        yield
    finally:
        if watch.yields and _get_current_dispatch_mode() is not watch:
            _push_mode(watch)


def _run(kernel: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return kernel(*args, **kwargs)
