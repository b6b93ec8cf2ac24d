"""Keeps the user's random state, and tells whether a model has drawn from it."""

import pickle
import random
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch


class RandomState:
    """The state of the global generators of torch, NumPy and Python, and of the model's `own`."""

    def __init__(self, device: torch.device | None, own: Sequence[Any] = ()) -> None:
        self._gpu = device if device is not None and device.type == "cuda" else None
        self._own, self._own_states = own, [_state_of(generator) for generator in own]
        self._torch = torch.get_rng_state()
        self._cuda = torch.cuda.get_rng_state(self._gpu) if self._gpu else torch.empty(0)
        self._numpy: Any = np.random.get_state()
        self._python = random.getstate()

    def has_advanced(self) -> bool:
        now = RandomState(self._gpu, self._own)
        return not (
            torch.equal(self._torch, now._torch)
            and torch.equal(self._cuda, now._cuda)
            and self._numpy[2] == now._numpy[2]
            and np.array_equal(self._numpy[1], now._numpy[1])
            and self._python == now._python
            and self._own_states == now._own_states
        )

    def restore(self) -> None:
        torch.set_rng_state(self._torch)
        if self._gpu:
            torch.cuda.set_rng_state(self._cuda, self._gpu)
        np.random.set_state(self._numpy)
        random.setstate(self._python)


@contextmanager
def keeping_random_state(
    device: torch.device | None = None, own: Sequence[Any] = ()
) -> Iterator[RandomState]:
    state = RandomState(device, own)
    try:
        try:
            yield state
        finally:
            state.restore()
    except KeyboardInterrupt:  # it may have landed in the middle of the restoring
        state.restore()
        raise


def _state_of(generator: Any) -> bytes:
    is_torch = isinstance(generator, torch.Generator)
    return generator.get_state().numpy().tobytes() if is_torch else pickle.dumps(generator)
