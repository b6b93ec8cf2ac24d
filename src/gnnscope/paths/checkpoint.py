"""Keeps each cut's tally in a file, so that a run that was killed resumes where it stopped."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gnnscope.errors import InputError
from gnnscope.model.tolerance import close
from gnnscope.paths.states import State

_APPLICATION_ID = 0x676E6E73  # "gnns"
_FORMAT_VERSION = 2
_OUTPUTS_KEPT = 256
_COLUMNS = "part, paths, tally, checksum"


class Checkpoint:
    """An SQLite file, whose transactions leave it whole however the process ends.

    SQLite does not notice a damaged value, so each tally has a checksum. One that fails it is made
    again, and so is one from format 1, which had none.
    """

    def __init__(self, path: str | PathLike[str], identity: str, intact: Tensor) -> None:
        self._path, self._identity = Path(path).expanduser(), identity
        # Equal weights can still be different code, which only the outputs show.
        values = intact.flatten().double()
        outputs = values[:: max(1, len(values) // _OUTPUTS_KEPT)]
        with self._transaction() as db:
            db.execute("BEGIN IMMEDIATE")
            if db.execute("SELECT 1 FROM sqlite_master").fetchone() is None:
                db.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
                db.execute(f"PRAGMA user_version = {_FORMAT_VERSION}")
                db.execute("CREATE TABLE run (identity TEXT, outputs TEXT)")
                db.execute(f"CREATE TABLE cuts ({_COLUMNS}, PRIMARY KEY (part, paths))")
                db.execute(
                    "INSERT INTO run VALUES (?, ?)", (identity, json.dumps(outputs.tolist()))
                )
            if db.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise InputError(f"{path} is not a gnnscope checkpoint. Name another file.")
            version = db.execute("PRAGMA user_version").fetchone()[0]
            if version > _FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer gnnscope. Upgrade to resume it.")
            if db.execute("PRAGMA integrity_check").fetchall() != [("ok",)]:
                raise sqlite3.DatabaseError("it is damaged")
            if not _is_same_run(
                db.execute("SELECT identity, outputs FROM run").fetchone(),
                identity,
                outputs.to(intact.dtype),
            ):
                raise InputError(
                    f"The checkpoint {path} is from another model, graph, index or mode, or it is "
                    "damaged. Name another file, or delete this one to start again."
                )
            if version < 2:
                db.execute("ALTER TABLE cuts ADD COLUMN checksum")
                db.execute(f"PRAGMA user_version = {_FORMAT_VERSION}")

    def read(self, part: int, states: Sequence[State]) -> dict[int, list[float]]:
        """The tallies already made, by position in `states`."""
        columns = "CAST(tally AS BLOB), CAST(checksum AS BLOB)"  # damaged text would not decode
        query, found = f"SELECT {columns} FROM cuts WHERE part = ? AND paths = ?", {}
        with self._transaction() as db:
            for position, key in enumerate(map(_key, states)):
                tally, checksum = db.execute(query, (part, key)).fetchone() or (None, None)
                if tally is not None and checksum == self._checksum(part, key, tally):
                    found[position] = json.loads(tally)
        return found

    def write(self, part: int, states: Sequence[State], tallies: np.ndarray) -> None:
        pairs = zip(map(_key, states), map(json.dumps, tallies.tolist()), strict=True)
        rows = [(part, key, text, self._checksum(part, key, text.encode())) for key, text in pairs]
        with self._transaction() as db:
            db.executemany("INSERT OR REPLACE INTO cuts VALUES (?, ?, ?, ?)", rows)

    def _checksum(self, part: int, key: str, tally: bytes) -> bytes:
        return hashlib.sha256(f"{self._identity} {part} {key} ".encode() + tally).digest()[:16]

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path)) as db, db:
                yield db
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            raise InputError(
                f"{self._path} cannot be used as a checkpoint: {error}. Name another file."
            ) from error


def _is_same_run(stored: Any, identity: str, outputs: Tensor) -> bool:
    try:
        earlier = torch.tensor(json.loads(stored[1]), dtype=torch.float64).to(outputs.dtype)
    except (TypeError, ValueError):
        return False
    return stored[0] == identity and close(outputs, earlier)


def _key(state: State) -> str:
    return json.dumps(sorted(state))
