"""A set of cut paths, and what is left of it after a hop. Both engines rest on `across`."""

from collections.abc import Iterable, Sequence

Path = tuple[int, ...]  # relation numbers, from the predicted node outward
State = frozenset[Path]

INTACT: State = frozenset()
STAY = -1  # in place of a relation: a self-loop, which is no hop and so is never cut


def across(state: State, relation: int) -> State | None:
    """The state of a relation's senders, or None if its messages are cut."""
    rest = frozenset(path[1:] for path in state if path[0] == relation)
    return None if () in rest else rest


def as_state(paths: Iterable[Path]) -> State:
    """These paths, less those that a shorter one already cuts."""
    given = set(paths)
    return frozenset(p for p in given if not any(p[:k] in given for k in range(1, len(p))))


def by_tail(states: Sequence[State]) -> list[int]:
    """An order in which paths with a common tail, which share their work, follow each other."""
    return sorted(range(len(states)), key=lambda n: sorted(path[::-1] for path in states[n]))


def nested(a: Path, b: Path) -> bool:
    """Whether one path begins with the other."""
    return a[: len(b)] == b[: len(a)]
