"""The most that the explainer takes on. Input past these is refused before any work is done."""

from gnnscope.errors import InputError

MAX_GRAPHS = 1_000_000
MAX_PROTOTYPES = 100_000
MAX_BOUNDARY_GRAPHS = 5_000
MAX_QUERIES = 5_000_000
# In nodes plus columns of `edge_index`.
MAX_GRAPH_SIZE = 200_000
MAX_INPUT_SIZE = 50_000_000
MAX_RESULT_SIZE = 20_000_000

_SAMPLE = "Pass a random sample: a few thousand graphs are plenty."


def check_graph_count(count: int) -> None:
    if count > MAX_GRAPHS:
        raise InputError(f"The input is past the limit of {MAX_GRAPHS:,} graphs. {_SAMPLE}")


def check_input(position: int, size: int, total: int) -> None:
    """`total` is the size of the graphs up to and with this one."""
    check_graph_count(position + 1)
    if size > MAX_GRAPH_SIZE:
        raise InputError(
            f"Graph {position} has {size:,} nodes plus edges, past the limit of "
            f"{MAX_GRAPH_SIZE:,}. Leave it out."
        )
    if total > MAX_INPUT_SIZE:
        raise InputError(
            f"The first {position + 1:,} graphs are past the limit of {MAX_INPUT_SIZE:,} nodes "
            f"plus edges in all. {_SAMPLE}"
        )


def check_result(n: int, size: float) -> None:
    """`size` is that of a typical graph."""
    if n * size > MAX_RESULT_SIZE:
        raise InputError(
            f"n={n:,} graphs of about {size:,.0f} nodes plus edges are past the limit of "
            f"{MAX_RESULT_SIZE:,} in all. Ask for at most {int(MAX_RESULT_SIZE / size):,}."
        )
