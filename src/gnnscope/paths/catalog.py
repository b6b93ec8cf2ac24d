"""Which meta-paths there are, and how much of the graph's walks a cut takes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property
from math import comb

import numpy as np

from gnnscope.errors import InputError
from gnnscope.paths.states import Path
from gnnscope.paths.walks import INSTANCES, OWN_SHARE, REMOVED, SHARE
from gnnscope.paths.workload import Workload

MAX_PATHS = 20_000
_SEEN = -1


class Catalog:
    def __init__(self, work: Workload) -> None:
        self._work, self._schema = work, work.schema
        self._measures: dict[Path, np.ndarray] = {}

    def all_paths(self, seen_only: bool = True) -> list[Path]:
        """Those with instances, shortest first."""
        paths: list[Path] = []
        level = self.children([()], seen_only)
        while level:
            paths += level
            longer: list[Path] = []
            for start in range(0, len(level), 1024):
                longer += self.children(level[start : start + 1024], seen_only)
                if len(paths) + len(longer) > MAX_PATHS:
                    raise TooManyPaths(
                        f"The model sees up to {self.upper_bound():,} meta-paths, and more than "
                        f"{MAX_PATHS:,} of them have instances: too many to list. Use rank(top=20) "
                        "to find the strongest, name the paths to try, or lower depth=."
                    )
            level = longer
        return paths

    def children(self, parents: Iterable[Path], seen_only: bool = True) -> list[Path]:
        """The paths with instances that are one hop longer."""
        schema, work = self._schema, self._work
        longer = [
            (*path, relation)
            for path in parents
            if len(path) < work.depth
            for node_type in ([schema.sender(path[-1])] if path else work.starts)
            for relation in schema.into[node_type]
        ]
        self.measure(longer)
        real = (path for path in longer if self._measures[path][INSTANCES])
        return [path for path in real if self._measures[path][_SEEN] or not seen_only]

    def upper_bound(self) -> int:
        """The paths through the relations that have edges, counted without listing them."""
        schema, work = self._schema, self._work
        filled = {r for summary in work.summaries for r, count in summary.edges.items() if count}
        counts = dict.fromkeys(schema.node_types, 0)
        for _ in range(work.depth):
            counts = {
                t: sum(1 + counts[schema.sender(r)] for r in schema.into[t] if r in filled)
                for t in counts
            }
        return sum(counts[node_type] for node_type in work.starts)

    def measure(self, paths: Iterable[Path]) -> None:
        """Count these paths' walks now, in one visit to each batch."""
        new = [path for path in dict.fromkeys(paths) if path not in self._measures]
        if new:
            depth, starts = self._work.depth, self._work.starts
            found = self._work.parts.ask(lambda part: part.measure(new, depth, starts))
            self._measures.update(zip(new, np.sum(found, axis=0), strict=True))

    def instances(self, path: Path) -> float:
        return float(self._measures[path][INSTANCES])

    def share(self, path: Path, kind: str) -> float:
        """1 - sparsity. The shares of paths that do not contain each other add up."""
        if kind == "pairs":
            return self._pair_shares.get(path, 0.0)
        return float(self._measures[path][SHARE]) / self._work.size

    def own_shares(self, kind: str) -> dict[Path, float]:
        """Each path's share without its continuations. Under "pairs", the empty path has one."""
        if kind == "pairs":
            return self._own_pair_shares
        paths = self.all_paths(seen_only=False)
        return {path: float(self._measures[path][OWN_SHARE]) / self._work.size for path in paths}

    def removes_every_walk(self, paths: Sequence[Path] | frozenset[Path]) -> bool:
        removed = sum(self._measures[path][REMOVED] for path in paths)
        return bool(0 < self._total_walks * (1 - 1e-14) <= removed)

    @cached_property
    def _total_walks(self) -> float:
        return sum(self._measures[path][REMOVED] for path in self.children([()], seen_only=False))

    @cached_property
    def _own_pair_shares(self) -> dict[Path, float]:
        depth, starts = self._work.depth, self._work.starts
        sizes: Counter[Path] = Counter()
        for part_sizes in self._work.parts.ask(lambda part: part.pair_sizes(depth, starts)):
            sizes.update(part_sizes)
        # A path of k hops has C(depth, k) placements among the layers.
        weighted = {path: comb(depth, len(path)) * size for path, size in sizes.items()}
        total = sum(weighted.values())
        return {path: size / total for path, size in weighted.items()}

    @cached_property
    def _pair_shares(self) -> dict[Path, float]:
        shares: dict[Path, float] = {}
        for path, own in self._own_pair_shares.items():
            for length in range(1, len(path) + 1):
                shares[path[:length]] = shares.get(path[:length], 0.0) + own
        return shares


class TooManyPaths(InputError):
    pass
