"""Sparse matrices over the data's edges. A product with one is a gather and a scatter."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from gnnscope.paths.engines.call import Call
from gnnscope.paths.engines.edge_lists import SAME_VALUES
from gnnscope.paths.engines.origins import Origin
from gnnscope.paths.engines.trace import Trace

_CONVERSIONS = frozenset("coalesce to_sparse to_sparse_coo to_sparse_csr to_sparse_csc".split())  # noqa: SIM905
_CASTS = SAME_VALUES | {"float", "double", "half", "bfloat16", "_coalesced_"}
_PRODUCTS = frozenset({"mm", "matmul", "__matmul__", "spmm", "_sparse_mm"})
_PARTS = frozenset(
    "indices _indices values _values crow_indices col_indices ccol_indices row_indices".split()  # noqa: SIM905
)
_REDUCTIONS = {"sum": "sum", "mean": "mean", "amax": "amax", "max": "amax", "amin": "amin"}
_REDUCTIONS |= {"min": "amin"}


@dataclass(frozen=True)
class _Entries:
    rows: Tensor
    columns: Tensor
    values: Tensor
    is_tidy: bool = True  # otherwise torch has since sorted them and merged the repeats


class Matrices:
    def __init__(self, trace: Trace) -> None:
        self._trace, self._tape = trace, trace.tape
        self._known: dict[int, tuple[Tensor, _Entries]] = {}

    def handle(self, call: Call) -> Any:
        """The call's result, or `NotImplemented` if it involves no such matrix."""
        if call.name in ("sparse_coo_tensor", "sparse_csr_tensor"):
            return self._make(call)
        if not any(self.holds(operand) for operand in call.operands):
            return NotImplemented
        matrix, name = call.operands[0], call.name
        if self.holds(matrix) and not any(map(self.holds, call.operands[1:])):
            entries = self._entries(matrix)
            if name in _PRODUCTS and call.operands[1].layout == torch.strided:
                return self._product(call, matrix, entries)
            if name in _PARTS:
                return self._part(call, self._tidy(matrix, entries))
            if name in ("sum", "_sparse_sum") and (total := self._sum(call, entries)) is not None:
                return total
            if name in ("t", "T", "mT", "transpose") and matrix.ndim == 2:
                entries = self._tidy(matrix, entries) if not matrix.is_sparse else entries
                swapped = replace(entries, rows=entries.columns, columns=entries.rows)
                return self._keep(call.func(*call.args, **call.kwargs), swapped)
            if name in _CASTS or name in _CONVERSIONS:
                result = call.func(*call.args, **call.kwargs)
                values = self._trace.dispatch(Tensor.to, entries.values, result.dtype)
                is_tidy = entries.is_tidy and (name in _CASTS or result is matrix)
                return self._keep(result, replace(entries, values=values, is_tidy=is_tidy))
        raise self._tape.refuse(call.problem("uses a sparse adjacency other than in a product"))

    def holds(self, tensor: Tensor) -> bool:
        known = id(tensor) in self._known or id(tensor) in self._tape.links
        return known and tensor.layout != torch.strided

    def _entries(self, matrix: Tensor) -> _Entries:
        if id(matrix) not in self._known:
            link = self._tape.links[id(matrix)]
            assert link.values is not None
            edge_index = torch.stack([link.src, link.dst])
            ends = self._trace.edge_lists.ends_of(link)
            self._tape.note(edge_index, replace(self._tape.origin_of(matrix), ends=ends))
            columns, rows = self._trace.dispatch(Tensor.unbind, edge_index)
            self._keep(matrix, _Entries(rows, columns, link.values.clone()))
        return self._known[id(matrix)][1]

    def _keep(self, matrix: Tensor, entries: _Entries) -> Tensor:
        self._known[id(matrix)] = matrix, entries
        return self._tape.note(matrix, replace(self._tape.origin_of(entries.rows), ends=None))

    def _make(self, call: Call) -> Any:
        if not any(origin.ends or origin.runs_of is not None for origin in call.origins[:1]):
            return NotImplemented
        if call.name == "sparse_coo_tensor":
            rows, columns = self._trace.dispatch(Tensor.unbind, call.argument(0, "indices"))
            values = call.argument(1, "values")
        else:
            pointers = call.argument(0, "crow_indices")
            rows, columns = call.origin(pointers).runs_of, call.argument(1, "col_indices")
            if rows is None or not torch.equal(_rows_of(pointers), rows.long()):
                return NotImplemented
            values = call.argument(2, "values")
        made = call.pure()(*map(self._tape.stand_in, call.operands))
        return self._keep(made, _Entries(rows, columns, values))

    def _product(self, call: Call, matrix: Tensor, entries: _Entries) -> Tensor:
        dispatch, x = self._trace.dispatch, call.operands[1]
        how = _REDUCTIONS[call.argument(2, "reduce", default="sum")]
        entries = entries if how == "sum" else self._tidy(matrix, entries)
        column = (-1, *[1] * (x.ndim - 1))
        sent = dispatch(Tensor.index_select, x, 0, entries.columns)
        sent = dispatch(Tensor.mul, sent, dispatch(Tensor.reshape, entries.values, column))
        index = dispatch(Tensor.expand, dispatch(Tensor.reshape, entries.rows, column), sent.shape)
        zeros = sent.new_zeros(()).expand(len(matrix), *x.shape[1:])
        return dispatch(Tensor.scatter_reduce, zeros, 0, index, sent, how, include_self=False)

    def _sum(self, call: Call, entries: _Entries) -> Tensor | None:
        """Dense, where torch's is sparse. The model will ask for that next."""
        dim = call.argument(1, "dim")
        dims, matrix = dim if isinstance(dim, list | tuple) else [dim], call.operands[0]
        if len(dims) != 1 or type(dims[0]) is not int or matrix.ndim != 2:
            return None
        axis, dispatch = dims[0] % 2, self._trace.dispatch
        index = entries.rows if axis else entries.columns
        zeros = entries.values.new_zeros(matrix.shape[1 - axis])
        total = dispatch(Tensor.index_add, zeros, 0, index, entries.values)
        return dispatch(Tensor.unsqueeze, total, axis) if call.argument(2, "keepdim") else total

    def _part(self, call: Call, entries: _Entries) -> Tensor:
        dispatch, name = self._trace.dispatch, call.name.strip("_")
        real = call.func(*call.args)
        if name == "values":
            part = entries.values
        elif name == "indices":
            part = dispatch(torch.stack, [entries.rows, entries.columns])
        else:
            part = entries.rows if "row" in name else entries.columns
        if name in ("crow_indices", "ccol_indices"):
            origin = Origin(from_edges=True, runs_of=part, doubt=call.problem("counts edges"))
            return self._tape.note(real.clone(), origin)
        if part.shape != real.shape or (name != "values" and not torch.equal(part, real.to(part))):
            raise self._tape.refuse(call.problem("reads a sparse adjacency that has repeats"))
        return dispatch(Tensor.to, part, real.dtype)

    def _tidy(self, matrix: Tensor, entries: _Entries) -> _Entries:
        """In the order that torch now holds them in."""
        if entries.is_tidy:
            return entries
        dispatch, rows, columns = self._trace.dispatch, entries.rows.long(), entries.columns.long()
        by_column = matrix.layout == torch.sparse_csc
        cells = columns * len(matrix) + rows if by_column else rows * matrix.shape[1] + columns
        cells, cell_of = cells.unique(return_inverse=True)
        places = torch.arange(len(cell_of), device=cells.device)
        firsts = torch.zeros_like(cells).scatter_reduce_(
            0, cell_of, places, "amin", include_self=False
        )
        self._tape.note(firsts, Origin(from_edges=True))
        if len(cells) == len(cell_of):
            values = dispatch(Tensor.__getitem__, entries.values, firsts)
        else:
            zeros = entries.values.new_zeros(len(cells), *entries.values.shape[1:])
            values = dispatch(Tensor.index_add, zeros, 0, cell_of, entries.values)
        ends = (
            dispatch(Tensor.__getitem__, end, firsts) for end in (entries.rows, entries.columns)
        )
        return _Entries(*ends, values)  # type: ignore[call-arg]


def _rows_of(pointers: Tensor) -> Tensor:
    return torch.repeat_interleave(pointers.diff().long())
