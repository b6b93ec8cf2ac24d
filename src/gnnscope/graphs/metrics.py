"""Measures a set of generated graphs against the model and against the real class."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy import ndarray

from gnnscope.graphs.core.arrays import first_of_each, share, spread
from gnnscope.graphs.core.graphset import GraphSet
from gnnscope.graphs.core.identity import Catalogue, fingerprints
from gnnscope.graphs.core.structure import component_counts
from gnnscope.graphs.domain import Domain
from gnnscope.graphs.goals import Goal
from gnnscope.graphs.oracle import Answers
from gnnscope.graphs.results import NOT_CHECKED

_NEIGHBOURS = 5
_COVERAGE_SAMPLE = 300


def describe(
    domain: Domain, goal: Goal, graphs: GraphSet, answers: Answers, valid: ndarray, sizes: ndarray
) -> pd.DataFrame:
    """One row for each graph. `sizes` are those of the real class."""
    prints = fingerprints(graphs)
    distinct = Catalogue().add(graphs, prints)
    novel = ~domain.catalogue.holds(graphs, prints)
    connected = component_counts(graphs) == 1
    whole = connected | (not domain.expects_connected)
    columns = goal.columns(answers) | {
        "nodes": graphs.sizes,
        "edges": graphs.edge_counts,
        "usable": goal.accepts(answers) & distinct & novel & whole & valid,
        "distinct": distinct,
        "novel": novel,
        "connected": connected,
        "in_range": (sizes.min() <= graphs.sizes) & (graphs.sizes <= sizes.max()),
    }
    return pd.DataFrame(columns | ({"valid": valid} if domain.checks_validity else {}))


def summarise(domain: Domain, table: pd.DataFrame, is_member: ndarray) -> dict[str, Any]:
    return {
        "accuracy": share(is_member),
        "diversity": share(table["distinct"]),
        "novelty": share(table["novel"]),
        "connected": share(table["connected"]),
        "valid": share(table["valid"]) if domain.checks_validity else NOT_CHECKED,
        "real_valid": domain.real_valid,
        "usable": share(table["usable"]),
        "in_range": share(table["in_range"]),
    }


def resemblance(domain: Domain, graphs: GraphSet, like: ndarray) -> dict[str, float]:
    """Each distance to the inputs `like` is 0 for equal distributions and 1 for disjoint ones."""
    if len(graphs) == 0:
        names = ("coverage", "type_distance", "degree_distance", "size_distance")
        return dict.fromkeys(names, float("nan"))
    real = domain.real.take(like)
    return {
        "coverage": _coverage(domain, graphs, like),
        "type_distance": float(np.abs(_gaps(graphs.node_types, real.node_types)).sum() / 2),
        "degree_distance": float(np.abs(_gaps(graphs.degrees, real.degrees)).sum() / 2),
        "size_distance": float(np.abs(_gaps(graphs.sizes, real.sizes).cumsum()).max()),
    }


def top_source_share(sources: ndarray) -> float:
    if len(sources) == 0:
        return float("nan")
    return float(np.unique(sources[sources >= 0], return_counts=True)[1].max(initial=0)) / len(
        sources
    )


def _gaps(a: ndarray, b: ndarray) -> ndarray:
    bins = max(a.max(), b.max()) + 1
    return np.bincount(a, minlength=bins) / len(a) - np.bincount(b, minlength=bins) / len(b)


def _coverage(domain: Domain, graphs: GraphSet, like: ndarray) -> float:
    """The share of real graphs that have a generated one as near as their fifth real neighbour.

    This is the coverage of Naeem et al. (ICML 2020), on counts of small patterns.
    """
    like = like[spread(len(like), _COVERAGE_SAMPLE)]
    real = domain.real.take(like[first_of_each(domain.prints[like])])
    ours, theirs = (
        torch.from_numpy(domain.describe(g, with_sources=False)) for g in (graphs, real)
    )
    radii = torch.cdist(theirs, theirs).kthvalue(min(_NEIGHBOURS + 1, len(real))).values
    return share(torch.cdist(theirs, ours).min(1).values <= radii)
