"""See what a trained graph neural network has learned as a whole."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from gnnscope.errors import GnnscopeError, InputError, ModelError, RefusalError

if TYPE_CHECKING:
    from gnnscope.graphs.explainer import GraphExplainer
    from gnnscope.overview import explain
    from gnnscope.paths.engines.rules import register_rule
    from gnnscope.paths.explainer import PathExplainer
    from gnnscope.paths.metapath import MetaPath
    from gnnscope.paths.results import compare_rankings
    from gnnscope.storage import load

__version__ = version("gnnscope")

# Imported on first use, so that `gnnscope --help` does not wait for torch.
_HOMES = {
    "GraphExplainer": "gnnscope.graphs.explainer",
    "MetaPath": "gnnscope.paths.metapath",
    "PathExplainer": "gnnscope.paths.explainer",
    "compare_rankings": "gnnscope.paths.results",
    "explain": "gnnscope.overview",
    "load": "gnnscope.storage",
    "register_rule": "gnnscope.paths.engines.rules",
}

__all__ = [
    "GnnscopeError",
    "GraphExplainer",
    "InputError",
    "MetaPath",
    "ModelError",
    "PathExplainer",
    "RefusalError",
    "compare_rankings",
    "explain",
    "load",
    "register_rule",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gnnscope' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
