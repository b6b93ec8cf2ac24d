"""Slow, literal definitions to hold the engines against. They share no code with them."""

from functools import cache

import torch


def tuples(paths):
    return {getattr(path, "edge_types", path) for path in paths}


@torch.no_grad()
def expand_trees(model, data, paths):
    """Builds each prediction's tree of messages, and calls the layers on one star at a time."""
    cut = tuples(paths)

    @cache
    def embed(node_type, node, layers, route):
        if layers == 0:
            return data[node_type].x[node]
        rows = {t: [torch.zeros_like(data[t].x[0])] for t in data.node_types}
        rows[node_type][0] = embed(node_type, node, layers - 1, route)
        edges, attributes = {}, {}
        for relation in data.edge_types:
            src, dst = data[relation].edge_index
            onward = (*route, relation)
            arriving = (dst == node) & (relation[2] == node_type) & (onward not in cut)
            first = len(rows[relation[0]])
            for sender in src[arriving].tolist():
                rows[relation[0]].append(embed(relation[0], sender, layers - 1, onward))
            senders = torch.arange(first, len(rows[relation[0]]))
            edges[relation] = torch.stack([senders, torch.zeros_like(senders)])
            if model.reads:
                attributes[relation] = data[relation][model.reads][arriving]
        extra = {f"{model.reads}_dict": attributes} if model.reads else {}
        stacked = {t: torch.stack(values) for t, values in rows.items()}
        return model.layer(layers - 1, stacked, edges, **extra)[node_type][0]

    nodes = range(data[model.target].num_nodes)
    top = torch.stack([embed(model.target, node, len(model.convs), ()) for node in nodes])
    return model.decode({model.target: top})


@torch.no_grad()
def spare_by_spare(model, data, paths):
    """A spare embedding of a whole type for each route and layer, on schemas like DBLP's."""
    cut = tuples(paths)

    @cache
    def embed(node_type, layers, route):
        if layers == 0:
            return data[node_type].x
        h, edges = data.x_dict, data.edge_index_dict
        h[node_type] = embed(node_type, layers - 1, route)
        for relation in (r for r in data.edge_types if r[2] == node_type):
            if (*route, relation) in cut:
                edges[relation] = edges[relation][:, :0]
            else:
                h[relation[0]] = embed(relation[0], layers - 1, (*route, relation))
        return model.layer(layers - 1, h, edges)[node_type]

    return model.decode({model.target: embed(model.target, len(model.convs), ())})


@torch.no_grad()
def flat_trees(step, x, data, depth, paths, names):
    """For a flat graph. `step(layer, x, edge_index, edge_type)` runs one layer on a star."""
    cut = {tuple(names.index(hop[1]) for hop in path) for path in tuples(paths)}
    edges = list(zip(*data.edge_index.tolist(), data.edge_type.tolist(), strict=True))

    @cache
    def embed(node, layers, route):
        if layers == 0:
            return x[node]
        arriving = [(s, r) for s, d, r in edges if d == node and (*route, r) not in cut]
        rows = [embed(node, layers - 1, route)]
        rows += [embed(sender, layers - 1, (*route, r)) for sender, r in arriving]
        senders = torch.arange(1, len(rows))
        index = torch.stack([senders, torch.zeros_like(senders)])
        kinds = torch.tensor([r for _, r in arriving], dtype=torch.long)
        return step(layers - 1, torch.stack(rows), index, kinds)[0]

    return torch.stack([embed(node, depth, ()) for node in range(data.num_nodes)])


def list_walks(data, node_type, node, depth):
    """Every walk from a node, as (edge types, nodes)."""
    walks = []
    for relation in (r for r in data.edge_types if r[2] == node_type and depth):
        src, dst = data[relation].edge_index
        for sender in src[dst == node].tolist():
            walks.append(((relation,), (node, sender)))
            further = list_walks(data, relation[0], sender, depth - 1)
            walks += [((relation, *path), (node, *nodes)) for path, nodes in further]
    return walks


def sparsity(walks_by_prediction, paths):
    cut = tuples(paths)
    shares = [
        sum(any(path[: len(c)] == c for c in cut) for path, _ in walks) / max(1, len(walks))
        for walks in walks_by_prediction
    ]
    return 1 - sum(shares) / len(shares)
