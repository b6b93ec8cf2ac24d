"""Rewrites a record to compute the same with fewer large values.

`to_hetero` and `HeteroConv` give each relation a root term and a partial sum, each with a row for
every node. Fused, a layer's output is one sum of its hops and one root term, activation included.
"""

from collections import Counter, defaultdict
from collections.abc import Callable
from itertools import chain
from typing import Any

from gnnscope.paths.engines import dense
from gnnscope.paths.engines.steps import Hop, Record, Step, constant

MOST_TERMS = 8  # a longer sum stays a tree, so that a change to one term adds up only a few again


def fuse(record: Record) -> None:
    watched = [record.output, *record.embeddings, *chain(*record.attention.values())]
    steps = record.needed_for(watched)
    readers = Counter(source for step in steps for source in step.inputs)
    readers.update(watched)
    private = {step for step in steps if readers[step] == 1 and _is_by_rows(step)}
    record.steps = []
    for step in steps:
        if step.function is dense.add_up and _is_by_rows(step):
            record.steps += _flatten_sum(step, private)
        record.steps.append(step)
    for step in filter(_is_by_rows, record.steps):
        _absorb_source(step, private)
    record.steps = record.needed_for(watched)


def _is_by_rows(step: Step) -> bool:
    axes = step.input_axes
    plain = axes is not None and step.axis == 0 and not any(axes) and not isinstance(step, Hop)
    return plain and not step.is_view


def _flatten_sum(total: Step, private: set[Step]) -> list[Step]:
    """Take in the sums that only this one reads. Returns the new steps that it needs."""
    terms = list(total.inputs)
    added: list[Step] = []
    for inner in total.inputs:
        if inner in private and inner.function is dense.add_up:
            wider = [term for term in terms if term is not inner] + list(inner.inputs)
            if len({_mapped_input(term, private) or term for term in wider}) <= MOST_TERMS:
                terms = wider
    maps: dict[Step, list[Step]] = defaultdict(list)
    for term in terms:
        if source := _mapped_input(term, private):
            maps[source].append(term)
    for source, parts in maps.items():
        if len(parts) > 1:
            added += _merge_maps(source, parts)
            private.add(added[-1])
            terms = [term for term in terms if term not in parts] + added[-1:]
    total.inputs, total.input_axes = tuple(terms), (0,) * len(terms)
    return added


def _mapped_input(step: Step, private: set[Step]) -> Step | None:
    """`x`, if this step is a linear map of it with constant weights."""
    is_map = step in private and step.function is dense.linear
    return step.inputs[0] if is_map and all(s.value is not None for s in step.inputs[1:]) else None


def _merge_maps(source: Step, maps: list[Step]) -> list[Step]:
    """The weights of one map that is the sum of these, and then that map."""
    groups = ([m.inputs[n].value for m in maps if len(m.inputs) > n] for n in (1, 2))
    weights = [constant(dense.add_up(*group)) for group in groups if group]  # type: ignore[arg-type]
    axes, like = (0, *[None] * len(weights)), maps[0]
    merged = Step("linear", dense.linear, (source, *weights), axes, size=like.size)
    merged.row_bytes = like.row_bytes
    return [*weights, merged]


def _absorb_source(step: Step, private: set[Step]) -> None:
    """A step that reads one computed value changes just when it does, so the two can be one."""
    computed = [n for n, source in enumerate(step.inputs) if source.value is None]
    if len(computed) != 1 or (source := step.inputs[place := computed[0]]) not in private:
        return
    axes, own = step.input_axes or (), source.input_axes or ()
    if axes[place] == 0:
        step.function = _composed(step.function, source.function, place, len(source.inputs))
        step.inputs = (*step.inputs[:place], *source.inputs, *step.inputs[place + 1 :])
        step.input_axes = (*axes[:place], *own, *axes[place + 1 :])
        step.inner_bytes = max(step.inner_bytes, source.inner_bytes, source.row_bytes)
        step.runs_user_code |= source.runs_user_code


def _composed(outer: Any, inner: Any, place: int, count: int) -> Callable[..., Any]:
    end = place + count
    return lambda *inputs: outer(*inputs[:place], inner(*inputs[place:end]), *inputs[end:])
