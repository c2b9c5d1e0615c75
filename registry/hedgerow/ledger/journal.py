"""A durable record of releases and their answers. A checkpoint is one, and so is a ledger."""

import functools
import hashlib
import json
import os
import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal, Self

from hedgerow.discovery.registry import Registry
from hedgerow.files.documents import PathLike, as_path
from hedgerow_core import Floats, Forest, HedgerowError, LabelQuery, Query, Release, Tree

Form = Literal["checkpoint", "ledger"]

VERSION = 3  # Version 3 added shared releases, a ledger's id, and notes of what a resumable job has spent.
_TABLES = (
    "notes (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "trips (request TEXT PRIMARY KEY, account TEXT NOT NULL, releases TEXT NOT NULL, answers TEXT)",
    "jobs (account TEXT PRIMARY KEY, time TEXT, title TEXT NOT NULL, history TEXT NOT NULL)",  # since version 2
)
_WAIT = {"checkpoint": 1, "ledger": 60}  # seconds; one process keeps a checkpoint, and many take turns at a ledger


class Journal:
    """An SQLite file. A write is on the disk when it or its transaction ends, or never was."""

    def __init__(self, connection: sqlite3.Connection, form: Form, registry: Registry) -> None:
        self.execute, self.registry, self._connection, self._form = connection.execute, registry, connection, form
        self._brief = registry.by_reference([Forest], self._forest_digest, lambda data, kind: None)
        self._tree_digest = functools.cache(lambda tree: digest(registry.dump(tree, Tree)))

    @classmethod
    @contextmanager
    def open(cls, path: PathLike, form: Form, registry: Registry, create: bool = True) -> Iterator[Self]:
        """`form` says what the journal is, so that no other file is taken for it."""
        file = as_path(path).resolve()
        if not (create or file.is_file()):
            raise HedgerowError(f"there is no {form} at {path}")
        try:
            if not file.exists():
                cls._create(file, form, registry)
            if not file.stat().st_size:
                if form == "ledger" or not create:
                    raise HedgerowError(f"the {form} {path} is empty, so it is damaged; what it held is not known")
                cls._write_tables(file, form, registry)
            with closing(_connect(file, form)) as connection:
                journal = cls(connection, form, registry)
                with journal.transaction():  # A checkpoint keeps this lock until it is closed.
                    if not journal.version:
                        raise HedgerowError(f"{path} is not a hedgerow {form}, or is from a later release")
                yield journal
        except sqlite3.Error as error:
            if isinstance(error, sqlite3.OperationalError) and error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise HedgerowError(f"the {form} {path} is in use by another process") from None
            raise HedgerowError(f"cannot use {path} as a {form}: {error}") from None

    @classmethod
    def _create(cls, file: Path, form: Form, registry: Registry) -> None:
        """A new file gets its name only once it is whole, so an empty one is never a new one."""
        try:
            with tempfile.TemporaryDirectory(dir=file.parent) as folder, suppress(FileExistsError):
                (scratch := Path(folder, file.name)).touch(0o600)
                cls._write_tables(scratch, form, registry)
                os.link(scratch, file)  # Unlike a rename, this leaves alone a file that another process just made.
        except OSError as error:
            raise HedgerowError(f"cannot write {file}: {error.strerror}") from None

    @classmethod
    def _write_tables(cls, file: Path, form: Form, registry: Registry) -> None:
        with closing(_connect(file, form)) as connection, (journal := cls(connection, form, registry)).transaction():
            journal.upgrade()

    @property
    def version(self) -> int:
        """Of the file's format, or 0 if it is not one that this release reads."""
        stamp = self.noted("format")
        return next((version for version in range(1, VERSION + 1) if stamp == self._stamp(version)), 0)

    def upgrade(self) -> None:
        """Give the file the current tables and version, which earlier releases refuse."""
        for table in _TABLES:
            self.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        self.note("format", self._stamp(VERSION))

    @contextmanager
    def transaction(self, keep: bool = True) -> Iterator[None]:
        """No other process comes between the reads and writes within. An error undoes them, as does `keep=False`."""
        if self._connection.in_transaction:
            yield
            return
        self.execute("BEGIN EXCLUSIVE")
        try:
            yield
            if keep:
                self._connection.commit()
        finally:
            self._connection.rollback()

    def note(self, name: str, value: Any) -> None:
        self.execute("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

    def noted(self, name: str) -> Any:
        rows = self.execute("SELECT value FROM notes WHERE name = ?", (name,)).fetchall()
        return json.loads(rows[0][0]) if rows else None

    def requests(self) -> list[str]:
        return [request for (request,) in self.execute("SELECT request FROM trips ORDER BY rowid")]

    def releases(self) -> Iterator[tuple[str, Release]]:
        """All that was recorded, answered or not, each with the account that it was charged to."""
        for account, text in self.execute("SELECT account, releases FROM trips ORDER BY rowid").fetchall():
            yield from ((account, release) for release in self.registry.load(json.loads(text), list[Release]))

    def name(self, questions: Sequence[Query | LabelQuery], context: Any = None) -> str:
        """A digest that only the same questions share."""
        return digest([context, [self._brief.dump(question, type(question)) for question in questions]])

    def has(self, request: str) -> bool:
        return bool(self.execute("SELECT 1 FROM trips WHERE request = ?", (request,)).fetchall())

    def record(self, request: str, account: str, releases: Sequence[Release]) -> None:
        text = json.dumps(self.registry.dump(releases, list[Release]))
        self.execute("INSERT INTO trips VALUES (?, ?, ?, NULL)", (request, account, text))

    def answer(self, request: str, kind: Any, compute: Callable[[], Any]) -> Any:
        """The one answer to a recorded request. Where two processes compute it at once, both get the first."""
        stored = "SELECT answers FROM trips WHERE request = ?"
        if self.execute(stored, (request,)).fetchall() == [(None,)]:
            answers = compute()
            text = json.dumps(self.registry.dump(answers, kind), separators=(",", ":"))
            if self.execute(
                "UPDATE trips SET answers = ? WHERE request = ? AND answers IS NULL", (text, request)
            ).rowcount:
                return answers
        return self.registry.load(json.loads(self.execute(stored, (request,)).fetchall()[0][0]), kind)

    def _stamp(self, version: int) -> str:
        return f"hedgerow {self._form}, version {version}"

    def _forest_digest(self, forest: Forest) -> list[Any]:
        return [self.registry.dump(forest.base, Floats), "".join(map(self._tree_digest, forest.trees))]


def _connect(file: Path, form: Form) -> sqlite3.Connection:
    connection = sqlite3.connect(file, _WAIT[form], isolation_level=None, check_same_thread=False)
    connection.execute(f"PRAGMA locking_mode = {'EXCLUSIVE' if form == 'checkpoint' else 'NORMAL'}")
    connection.execute("PRAGMA synchronous = EXTRA")
    connection.execute("PRAGMA fullfsync = ON")  # Without this, macOS leaves a commit in the drive's cache.
    return connection


def digest(data: Any) -> str:
    return hashlib.blake2b(json.dumps(data).encode(), digest_size=32).hexdigest()
