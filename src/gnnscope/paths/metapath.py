"""Meta-paths: their three spellings, and the schema that they run through."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from gnnscope.errors import InputError, near_matches
from gnnscope.paths.states import Path

EdgeType = tuple[str, str, str]


@dataclass(frozen=True)
class MetaPath:
    """A route from the predicted node outward. The first edge type enters that node."""

    edge_types: tuple[EdgeType, ...]
    text: str = field(default="", compare=False)

    def __len__(self) -> int:
        return len(self.edge_types)

    def __str__(self) -> str:
        hops = (f"-[{name}]-{source}" for source, name, _ in self.edge_types)
        return self.text or self.edge_types[0][2] + "".join(hops)

    def __repr__(self) -> str:
        return f"MetaPath({str(self)!r})"


class Schema:
    """Node types and numbered relations."""

    def __init__(self, node_types: Iterable[str], relations: Iterable[EdgeType]) -> None:
        self.looped: list[int] = []  # the relations that have a self-loop on every node
        self.node_types = list(node_types)
        self.relations = list(relations)
        self.numbers = {relation: number for number, relation in enumerate(self.relations)}
        self.into: dict[str, list[int]] = {node_type: [] for node_type in self.node_types}
        for number, (_, _, receiver) in enumerate(self.relations):
            self.into[receiver].append(number)
        self._between = Counter((sender, receiver) for sender, _, receiver in self.relations)

    def sender(self, relation: int) -> str:
        return self.relations[relation][0]

    def receiver(self, relation: int) -> str:
        return self.relations[relation][2]

    def text(self, path: Path) -> str:
        return self.receiver(path[0]) + "".join(self._hop_text(relation) for relation in path)

    def edge_types(self, path: Path) -> tuple[EdgeType, ...]:
        return tuple(self.relations[relation] for relation in path)

    def metapath(self, path: Path) -> MetaPath:
        return MetaPath(self.edge_types(path), self.text(path))

    def parse_all(self, given: Any, starts: Sequence[str]) -> list[Path]:
        """One path or several, in any spelling."""
        if isinstance(given, str | MetaPath):
            return [self.parse(given, starts)]
        if not isinstance(given, Iterable):
            raise InputError(f"Expected a meta-path or a list of them, not {given!r}.")
        items = list(given)
        if _is_triple(items) and tuple(items) in self.numbers:
            return [self.parse([items], starts)]
        if items and all(_is_triple(item) for item in items):
            return [self.parse(items, starts)]
        return [self.parse(item, starts) for item in items]

    def parse(self, given: Any, starts: Sequence[str]) -> Path:
        """One path, which must begin at one of the node types `starts`."""
        if isinstance(given, str):
            return self._parse_text(given.strip(), starts)
        hops = given.edge_types if isinstance(given, MetaPath) else given
        if not isinstance(hops, Sequence) or not hops or not all(map(_is_triple, hops)):
            raise InputError(
                f"{given!r} is not a meta-path. Give text such as 'author-paper-term', "
                "initials such as 'APT', or a tuple of edge types."
            )
        path, expected = [], starts
        for hop in map(tuple, hops):
            if hop not in self.numbers:
                raise InputError(f"Unknown edge type {hop}. {near_matches(hop, self.relations)}")
            if hop[2] not in expected:
                raise InputError(
                    f"The edge type {hop} must enter {' or '.join(map(repr, expected))}: a path "
                    "lists edge types from the one that enters the predicted node outward."
                )
            path.append(self.numbers[hop])
            expected = [hop[0]]
        return tuple(path)

    def _hop_text(self, relation: int) -> str:
        sender, name, receiver = self.relations[relation]
        named = self._between[sender, receiver] > 1 or (sender == receiver and name != "to")
        return f"-[{name}]-{sender}" if named else f"-{sender}"

    def _parse_text(self, text: str, starts: Sequence[str]) -> Path:
        for read in (self._read_names, self._read_initials):
            found = list(islice((path for at in starts for path in read(text, at) if path), 5))
            if len(found) == 1:
                return found[0]
            if found:
                options = ", ".join(repr(self.text(path)) for path in found[:4])
                more = ", ..." if len(found) > 4 else ""
                raise InputError(f"The path {text!r} is ambiguous: it could be {options}{more}")
        raise InputError(
            f"Unknown path {text!r}. A path starts at {' or '.join(map(repr, starts))} and "
            f"follows edges back to their senders. {near_matches(text, self._spellings(starts))}"
        )

    def _read_names(self, text: str, at: str) -> Iterator[Path]:
        if text == at:
            yield ()
        if not text.startswith(at + "-"):
            return
        rest = text[len(at) + 1 :]
        for relation in self.into[at]:
            sender, name, _ = self.relations[relation]
            for tail in self._read_names(rest.removeprefix(f"[{name}]-"), sender):
                yield (relation, *tail)

    def _read_initials(self, text: str, at: str) -> Iterator[Path]:
        if text[:1].upper() != at[:1].upper() or not self._can_spell(text, at):
            return
        if len(text) == 1:
            yield ()
            return
        for relation in self.into[at]:
            for tail in self._read_initials(text[1:], self.sender(relation)):
                yield (relation, *tail)

    def _can_spell(self, initials: str, at: str) -> bool:
        """Spares `_read_initials` its dead ends, of which parallel relations make millions."""
        types = {at}
        for letter in initials[1:].upper():
            senders = {self.sender(relation) for t in types for relation in self.into[t]}
            types = {sender for sender in senders if sender[:1].upper() == letter}
        return bool(types)

    def _spellings(self, starts: Sequence[str], most: int = 500) -> list[str]:
        paths: list[Path] = [(relation,) for at in starts for relation in self.into[at]]
        for path in paths:
            if len(paths) < most and len(path) < 6:
                paths.extend((*path, relation) for relation in self.into[self.sender(path[-1])])
        return [self.text(path) for path in paths]


def _is_triple(item: Any) -> bool:
    return (
        isinstance(item, tuple | list) and len(item) == 3 and all(isinstance(x, str) for x in item)
    )
