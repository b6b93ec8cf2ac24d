"""A short rule over the counts of motifs that mimics the model."""

from dataclasses import dataclass
from itertools import combinations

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
    def fit(cls, counts: ndarray, wanted: ndarray, raises: list[bool]) -> "Rule":
        """`raises` says which way each motif moved the model when it was added or broken.

        Counts in the data can point the other way, through what goes with them. So the rule goes
        against `raises` only if that halves its errors, as for a model that wants exactly two.
        """
        free = cls._from_tree(counts, wanted)
        clauses = [[c for c in clause if c[2] == raises[c[0]]] for clause in free.clauses]
        if clauses == free.clauses:
            return free
        faithful = cls(clauses)._pruned(counts, wanted)
        is_needed = 2 * free._errors(counts, wanted) < faithful._errors(counts, wanted)
        return free if is_needed else faithful

    def _errors(self, counts: ndarray, wanted: ndarray) -> int:
        return int((self(counts) != wanted).sum())

    def _pruned(self, counts: ndarray, wanted: ndarray) -> "Rule":
        """The best choice among the clauses, of which a tree gives at most eight."""
        sizes = range(len(self.clauses) + 1)
        choices = [Rule(list(some)) for n in sizes for some in combinations(self.clauses, n)]
        return min(choices, key=lambda rule: rule._errors(counts, wanted))

    @classmethod
    def _from_tree(cls, counts: ndarray, wanted: ndarray) -> "Rule":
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

        clauses = [
            " and ".join(_phrase(clause, column, names[column]) for column in _columns(clause))
            for clause in self.clauses
        ]
        return f"The model says {target!r} if the graph has {', or '.join(clauses)}."


def _columns(clause: list[Condition]) -> list[int]:
    return sorted({column for column, *_ in clause})


def _phrase(clause: list[Condition], column: int, name: str) -> str:
    bounds = [(int(threshold), above) for of, threshold, above in clause if of == column]
    least = max((bound + 1 for bound, above in bounds if above), default=0)
    most = min((bound for bound, above in bounds if not above), default=None)
    if most is None:
        return name if least == 1 else f"at least {least} of {name}"
    if least == 0:
        return f"no {name}" if most == 0 else f"at most {most} of {name}"
    return f"exactly {least} of {name}" if least == most else f"{least} to {most} of {name}"
