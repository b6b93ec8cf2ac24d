"""The sets of paths within a search's limits, and a budgeted way through them."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from gnnscope.paths.catalog import TooManyPaths
from gnnscope.paths.ranking import alone, descend
from gnnscope.paths.states import Path, State, as_state, nested
from gnnscope.paths.trials import Trials

_ROUNDING = 1e-12
_STEPS_AT_ONCE = 32
_ELIMINATIONS = 6
_PATIENCE = 6  # sets whose neighbours bring no gain, before the climb stops


@dataclass
class Limits:
    trials: Trials
    max_paths: int
    min_sparsity: float
    budget: int

    @property
    def left(self) -> int:
        return max(0, self.budget - len(self.trials))

    def allows(self, state: State) -> bool:
        return (
            0 < len(state) <= self.max_paths
            and self.trials.share(state) <= 1 - self.min_sparsity + _ROUNDING
            and not self.trials.catalog.removes_every_walk(state)
        )

    def candidates(self, given: Sequence[Path] | None) -> tuple[list[Path], bool]:
        """The paths that are within the limits alone, and whether that is all of them."""
        catalog, complete = self.trials.catalog, True
        if given is None:
            try:
                given = catalog.all_paths()
            except TooManyPaths:
                given, complete = self.strongest(), False
        catalog.measure(given)
        return [path for path in dict.fromkeys(given) if self.allows(alone(path))], complete

    def strongest(self) -> list[Path]:
        budget = len(self.trials) + self.left // 2
        return descend(self.trials, max(1, budget // 20), budget, lambda p: self.allows(alone(p)))[
            0
        ]

    def sets(self, paths: Sequence[Path], sizes: range) -> Iterator[State]:
        """Every allowed set of these sizes in which no path contains another."""
        shares = {path: self.trials.share([path]) for path in paths}
        ordered = sorted(paths, key=lambda path: (shares[path], path))

        def extend(chosen: tuple[Path, ...], start: int, room: float) -> Iterator[State]:
            if len(chosen) in sizes and self.allows(state := frozenset(chosen)):
                yield state
            for position in range(start, len(ordered) if len(chosen) < sizes[-1] else 0):
                path = ordered[position]
                if shares[path] * max(1, sizes[0] - len(chosen)) > room:
                    break
                if not any(nested(path, other) for other in chosen):
                    yield from extend((*chosen, path), position + 1, room - shares[path])

        return extend((), 0, 1 - self.min_sparsity + 2 * _ROUNDING)

    def try_every(self, states: Iterable[State]) -> bool:
        """Try all these states if the budget covers them, and otherwise none."""
        new = list(islice((s for s in states if s not in self.trials.tallies), self.left + 1))
        affordable = len(new) <= self.left
        if affordable:
            self.trials.try_all(new)
        return affordable

    def try_some(self, states: Iterable[State], most: int | None = None) -> int:
        new = dict.fromkeys(state for state in states if state not in self.trials.tallies)
        chosen = list(islice(new, min(self.left, most or self.left)))
        self.trials.try_all(chosen)
        return len(chosen)

    def tried(self) -> list[State]:
        """The allowed states tried so far, strongest first."""
        allowed = (state for state in self.trials.tallies if self.allows(state))
        return sorted(allowed, key=lambda s: (-self.trials.strength(s), len(s), sorted(s)))


def best_first(limits: Limits, paths: list[Path], from_tree: bool) -> None:
    """Spend the budget on the sets most likely to be best. `from_tree`: no paths were named."""
    trials = limits.trials
    if from_tree and len(paths) > limits.budget // 2:
        found = limits.strongest() if len(trials) < limits.budget // 4 else []
        paths = [p for p in paths if alone(p) in trials.tallies] or found
    limits.try_some(map(alone, paths))
    paths = [path for path in paths if alone(path) in trials.tallies and limits.allows(alone(path))]
    promise = {path: trials.strength(alone(path)) for path in paths}
    for path, gain in _gains_with_others_cut(limits, paths).items():
        promise[path] = max(promise[path], gain)
    paths.sort(key=lambda path: (-promise[path], path))
    _try_shortlist(limits, paths)
    # Each elimination finds one group of paths that matter together. Other orders find others.
    generator, order = random.Random(0), paths
    for _ in range(_ELIMINATIONS):
        _eliminate(limits, order, keep=limits.budget // 4)
        order = generator.sample(paths, len(paths))
    _climb(limits, paths)


def _gains_with_others_cut(limits: Limits, paths: list[Path]) -> dict[Path, float]:
    """A path that has stand-ins shows its worth only once they are cut too."""
    if 2 * len(paths) > limits.left // 2 or len(paths) > 500:
        return {}
    others = {p: as_state(q for q in paths if not nested(p, q)) for p in paths}
    limits.try_some(state for p in paths for state in (others[p], others[p] | {p}))
    strength = limits.trials.strength
    return {p: strength(others[p] | {p}) - strength(others[p]) for p in paths}


def _try_shortlist(limits: Limits, paths: list[Path]) -> None:
    """Every set of as many of the most promising paths as a quarter of the budget covers."""
    room, sizes, chosen = limits.left // 4, range(1, limits.max_paths + 1), list[State]()
    for count in range(2, min(len(paths), 200) + 1):
        states = list(islice(limits.sets(paths[:count], sizes), room + 1))
        if len(states) > room:
            break
        chosen = states
    limits.try_some(chosen)


def _eliminate(limits: Limits, paths: list[Path], keep: int) -> None:
    """From all paths cut, give back the group that matters least until the rest is allowed."""
    strength = limits.trials.strength
    while len(paths) > 1 and not limits.allows(as_state(paths)):
        count = min(len(paths), limits.max_paths + 2)
        size = -(-len(paths) // count)
        options = [paths[:n] + paths[n + size :] for n in range(0, len(paths), size)]
        if limits.left - len(options) < keep:
            return
        limits.try_some(map(as_state, options))
        paths = max(reversed(options), key=lambda rest: strength(as_state(rest)))


def _climb(limits: Limits, paths: list[Path]) -> None:
    """Add, drop or swap one path of the best set whose neighbours are not all tried."""
    finished: set[State] = set()
    leader, idle = None, 0
    while limits.left and idle < _PATIENCE:
        ranked = limits.tried()
        state = next((state for state in ranked if state not in finished), None)
        if state is None:
            return
        if ranked[0] != leader:
            leader, idle = ranked[0], 0
        bases = [state, *(state - {path} for path in sorted(state))]
        moves = bases + [as_state({*base, path}) for path in paths for base in bases]
        if not limits.try_some(filter(limits.allows, moves), max(_STEPS_AT_ONCE, len(paths))):
            finished.add(state)
            idle += 1
