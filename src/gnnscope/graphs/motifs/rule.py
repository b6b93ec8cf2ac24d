"""A short rule over the counts of motifs that mimics the model."""

from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from gnnscope.graphs.learners import Condition, Tree

_DEPTH = 3


def _holds(clause: list[Condition], counts: ndarray) -> ndarray:
    met = [(counts[:, column] > threshold) == above for column, threshold, above in clause]
    return np.all([np.ones(len(counts), bool), *met], axis=0)


@dataclass(frozen=True)
class Rule:
    """True where all conditions of any one clause hold."""

    clauses: list[list[Condition]]

    @classmethod
    def fit(cls, counts: ndarray, wanted: ndarray) -> "Rule":
        tree = Tree.fit(counts, wanted.astype(np.int64), _DEPTH, price=max(1, len(wanted) / 100))
        clauses, says = list(tree.paths(1)), tree(counts) == 1
        for clause in clauses:  # a path through a tree repeats what earlier clauses rule out
            for condition in list(clause):
                shorter = [other for other in clause if other != condition]
                if says[_holds(shorter, counts)].all():
                    clause[:] = shorter
        return cls([c for i, c in enumerate(clauses) if c not in clauses[:i]])

    def __call__(self, counts: ndarray) -> ndarray:
        return np.any([np.zeros(len(counts), bool), *(_holds(c, counts) for c in self.clauses)], 0)

    def text(self, target: str, names: list[str]) -> str:
        if not self.clauses or not all(self.clauses):
            return f"No short rule over these motifs predicts {target!r} better than a constant."

        def phrase(column: int, threshold: float, above: bool) -> str:
            least, name = int(threshold) + 1, names[column]
            if least == 1:
                return name if above else f"no {name}"
            return f"{'at least' if above else 'fewer than'} {least} of {name}"

        clauses = [" and ".join(phrase(*condition) for condition in c) for c in self.clauses]
        return f"The model says {target!r} if the graph has {', or '.join(clauses)}."
