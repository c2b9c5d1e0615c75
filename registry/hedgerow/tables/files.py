"""Tables in files."""

import gzip
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from io import BufferedReader
from pathlib import Path
from typing import Any

import attrs

from hedgerow.files.documents import as_path
from hedgerow.files.forks import polars_hangs
from hedgerow.files.options import FileOptions
from hedgerow.files.parts import parquet_parts
from hedgerow.tables.forked import in_fresh_process
from hedgerow.tables.frame import Frame
from hedgerow_core import Column, HedgerowError


def open_table(table: Any, **options: Any) -> Any:
    """A table in a file, which is read at most once however often it is used.

    Parameters
    ----------
    table
        The path of a CSV file, a workbook, or a Parquet file or folder. Any other table is returned as it is.
    **options
        `separator`, `decimal`, `date_order`, `encoding`, `sheet` and `missing`, as in `FileOptions`.
    """
    if not isinstance(table, str | os.PathLike):
        if options:
            raise HedgerowError(f"{', '.join(options)} can be set only for the path of a file")
        return table
    if unknown := options.keys() - {*FileOptions.__annotations__}:
        raise HedgerowError(f"unknown option {min(unknown)!r}; choose from {', '.join(FileOptions.__annotations__)}")
    if options.get("decimal") not in (None, ".", ","):
        raise HedgerowError(f"the decimal mark must be '.' or ',', not {options['decimal']!r}")
    if options.get("date_order") not in (None, "dmy", "mdy"):
        raise HedgerowError(f"the date order must be 'dmy' or 'mdy', not {options['date_order']!r}")
    missing = options.pop("missing", ())
    words = missing if isinstance(missing, list | tuple | set) else [missing]
    return TableFile(as_path(table), FileOptions(missing=tuple(map(str, words)), **options))


@attrs.define(eq=False)
class TableFile:
    """A CSV file (gzipped or not), a workbook, or Parquet (a file or a folder). The first bytes say which."""

    path: Path
    options: FileOptions
    _kept: tuple[set[object], Frame] | None = attrs.field(init=False, default=None, repr=False)

    def __str__(self) -> str:
        return str(self.path)

    def read(self, wanted: Sequence[Column], others: bool = False) -> Frame:
        """The wanted columns of all rows and, if asked, the `others` too."""
        kinds: set[object] = {(column.name, column.kind, column.date) for column in wanted}
        if others or self._kept is None or not kinds <= self._kept[0]:
            whole = partial(_read_whole, self.path, wanted, others, self.options)
            self._kept = kinds, in_fresh_process(whole) if polars_hangs() else whole()
        return self._kept[1]

    def batches(self, wanted: Sequence[Column]) -> Iterator[Frame]:
        """The same, in at least one batch of bounded size. Only a workbook is held whole."""
        warned: set[tuple[str, str]] = set()
        for batch in _batches(self.path, wanted, False, self.options):
            yield attrs.evolve(batch, warned=warned)

    def parquet_files(self, wanted: Sequence[Column]) -> list[Path]:
        """The files of a Parquet table, checked against the limits, for a backend whose workers read them."""
        from hedgerow.tables.parquet import checked_scan
        from hedgerow.tables.request import Request

        with _reading(self.path):
            if files := parquet_parts(self.path):
                checked_scan(files, Request(str(self.path), wanted, False, self.options))
        return files


def _read_whole(path: Path, wanted: Sequence[Column], others: bool, options: FileOptions) -> Frame:
    import polars as pl

    batches = list(_batches(path, wanted, others, options))
    columns = pl.concat([pl.DataFrame(batch.columns) for batch in batches], how="vertical_relaxed").to_dict()
    return attrs.evolve(batches[0], columns=columns, height=sum(map(len, batches)))


def _batches(path: Path, wanted: Sequence[Column], others: bool, options: FileOptions) -> Iterator[Frame]:
    from hedgerow.tables.delimited import read_delimited
    from hedgerow.tables.parquet import read_parquet
    from hedgerow.tables.request import Request
    from hedgerow.tables.workbook import read_workbook

    request = Request(str(path), wanted, others, options)
    with _reading(path):
        if files := parquet_parts(path):
            yield from read_parquet(files, request)
            return
        with path.open("rb") as file:
            assert isinstance(file, BufferedReader)
            start = file.peek(4)[:4]
            if start == b"PAR1":
                raise HedgerowError("Parquet cannot be read from a pipe; name the file")
            if start == b"\xd0\xcf\x11\xe0":
                raise HedgerowError(f"{path} is an old xls workbook, or has a password; save it as plain xlsx or CSV")
            if start == b"PK\x03\x04":
                yield read_workbook(file.read(), request)
            else:
                yield from read_delimited(gzip.GzipFile(fileobj=file) if start[:2] == b"\x1f\x8b" else file, request)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    import polars as pl

    try:
        yield
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        reason = error.strerror if isinstance(error, OSError) else None
        raise HedgerowError(f"cannot read {path}: {reason or error}") from None
