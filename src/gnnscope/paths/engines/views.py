"""The paths that a value can see, as a tree of relations. Equal trees are one object."""

from collections.abc import Iterable

from gnnscope.paths.states import Path


class View:
    __slots__ = ("branches",)

    def __init__(self, branches: dict[int, "View"]) -> None:
        self.branches = branches

    def sees(self, path: Path) -> bool:
        view: View | None = self
        for relation in path:
            view = view.branches.get(relation)  # type: ignore[union-attr]
            if view is None:
                return False
        return True


class Views:
    def __init__(self) -> None:
        self._known: dict[frozenset[tuple[int, View]], View] = {}
        self._unions: dict[frozenset[View], View] = {}
        self.empty = self._make({})

    def hop(self, relations: Iterable[int], beyond: View) -> View:
        return self._make(dict.fromkeys(relations, beyond))

    def union(self, views: Iterable[View]) -> View:
        parts = frozenset(views) - {self.empty}
        if len(parts) < 2:
            return next(iter(parts), self.empty)
        if parts not in self._unions:
            branches: dict[int, list[View]] = {}
            for view in parts:
                for relation, beyond in view.branches.items():
                    branches.setdefault(relation, []).append(beyond)
            self._unions[parts] = self._make({r: self.union(v) for r, v in branches.items()})
        return self._unions[parts]

    def _make(self, branches: dict[int, View]) -> View:
        return self._known.setdefault(frozenset(branches.items()), View(branches))
