"""Keeps trained weights on disk, so that each demo model is trained once."""

import hashlib
import inspect
import io
import os
import pickle
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch_geometric.data import HeteroData

from gnnscope.errors import InputError
from gnnscope.storage.files import write_whole


def default_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gnnscope")


def trained(
    model: nn.Module, data: Any, train: Callable[..., nn.Module], folder: Path, **recipe: Any
) -> nn.Module:
    """`train(model, data, **recipe)`, or its weights from an earlier, identical call."""
    call = inspect.signature(train).bind(model, data, **recipe)
    call.apply_defaults()
    settings = {k: v for k, v in list(call.arguments.items())[2:] if k != "progress"}
    file = folder / "models" / f"{type(model).__name__}-{fingerprint(model, data, settings)}.pt"
    try:
        model.load_state_dict(torch.load(file, weights_only=True))
        return model.eval()
    except (OSError, EOFError, RuntimeError, pickle.UnpicklingError):
        pass  # missing or damaged: train again
    train(model, data, **recipe)
    weights = io.BytesIO()
    torch.save(model.state_dict(), weights)
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, weights.getvalue())
    except (OSError, InputError) as error:
        print(f"The trained model was not cached: {error}", file=sys.stderr)
    return model


def fingerprint(model: nn.Module, data: Any, settings: dict[str, Any]) -> str:
    """Differs when the weights, the data's tensors or the settings do."""
    graphs = [data] if isinstance(data, HeteroData) else data
    values = [value for graph in graphs for store in graph.stores for value in store.values()]
    digest = hashlib.sha256(repr(sorted(settings.items())).encode())
    for value in [*model.state_dict().values(), *values]:
        if isinstance(value, Tensor):
            digest.update(value.contiguous().numpy().data)
    return digest.hexdigest()[:16]
