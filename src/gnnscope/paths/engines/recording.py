"""Runs a model once, to record its dataflow with each message-passing call as a hop."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.nn import MessagePassing

from gnnscope.errors import GnnscopeError
from gnnscope.model import ModelRunner
from gnnscope.paths.engines.calls import CallRecorder
from gnnscope.paths.engines.fusion import fuse
from gnnscope.paths.engines.layers import BUILT_IN
from gnnscope.paths.engines.nesting import tensors_in
from gnnscope.paths.engines.opaque import Wirings, trace_opaque
from gnnscope.paths.engines.rules import Rule, find_rule
from gnnscope.paths.engines.steps import Record, Step, Untraceable
from gnnscope.paths.engines.tape import Tape
from gnnscope.paths.engines.trace import Trace
from gnnscope.paths.graph import TypedGraph
from gnnscope.paths.task import Task


class Recorder:
    """Records one model, on as many graphs as needed."""

    def __init__(self, runner: ModelRunner, task: Task) -> None:
        self._runner, self._task = runner, task
        self._wirings: Wirings = {}
        rules = {module: find_rule(module) for module in runner.modules()}
        self._layers = {m: rule for m, rule in rules.items() if rule or _is_one_layer(m)}

    def record(self, graph: TypedGraph, blind: bool = False) -> Record:
        """With `blind`, the model is shown false edges, so that any use the record misses shows."""
        tape, data = Tape(), copy.copy(graph.data)
        trace = Trace(tape, graph)
        for link in graph.links:
            store = graph.edge_store(link.key, data)
            # A tensor of its own for each relation, even where the data shares one.
            adjacency = store[link.attribute] * 0 if blind else store[link.attribute].detach()
            store[link.attribute] = tape.name_link(adjacency, link)
        embeddings: dict[Step, set[tuple[int, str]]] = defaultdict(set)
        try:
            output = self._runner(data, self._intercepting(trace, embeddings))
        except (GnnscopeError, Untraceable):
            raise
        except Exception as error:
            reason = f"the model fails while it is recorded ({type(error).__name__}: {error})"
            raise tape.refuse(reason) from error
        if tape.refusal is not None:
            raise tape.refusal
        scores = self._task.scores(output, graph)
        if id(scores) not in tape.live:
            raise Untraceable("the output does not come from a message-passing layer")
        record = Record(tape.steps, tape.live[id(scores)], embeddings, trace.attention)
        record.notes, record.needs_full_check = trace.notes, trace.needs_full_check
        for step in record.needed_for([record.output]):
            if step.fault is not None:
                raise Untraceable(step.fault)
        with torch.no_grad():
            fuse(record)
        return record

    @contextmanager
    def _intercepting(self, trace: Trace, embeddings: Any) -> Iterator[None]:
        # The runner puts back every attribute of every module after the pass.
        for layer, rule in self._layers.items():
            call = partial(self._call_layer, trace, embeddings, layer, layer.forward, rule)
            vars(layer)["forward"] = call
        counts = trace.graph.counts
        shapes = {(counts[link.receiver], counts[link.sender]) for link in trace.graph.links}
        with CallRecorder(trace.tape, shapes) as calls:
            yield
        # Writes into the user's tensors are about to be undone.
        with trace.tape.pause():
            for storage in calls.written & self._runner.own_memory(trace.graph.data):
                trace.tape.keep_constants_in(storage, forget=False)

    def _call_layer(
        self,
        trace: Trace,
        embeddings: Any,
        layer: Module,
        forward: Callable[..., Any],
        rule: Rule | None,
        /,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        tape = trace.tape
        if tape.paused:
            return forward(*args, **kwargs)
        with tape.pause():
            typed = _typed_inputs(trace, args, kwargs)
            steps = [(tape.follow(x), node_type) for x, node_type in typed]
        trace.layer = 1 + max((step.height for step, _ in steps), default=0)
        for step, node_type in steps:
            embeddings[step].add((trace.layer, node_type))
        trace.runs_user_code = rule not in BUILT_IN.values()
        out = rule(trace, layer, *args, **kwargs) if rule else NotImplemented
        trace.runs_user_code = True  # for a user's rule that has called this layer
        if out is not NotImplemented:
            return out
        if _is_one_layer(layer):
            return trace_opaque(trace, layer, forward, args, kwargs, self._wirings)
        return forward(*args, **kwargs)


def _is_one_layer(module: Module) -> bool:
    """A `MessagePassing` that holds others is only a container: the record goes into it."""
    return isinstance(module, MessagePassing) and not any(
        isinstance(inner, MessagePassing) for inner in module.modules() if inner is not module
    )


def _typed_inputs(trace: Trace, args: Any, kwargs: Any) -> list[tuple[Tensor, str]]:
    """The node embeddings that enter a layer, each with its node type."""
    x = args[0] if args else kwargs.get("x", kwargs.get("x_dict"))
    links = (trace.tape.links.get(id(tensor)) for tensor in tensors_in((args, kwargs)))
    link = next((link for link in links if link is not None), None)
    if isinstance(x, Mapping):
        typed = [(value, key) for key, value in x.items() if key in trace.graph.counts]
    elif link is not None:
        pair = x if isinstance(x, tuple | list) else [x]
        typed = list(zip(pair, (link.sender, link.receiver), strict=False))
    else:
        typed = []
    return [
        (x, node_type)
        for x, node_type in typed
        if isinstance(x, Tensor) and x.is_floating_point() and x.layout == torch.strided
    ]
