"""Whether a record proves its output: every step is known, and each row is its own item's."""

import torch
from torch import Tensor

from gnnscope.model.readout import refuse_ids
from gnnscope.paths.engines.origins import Kind, Untraceable, node_numbers
from gnnscope.paths.engines.steps import Hop, Record, Step
from gnnscope.paths.engines.trace import Trace


def check_output(trace: Trace, record: Record, scores: Tensor) -> None:
    """Raises `Untraceable` with the first step that is neither a hop nor a statistic."""
    output, task = record.output, trace.task
    needed = record.needed_for([output])
    hops = [step for step in needed if isinstance(step, Hop)]
    sent = set(record.needed_for(hops))
    for step in (step for step in needed if step.fault is not None):
        assert step.fault is not None
        if not (task.kind == "graph" and step.fault.in_readout and step not in sent):
            if not scores.is_floating_point() and scores.ndim == 2 and scores.shape[1] > 1:
                refuse_ids()
            raise step.fault
    origin = output.origin
    if origin.on_edges and task.kind != "edge":
        raise origin.doubt or Untraceable("the output has a row for each edge")
    if task.kind == "graph" or _has_own_rows(trace, output):
        return
    raise origin.doubt or Untraceable(f"the output's rows are not those of each {task.kind}")


def _has_own_rows(trace: Trace, step: Step) -> bool:
    origin = step.origin
    if not origin.has_rows:
        return origin.doubt is None
    if origin.axis or (origin.kind is Kind.PICKED and origin.owners is None):
        return False
    first_rows = torch.arange(step.size, device=trace.graph.device)
    owners = first_rows if origin.owners is None else origin.owners
    if trace.task.kind == "edge":
        return trace.links_at([owners]) is not None
    return torch.equal(node_numbers(owners), first_rows)
