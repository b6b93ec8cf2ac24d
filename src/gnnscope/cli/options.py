"""Turns the text of options into the keywords of `gnnscope.explain`."""

import csv
from typing import Any

from gnnscope.errors import InputError, near_matches

_NAME_LISTS = ("class_names", "node_names", "edge_names", "relation_names", "atoms", "bonds")


def keywords_from(
    options: dict[str, Any], data: Any, from_script: dict[str, Any]
) -> dict[str, Any]:
    """The options that were given, over the keywords that the user's function returned."""
    given = {name: value for name, value in options.items() if value is not None}
    for name in given.keys() & set(_NAME_LISTS):
        given[name] = _names(given[name], data, name)
    keywords = from_script | given
    if "target" in given:
        keywords["target"] = _target(given["target"], data, keywords.get("class_names"))
    if "index" in given:
        keywords["index"] = _index(given["index"], data)
    return keywords


def _split(text: str) -> list[str]:
    """At commas, except within double quotes."""
    return [part.strip() for part in next(csv.reader([text], skipinitialspace=True), [])]


def _names(text: str, data: Any, option: str) -> list[str] | dict[Any, str]:
    """A list; or for the types of a heterogeneous graph, `type=label` pairs."""
    parts = _split(text)
    if not (option in ("node_names", "edge_names") and _is_typed(data)):
        return parts
    if not all("=" in part for part in parts):
        return parts
    labels = dict(part.split("=", 1) for part in parts)
    if option == "node_names":
        return labels
    edge_types = getattr(_one_graph(data), "edge_types", [])
    known = list(dict.fromkeys(relation for _, relation, _ in edge_types))
    for relation in labels.keys() - set(known):
        raise InputError(f"The data has no relation {relation!r}. {near_matches(relation, known)}")
    return {kind: labels[kind[1]] for kind in edge_types if kind[1] in labels}


def _target(text: str, data: Any, class_names: Any) -> Any:
    parts = _split(text)
    if _is_typed(data) or text in ("graph", "node"):
        return tuple(parts) if len(parts) > 1 else text
    named = list(class_names.values() if isinstance(class_names, dict) else class_names or ())
    return [int(part) if part.isdecimal() and part not in named else part for part in parts]


def _index(text: str, data: Any) -> Any:
    """Numbers, an attribute of the whole graph, or a name for the explainer to look up by type."""
    parts = _split(text)
    if parts and all(map(str.isdecimal, parts)):
        return [int(part) for part in parts]
    return data.stores[0].get(text, text) if hasattr(data, "stores") else text


def _one_graph(data: Any) -> Any:
    graphs = getattr(data, "dataset", data)
    return graphs if hasattr(graphs, "stores") else graphs[0]


def _is_typed(data: Any) -> bool:
    from gnnscope.overview.inputs import is_for_paths

    return is_for_paths(data, None)
