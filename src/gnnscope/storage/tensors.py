"""The stored forms of tensors and PyG graphs. Apart, so that other values load without torch."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.data import Data, HeteroData

from gnnscope.storage.values import NUMBERS, decode, decode_values, encode, tagged, unstorable

_TORCH_DTYPES = {name: getattr(torch, name) for name in [*NUMBERS, "bfloat16"]}
_LAYOUTS = {"coo": torch.sparse_coo, "csr": torch.sparse_csr, "csc": torch.sparse_csc}


def encode_torch(value: Any, where: str) -> dict[str, Any]:
    if isinstance(value, Tensor):
        return _encode_tensor(value.detach().cpu(), where)
    if isinstance(value, Data | HeteroData):
        tag = "graph" if isinstance(value, Data) else "hetero_graph"
        return tagged(tag, attributes=encode(value.to_dict(), where))
    raise unstorable(where, type(value).__name__)


def decode_torch(stored: dict[str, Any]) -> Any:
    if stored["$"] == "tensor":
        return _decode_tensor(stored)
    if stored["$"] == "sparse":
        return _decode_sparse(stored)
    kind = Data if stored["$"] == "graph" else HeteroData
    return kind.from_dict(decode(stored["attributes"]))


def _encode_tensor(tensor: Tensor, where: str) -> dict[str, Any]:
    dtype = str(tensor.dtype).removeprefix("torch.")
    layout = next((name for name, known in _LAYOUTS.items() if known == tensor.layout), None)
    if dtype not in _TORCH_DTYPES or not (layout or tensor.layout == torch.strided):
        raise unstorable(where, f"{tensor.dtype} with {tensor.layout}")
    if layout:
        entries = tensor.to_sparse_coo().coalesce()
        parts = {"indices": encode(entries.indices()), "values": encode(entries.values())}
        return tagged("sparse", layout=layout, shape=list(tensor.shape), **parts)
    plain = tensor.as_tensor() if hasattr(tensor, "as_tensor") else tensor  # PyG's EdgeIndex
    array = (plain.float() if dtype == "bfloat16" else plain).numpy()
    return encode(array, where) | {"$": "tensor", "dtype": dtype}


def _decode_tensor(stored: dict[str, Any]) -> Tensor:
    dtype = _TORCH_DTYPES[stored["dtype"]]
    return torch.tensor(decode_values(stored), dtype=dtype, device="cpu").reshape(stored["shape"])


def _decode_sparse(stored: dict[str, Any]) -> Tensor:
    indices, values = decode(stored["indices"]), decode(stored["values"])
    entries = torch.sparse_coo_tensor(indices, values, stored["shape"], check_invariants=True)
    return entries.coalesce().to_sparse(layout=_LAYOUTS[stored["layout"]])
