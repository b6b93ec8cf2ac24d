"""Keeps each cut's tally in a file, so that a run that was killed resumes where it stopped."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from os import PathLike

import numpy as np
import torch
from torch import Tensor

from gnnscope.errors import InputError
from gnnscope.model.runner import close
from gnnscope.paths.states import State

_APPLICATION_ID = 0x676E6E73  # "gnns"
_FORMAT_VERSION = 1
_OUTPUTS_KEPT = 256


class Checkpoint:
    """An SQLite file, whose transactions leave it whole however the process ends."""

    def __init__(self, path: str | PathLike[str], identity: str, intact: Tensor) -> None:
        self._path = path
        # Equal weights can still be different code, which only the outputs show.
        values = intact.flatten().double()
        outputs = values[:: max(1, len(values) // _OUTPUTS_KEPT)]
        with self._transaction() as db:
            db.execute("BEGIN IMMEDIATE")
            if db.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {_FORMAT_VERSION}")
                db.execute("CREATE TABLE run (identity TEXT, outputs TEXT)")
                db.execute("CREATE TABLE cuts (part, paths, tally, PRIMARY KEY (part, paths))")
                db.execute(
                    "INSERT INTO run VALUES (?, ?)", (identity, json.dumps(outputs.tolist()))
                )
            if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise InputError(f"{path} is not a gnnscope checkpoint. Name another file.")
            if db.execute("PRAGMA user_version").fetchone()[0] > _FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer gnnscope. Upgrade to resume it.")
            stored, kept = db.execute("SELECT identity, outputs FROM run").fetchone()
        earlier = torch.tensor(json.loads(kept), dtype=torch.float64)
        if stored != identity or not close(outputs.to(intact.dtype), earlier.to(intact.dtype)):
            raise InputError(
                f"The checkpoint {path} is from another model, graph, index or mode. "
                "Name another file, or delete this one to start again."
            )

    def read(self, part: int, states: Sequence[State]) -> dict[int, list[float]]:
        """The tallies already made, by position in `states`."""
        query = "SELECT tally FROM cuts WHERE part = ? AND paths = ?"
        with self._transaction() as db:
            rows = [db.execute(query, (part, _key(state))).fetchone() for state in states]
        return {n: json.loads(row[0]) for n, row in enumerate(rows) if row is not None}

    def write(self, part: int, states: Sequence[State], tallies: np.ndarray) -> None:
        pairs = zip(states, tallies.tolist(), strict=True)
        rows = [(part, _key(state), json.dumps(tally)) for state, tally in pairs]
        with self._transaction() as db:
            db.executemany("INSERT OR REPLACE INTO cuts VALUES (?, ?, ?)", rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path)) as db, db:
                yield db
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self._path} cannot be used as a checkpoint: {error}.") from error


def _key(state: State) -> str:
    return json.dumps(sorted(state))
