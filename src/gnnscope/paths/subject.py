"""The user's model and data, set up for cutting."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch

from gnnscope.errors import InputError
from gnnscope.model import Forward, ModelRunner
from gnnscope.model.fingerprint import while_reading
from gnnscope.paths.batches import Slice, list_graphs, load_slice, read_slices
from gnnscope.paths.catalog import Catalog
from gnnscope.paths.checkpoint import Checkpoint
from gnnscope.paths.options import Options, read_type_names
from gnnscope.paths.part import Part, PartMaker, Setup
from gnnscope.paths.remote import RemoteParts
from gnnscope.paths.workload import LocalParts, Parts, Workload


@dataclass(frozen=True)
class Request:
    """The arguments of `PathExplainer`. `graphs` are data, or functions that workers load it by."""

    model: Any
    forward: Forward | None
    graphs: list[Any]
    target: Any
    index: Any
    edge_label_index: Any
    engine: str
    memory: int | None
    node_names: Any
    edge_names: Any
    relation_names: Any
    checkpoint: Any
    client: Any
    options: Options


class Subject:
    def __init__(self, request: Request) -> None:
        self._loaders = [] if hasattr(request.graphs[0], "stores") else request.graphs
        if self._loaders and (request.index is not None or request.edge_label_index is not None):
            raise InputError(
                "With batches that workers load, choose the predictions inside each batch, "
                "not with index= or edge_label_index=."
            )
        self._watched = [] if self._loaders else request.graphs
        graphs = list_graphs(self._loaders[0]()) if self._loaders else request.graphs
        edge_names, relation_names = request.edge_names, request.relation_names
        if relation_names is None and "edge_type" in graphs[0].stores[0]:
            relation_names, edge_names = edge_names, None
        make_runner = partial(ModelRunner, request.model, request.forward)
        self._data_fingerprint, self._runner = while_reading(self._watched, make_runner)
        runner = self._runner
        task, slices = read_slices(
            runner, graphs, request.target, request.index, request.edge_label_index, relation_names
        )
        schema = slices[0].graph.schema
        options = replace(
            request.options,
            node_names=read_type_names("node_names", request.node_names, schema.node_types),
            edge_names=read_type_names("edge_names", edge_names, schema.relations),
        )
        setup = Setup(
            request.model, request.forward, task, request.engine, options.depth, request.memory
        )
        self._maker = PartMaker(setup, runner)
        self._slices = [] if self._loaders else slices
        self._parts = [self._maker.make(piece) for piece in self._slices if len(piece.rows)]
        parts: Parts = LocalParts(self._parts)
        if request.client is not None:
            parts = RemoteParts(request.client, setup, schema, self._loaders or self._parts)
        positions = [part.slice.positions for part in self._parts]
        order = torch.cat(positions).argsort() if positions else None
        self.work = Workload(parts, task, schema, options, order)
        self.work.check_paths()
        self.catalog = Catalog(self.work)
        if request.checkpoint is not None:
            described = repr((task, schema.relations, self.work.scorer.readout, options.tolerance))
            identity = hashlib.sha256("".join([described, *parts.ask(Part.digest)]).encode())
            self.work.checkpoint = Checkpoint(
                request.checkpoint, identity.hexdigest(), self.work.intact
            )
        self.ignore_logs()

    def ignore_logs(self) -> None:
        self._runner.fingerprint.ignore_logs()

    def has_changed(self) -> bool:
        """Whether the model or the data are no longer those that were set up."""
        data, is_new_model = while_reading(self._watched, self._runner.fingerprint.has_changed)
        return is_new_model or data != self._data_fingerprint

    def part_for(self, item: int) -> Part:
        """A part that holds only this node, edge or graph, whether `index` has it or not."""
        if self._loaders:
            batches = self.work.items.split(
                [len(summary.intact) for summary in self.work.summaries]
            )
            for load, items in zip(self._loaders, batches, strict=True):
                if item in items:
                    piece = load_slice(self._runner, load, self.work.task, self.work.schema)
                    return self._maker.make(_only(replace(piece, items=items), item))
        for piece in self._slices:
            if piece.items is not None and item in piece.items:
                only = _only(piece, item)
                known = next((part for part in self._parts if part.slice is piece), None)
                return known.narrowed(only) if known else self._maker.make(only)
        raise InputError(f"The model makes no prediction for {self.work.task.kind} {item}.")


def _only(piece: Slice, item: int) -> Slice:
    assert piece.items is not None
    rows = (piece.items == item).nonzero()[:1, 0]
    return replace(piece, rows=rows.to(piece.graph.device), positions=torch.zeros_like(rows))
