"""Splits or shortens a set of graphs, so that memory stays bounded whatever their size."""

from collections.abc import Iterator

import numpy as np
from numpy import ndarray

from gnnscope.graphs.core.arrays import offsets
from gnnscope.graphs.core.graphset import GraphSet

# In nodes plus edges.
BATCH_BULK = 50_000  # of a batch for the model, unless it holds one graph
WORKING_BULK = 300_000  # of the graphs that one step of a search works on


def chunks(bulk: ndarray, most: int, max_bulk: int = BATCH_BULK) -> Iterator[ndarray]:
    """Runs of at most `most` positions, whose bulk stays within the bound."""
    ptr, start = offsets(bulk), 0
    while start < len(bulk):
        reach = int(np.searchsorted(ptr, ptr[start] + max_bulk, side="right")) - 1
        stop = max(start + 1, min(start + most, reach))
        yield np.arange(start, stop)
        start = stop


def fitting(
    graphs: GraphSet, ids: ndarray, most: int, fewest: int = 0, bulk: int = WORKING_BULK
) -> ndarray:
    """The first of `ids`, as many as keep within the bounds on number and bulk."""
    room = int(np.searchsorted(graphs.bulk[ids].cumsum(), bulk))
    return ids[: min(most, max(room, fewest))]
