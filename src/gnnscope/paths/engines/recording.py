"""Runs a model once, to record its dataflow with each message-passing call as a hop."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.jit import ScriptModule
from torch.nn import Module
from torch_geometric.nn import MessagePassing

from gnnscope.errors import GnnscopeError
from gnnscope.model import ModelRunner
from gnnscope.paths.engines import scatters
from gnnscope.paths.engines.calls import UNSEEN, CallRecorder
from gnnscope.paths.engines.fusion import fuse
from gnnscope.paths.engines.kernels import watching_kernels
from gnnscope.paths.engines.layers import BUILT_IN
from gnnscope.paths.engines.nesting import tensors_in
from gnnscope.paths.engines.opaque import trace_opaque
from gnnscope.paths.engines.origins import FEATURES, Origin, Untraceable
from gnnscope.paths.engines.outputs import check_output
from gnnscope.paths.engines.row_calls import on_rows
from gnnscope.paths.engines.rules import Rule, find_rule, why_rules_may_differ
from gnnscope.paths.engines.steps import Record, Step
from gnnscope.paths.engines.trace import Declined, Trace
from gnnscope.paths.graph import TypedGraph
from gnnscope.paths.task import Task

_EDGES_AS_NODES = "the model takes its edge list for the features of nodes"


class Recorder:
    """Records one model, on as many graphs as needed."""

    def __init__(self, runner: ModelRunner, task: Task) -> None:
        self._runner, self._task = runner, task
        self._rules = {module: find_rule(module) for module in runner.modules()}
        # Layers whose inside cannot be followed, by class, each with the reason.
        self._opaque: dict[type, Untraceable] = {}

    def record(self, graph: TypedGraph) -> Record:
        backward: Untraceable | None = None
        while True:
            try:
                return self._record(_Pass(graph, self._task, self._opaque, backward is not None))
            except Untraceable as error:
                kind = type(error.layer)
                if error.goes_backward and backward is None:
                    backward = error  # on an undirected graph, either way is along an edge
                elif error.goes_backward or not _is_one_layer(error.layer):
                    raise (backward if error.goes_backward and backward else error) from None
                elif kind in self._opaque:
                    raise self._opaque[kind] from None
                else:
                    self._opaque[kind] = error

    def call_as_a_whole(self, layers: set[Any], reason: Untraceable) -> bool:
        """Stop following the inside of these layers. False if that is no remedy."""
        kinds = {type(layer) for layer in layers if _is_one_layer(layer)} - self._opaque.keys()
        self._opaque.update(dict.fromkeys(kinds, reason))
        return bool(kinds)

    def _record(self, run: "_Pass") -> Record:
        try:
            output = self._runner(run.graph.data, partial(run.watch, self._rules))
        except (GnnscopeError, Untraceable):
            raise
        except Exception as error:
            raise run.fail(error) from error
        trace = run.trace
        if trace.tape.refusal is not None:
            raise trace.tape.refusal
        scores = self._task.scores(output, run.graph)
        record = Record(trace.tape.steps, trace.tape.step_of(scores), run.inputs, trace.attention)
        check_output(trace, record, scores)
        record.notes, record.left_torch = trace.notes, trace.left_torch
        record.why_check = trace.why_check or why_rules_may_differ()
        record.has_hops_outside_layers = trace.has_hops_outside_layers
        # Code around the layers is no part of what a receiver computes, unless it has the hops.
        around = set() if trace.has_hops_outside_layers else {None}
        record.counts_edges_in = trace.counts_edges_in - around
        if trace.degrees.in_use:
            trace.degrees.assign_layers(record)
        with torch.no_grad():
            fuse(record)
        return record


class _Pass:
    """One attempt, in which the model's layers and torch calls are intercepted."""

    def __init__(
        self, graph: TypedGraph, task: Task, opaque: Mapping[type, Any], backward: bool
    ) -> None:
        self.graph, self._opaque = graph, opaque
        self._new_trace = partial(Trace, graph, task, backward)
        self.trace = self._new_trace()
        self.inputs: dict[Step, set[tuple[int, str]]] = defaultdict(set)

    def fail(self, error: Exception) -> Untraceable:
        reason = f"the model fails while it is recorded ({type(error).__name__}: {error})"
        return self.trace.tape.refuse(reason)

    @contextmanager
    def watch(self, rules: Mapping[Module, Rule | None], data: Any) -> Iterator[None]:
        self.trace = trace = self._new_trace()
        self.inputs.clear()
        _note_inputs(trace, data)
        calls, patched = CallRecorder(trace), []
        try:
            for module, rule in rules.items():
                if handle := self._handler(calls, module, rule):
                    patched.append((vars(module), vars(module).get("forward")))
                    vars(module)["forward"] = partial(self._unless_paused, handle, module.forward)
            with watching_kernels(calls.on_kernel, yields=True), calls:
                yield
        finally:
            trace.tape.paused = True
            for attributes, forward in patched:
                attributes.pop("forward", None)
                attributes.update({"forward": forward} if forward else {})

    def _handler(self, calls: CallRecorder, module: Module, rule: Rule | None) -> Any:
        if rule or _is_one_layer(module):
            return partial(self._call_layer, module, rule)
        if scatters.is_dense_aggregation(module):
            return partial(self._call_aggregation, calls, type(module).__name__)
        is_scripted = isinstance(module, ScriptModule) and hasattr(module, "forward")
        return partial(self._call_scripted, calls) if is_scripted else None

    def _unless_paused(self, handle: Any, forward: Any, /, *args: Any, **kwargs: Any) -> Any:
        return forward(*args, **kwargs) if self.trace.tape.paused else handle(forward, args, kwargs)

    def _call_layer(
        self, layer: Module, rule: Rule | None, forward: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        trace, tape = self.trace, self.trace.tape
        outer = tape.layer, trace.layer, trace.runs_user_code
        try:
            tape.layer = layer
            with tape.pause():
                self._enter(layer, args, kwargs)
            trace.runs_user_code = rule not in BUILT_IN.values()
            if rule is not None:
                with suppress(Declined):
                    if (out := rule(trace, layer, *args, **kwargs)) is not NotImplemented:
                        if trace.runs_user_code:
                            trace.require_check("a rule of your own")
                        return out
            trace.runs_user_code = True
            if type(layer) in self._opaque:
                return trace_opaque(trace, layer, forward, args, kwargs)
            return forward(*args, **kwargs)
        except (GnnscopeError, Untraceable):
            raise
        except Exception as error:
            raise self.fail(error) from error
        finally:
            tape.layer, trace.layer, trace.runs_user_code = outer

    def _enter(self, layer: Module, args: Any, kwargs: Any) -> None:
        """Note the node embeddings that enter a layer, for the baselines."""
        trace, tape = self.trace, self.trace.tape
        links = [link for x in tensors_in((args, kwargs)) if (link := trace.find_link(x))]
        x = args[0] if args else kwargs.get("x", kwargs.get("x_dict"))
        if isinstance(x, Mapping):
            typed = [(value, key) for key, value in x.items() if key in trace.graph.counts]
        else:
            pair = x if isinstance(x, tuple | list) else [x]
            ends = (links[0].sender, links[0].receiver) if links else ()
            typed = list(zip(pair, ends, strict=False))
        entering = [
            (tape.follow(x, tape.nodes_of(x)), node_type)
            for x, node_type in typed
            if _is_embedding(x, trace.graph.counts[node_type], layer) and not tape.origin_of(x).axis
        ]
        trace.layer = 1 + max((step.height for step, _ in entering), default=0)
        for step, node_type in entering:
            self.inputs[step].add((trace.layer, node_type))

    def _call_aggregation(
        self, calls: CallRecorder, name: str, forward: Any, args: Any, kwargs: Any
    ) -> Any:
        with self.trace.tape.pause(runs_user_code=True):
            return scatters.aggregate(self.trace, calls.describe(name, forward, args, kwargs))

    def _call_scripted(self, calls: CallRecorder, forward: Any, args: Any, kwargs: Any) -> Any:
        """A scripted module is one call, whose inside is not seen."""
        trace = self.trace
        with trace.tape.pause():
            call = calls.describe("a scripted module", forward, args, kwargs)
            if any(origin.from_edges for origin in call.origins):
                raise trace.tape.refuse(UNSEEN)
            trace.require_check("a scripted module")
            if any(origin.has_rows for origin in call.origins):
                return on_rows(trace, call, may_branch=True)
            return calls.on_constants(call)


def _note_inputs(trace: Trace, data: Any) -> None:
    graph, tape = trace.graph, trace.tape
    with tape.pause():
        for node_type in graph.counts:
            store = graph.node_store(node_type, data)
            for name in graph.node_attributes(node_type):
                if name == "x" or not trace.could_be_adjacency(store[name]):
                    tape.note(store[name], FEATURES)
        for link in graph.links:
            adjacency = graph.edge_store(link.key, data)[link.attribute]
            origin = Origin(from_edges=True, doubt=Untraceable(_EDGES_AS_NODES))
            tape.name_link(tape.note(adjacency, origin), link)


def _is_one_layer(module: Any) -> bool:
    """A `MessagePassing` that holds others is only a container: the record goes into it."""
    return isinstance(module, MessagePassing) and not any(
        isinstance(inner, MessagePassing) for inner in module.modules() if inner is not module
    )


def _is_embedding(x: Any, count: int, layer: Module) -> bool:
    if not (isinstance(x, Tensor) and x.is_floating_point() and x.layout == torch.strided):
        return False
    return x.shape[:1] == (count,) and (x.ndim < 3 or getattr(layer, "node_dim", 0) % x.ndim == 0)
