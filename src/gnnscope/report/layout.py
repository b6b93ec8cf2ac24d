"""Places the nodes of a graph so that distances on paper follow distances in the graph."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, dijkstra

from gnnscope.graphs.results import Sketch

ASPECT = 0.78  # the height of a picture whose width is 1
# Past this many nodes, distances are taken from a few pivots only, and the cost stays linear.
_MOST_EXACT = 200
_PIVOTS = 24


@dataclass(frozen=True)
class Cell:
    """One place in a gallery."""

    sketch: Sketch | None
    caption: str
    like: Sketch | None = None  # a graph one edit away, whose orientation this one takes
    is_motif: bool = False


def positions(num_nodes: int, edges: np.ndarray) -> np.ndarray:
    """`[num_nodes, 2]` in units of about one edge. Components lie side by side, largest first."""
    weights = np.ones(len(edges))
    adjacency = coo_array((weights, edges.T.astype(np.int32)), (num_nodes, num_nodes)).tocsr()
    _, labels = connected_components(adjacency, directed=False)
    order = np.argsort(labels, kind="stable")
    parts = sorted(np.split(order, np.cumsum(np.bincount(labels))[:-1]), key=len, reverse=True)
    placed = np.zeros((num_nodes, 2))
    for nodes in parts:
        if len(nodes) == 2:
            placed[nodes[1], 0] = 1
        elif len(nodes) > 2:
            placed[nodes] = _connected(adjacency if len(parts) == 1 else adjacency[nodes][:, nodes])
    if len(parts) > 1:
        _shelve(placed, parts)
    return placed


def turned_like(placed: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """`placed`, turned or mirrored to resemble a layout of nearly the same nodes."""
    shared = min(len(placed), len(reference))
    if not 1 < shared <= _MOST_EXACT:
        return placed
    # Which node was added or removed is not known, so try each.
    gaps = np.arange(shared + 1)[:, None] if len(placed) != len(reference) else np.array([[shared]])
    skipping = np.arange(shared) + (np.arange(shared) >= gaps)
    ours, theirs = (
        points[skipping] if len(points) > shared else points[None] for points in (placed, reference)
    )
    ours, theirs = (points - points.mean(1, keepdims=True) for points in (ours, theirs))
    left, _, right = np.linalg.svd(ours.transpose(0, 2, 1) @ theirs)
    misfit = ((ours @ left @ right - theirs) ** 2).sum((1, 2))
    return placed @ (left @ right)[misfit.argmin()]


def _connected(adjacency: coo_array) -> np.ndarray:
    size = adjacency.shape[0]
    pivots = (
        np.arange(size) if size <= _MOST_EXACT else np.linspace(0, size - 1, _PIVOTS, dtype=int)
    )
    distances = dijkstra(adjacency, directed=False, unweighted=True, indices=pivots).T
    # Classical scaling gives the start; a little noise parts nodes with equal distances.
    squares = distances**2
    centred = squares - squares.mean(0) - squares.mean(1, keepdims=True) + squares.mean()
    directions, strengths, _ = np.linalg.svd(centred, full_matrices=False)
    placed = directions[:, :2] * np.sqrt(strengths[:2] / 2 * np.sqrt(size / len(pivots)))
    placed += np.random.default_rng(0).normal(0, 0.05, placed.shape)
    if size <= _MOST_EXACT:
        placed = _reduce_stress(placed, distances)
    placed -= placed.mean(0)
    return placed @ np.linalg.svd(placed, full_matrices=False)[2].T


def _reduce_stress(start: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Stress majorisation (Gansner, Koren and North, 2004), with points as complex numbers."""
    inverse = np.divide(1, distances, out=np.zeros_like(distances), where=distances > 0)
    weights = inverse**2
    solve = np.linalg.inv(np.diag(weights.sum(1)) - weights + 1 / len(start))
    points = start[:, 0] + 1j * start[:, 1]
    for _ in range(80 if len(start) <= 60 else 25):
        pull = inverse / (np.abs(points[:, None] - points) + 1e-9)
        points = solve @ (pull.sum(1) * points - pull @ points)
    return np.column_stack([points.real, points.imag])


def _shelve(placed: np.ndarray, parts: list[np.ndarray]) -> None:
    sizes = np.array([np.ptp(placed[nodes], axis=0) + 0.8 for nodes in parts])
    shelf = max(sizes[:, 0].max(), 1.2 * np.sqrt(sizes.prod(1).sum()))
    x = y = height = 0.0
    for nodes, size in zip(parts, sizes, strict=True):
        if x + size[0] > shelf:
            x, y, height = 0.0, y - height, 0.0
        placed[nodes] += [x - placed[nodes, 0].min(), y - placed[nodes, 1].max()]
        x, height = x + size[0], max(height, size[1])
