"""A durable record of releases and their answers. A checkpoint is one, and so is a site's ledger."""

import functools
import hashlib
import json
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self

from hedgerow.discovery.registry import Registry
from hedgerow.files.documents import PathLike
from hedgerow_core import Floats, Forest, HedgerowError, LabelQuery, Query, Release, Tree

VERSION = 1
_TABLES = (
    "CREATE TABLE notes (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE trips (request TEXT PRIMARY KEY, account TEXT NOT NULL, releases TEXT NOT NULL, answers TEXT)",
)


class Journal:
    """An SQLite file that one process holds at a time. A write is on the disk when it returns, or never was."""

    def __init__(self, connection: sqlite3.Connection, registry: Registry) -> None:
        self._connection, self._registry = connection, registry
        self._brief = registry.by_reference([Forest], self._forest_digest, lambda data, kind: None)
        self._tree_digest = functools.cache(lambda tree: _digest(registry.dump(tree, Tree)))

    @classmethod
    @contextmanager
    def open(cls, path: PathLike, form: str, registry: Registry) -> Iterator[Self]:
        """`form` says what the journal is, so that no other file is taken for it."""
        try:
            Path(path).touch(0o600)
        except OSError as error:
            raise HedgerowError(f"cannot write {path}: {error.strerror}") from None
        try:
            with closing(sqlite3.connect(os.path.abspath(path), timeout=1, check_same_thread=False)) as connection:
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")
                connection.execute("PRAGMA synchronous = EXTRA")
                connection.execute("BEGIN EXCLUSIVE")
                journal, stamp = cls(connection, registry), f"hedgerow {form}, version {VERSION}"
                if not connection.execute("SELECT 1 FROM sqlite_master").fetchall():
                    for table in _TABLES:
                        connection.execute(table)
                    journal.note("format", stamp)
                connection.commit()
                if journal.noted("format") != stamp:
                    raise HedgerowError(f"{path} is not a {stamp}")
                yield journal
        except sqlite3.Error as error:
            if isinstance(error, sqlite3.OperationalError) and error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise HedgerowError(f"the {form} {path} is in use by another process") from None
            raise HedgerowError(f"cannot use {path} as a {form}: {error}") from None

    def note(self, name: str, value: Any) -> None:
        with self._connection as connection:
            connection.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

    def noted(self, name: str) -> Any:
        row = self._connection.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchone()
        return row and json.loads(row[0])

    def requests(self) -> list[str]:
        return [request for (request,) in self._connection.execute("SELECT request FROM trips ORDER BY rowid")]

    def releases(self) -> Iterator[tuple[str, Release]]:
        """All that was recorded, answered or not, each with the account that it was charged to."""
        for account, text in self._connection.execute("SELECT account, releases FROM trips").fetchall():
            yield from ((account, release) for release in self._registry.load(json.loads(text), list[Release]))

    def name(self, questions: Sequence[Query | LabelQuery], context: Any = None) -> str:
        """A digest that only the same questions share."""
        return _digest([context, [self._brief.dump(question, type(question)) for question in questions]])

    def record(self, request: str, account: str, releases: Sequence[Release]) -> None:
        text = json.dumps(self._registry.dump(releases, list[Release]))
        with self._connection as connection:
            connection.execute("INSERT INTO trips VALUES (?, ?, ?, NULL)", (request, account, text))

    def answer(self, request: str, kind: Any, compute: Callable[[], Any]) -> Any:
        """The answers to a recorded request. They are computed only if none were ever stored, and so ever seen."""
        (text,) = self._connection.execute("SELECT answers FROM trips WHERE request = ?", (request,)).fetchone()
        if text is not None:
            return self._registry.load(json.loads(text), kind)
        answers = compute()
        text = json.dumps(self._registry.dump(answers, kind), separators=(",", ":"))
        with self._connection as connection:
            connection.execute("UPDATE trips SET answers = ? WHERE request = ?", (text, request))
        return answers

    def _forest_digest(self, forest: Forest) -> list[Any]:
        return [self._registry.dump(forest.base, Floats), "".join(map(self._tree_digest, forest.trees))]


def _digest(data: Any) -> str:
    return hashlib.blake2b(json.dumps(data).encode(), digest_size=16).hexdigest()
