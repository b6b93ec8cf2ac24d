"""Algorithm 1 of the path-exclusion paper, written plainly: the reference for equality and speed.

It runs one normal pass, and one spare layer call for each node of the tree of cut paths. Spare
embeddings are swapped in by node type, so it suits schemas like DBLP's and IMDB's, with one
relation between any two types and none within a type. The first layer follows the paper's eq. 2.
"""

import torch


@torch.no_grad()
def algorithm1(model, data, paths):
    """The output of a `LayeredModel` with these full-length paths (tuples of edge types) cut."""
    depth, edges = len(model.convs), data.edge_index_dict
    normal, spares = model.encode(data.x_dict), {}
    for k in range(depth):
        next_spares = {}
        for node in {path[: depth - 1 - k] for path in paths}:
            branches = {path[len(node)] for path in paths if path[: len(node)] == node}
            if k == 0:
                kept = {r: index[:, :0] if r in branches else index for r, index in edges.items()}
                next_spares[node] = model.layer(k, normal, kept)
            else:
                swapped = {r[0]: spares[(*node, r)][r[0]] for r in branches}
                next_spares[node] = model.layer(k, normal | swapped, edges)
        normal, spares = model.layer(k, normal, edges), next_spares
    return model.decode(spares.get((), normal))
