"""Tables in files and databases: opening them, and choosing the reader."""

import gzip
import os
from collections.abc import Iterator, Sequence
from functools import partial
from io import BufferedReader
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING, Any

import attrs

from hedgerow.files.contents import START_BYTES, STATISTICAL, check_delimited, format_of, start_of
from hedgerow.files.documents import as_path
from hedgerow.files.forks import polars_hangs
from hedgerow.files.options import FileOptions
from hedgerow.files.parts import SUFFIXES, is_parquet, is_url, table_files
from hedgerow.tables.forked import in_fresh_process
from hedgerow.tables.frame import Frame
from hedgerow_core import Column, HedgerowError

# The readers are imported on use, since they need polars and arrays do not.
if TYPE_CHECKING:
    from hedgerow.tables.columnar import Part
    from hedgerow.tables.request import Request

_SUFFIXES = (*SUFFIXES, ".csv", ".tsv", ".gz", ".xlsx", ".arrow", ".feather", ".dta", ".sav", ".sas7bdat", ".xpt")
_CHOICES = {"decimal": (".", ","), "date_order": ("dmy", "mdy")}


def open_table(source: Any, /, **options: Any) -> Any:
    """A table in files or a database, which is read once however often it is used.

    Parameters
    ----------
    source
        The path of a file or a Parquet folder, a pattern such as `visits/*.csv`, a list of these, or a database URL.
        Any other table is returned as it is.
    **options
        `separator`, `decimal`, `date_order`, `encoding`, `sheet`, `table`, `query` and `missing`, as in `FileOptions`.
    """
    if isinstance(source, str | os.PathLike):
        source = [source]
    elif not (isinstance(source, list | tuple) and source and all(map(_is_file_name, source))):
        if options:
            raise HedgerowError(f"{', '.join(options)} can be set only for the path of a file")
        return source
    if unknown := options.keys() - {*FileOptions.__annotations__}:
        raise HedgerowError(f"unknown option {min(unknown)!r}; choose from {', '.join(FileOptions.__annotations__)}")
    for name, (one, other) in _CHOICES.items():
        if options.get(name) not in (None, one, other):
            raise HedgerowError(f"{name} must be {one!r} or {other!r}, not {options[name]!r}")
    missing = options.pop("missing", ())
    words = missing if isinstance(missing, list | tuple | set) else [missing]
    return TableFile(source, FileOptions(missing=tuple(map(str, words)), **options))


def _is_file_name(item: object) -> bool:
    """A list of strings may also be the cells of a single feature, so a string needs a table's suffix."""
    return isinstance(item, os.PathLike) or (isinstance(item, str) and item.lower().endswith(_SUFFIXES))


def _as_sources(sources: Sequence[Any]) -> str | tuple[Path, ...]:
    if len(sources) == 1 and is_url(sources[0]):
        return (as_path(sources[0][10:]),) if sources[0].startswith("sqlite:///") else str(sources[0])
    return tuple(map(as_path, sources))


@attrs.define(eq=False)
class TableFile:
    """A table that is not yet read: some paths and patterns, or a database URL, which may hold a password."""

    sources: str | tuple[Path, ...] = attrs.field(converter=_as_sources, repr=False)
    options: FileOptions
    _kept: tuple[set[object], Frame] | None = attrs.field(init=False, default=None, repr=False)

    def __str__(self) -> str:
        if isinstance(self.sources, str):
            return f"the {self.sources.partition(':')[0]} database"
        return str(self.sources[0]) + (f" and {len(self.sources) - 1:,} more" if len(self.sources) > 1 else "")

    def read(self, wanted: Sequence[Column], others: bool = False) -> Frame:
        """The wanted columns of all rows and, if asked, the `others` too."""
        if others or self._kept is None or not _keys(wanted, self._kept[1]) <= self._kept[0]:
            self._kept, whole = None, partial(self._read_whole, wanted, others)
            frame = in_fresh_process(whole) if polars_hangs() else whole()
            self._kept = _keys(wanted, frame), frame
        return self._kept[1]

    def batches(self, wanted: Sequence[Column], others: bool = False) -> Iterator[Frame]:
        """The same, in at least one batch. Each is of bounded size, unless its format must be read whole."""
        first, warned = 0, set[tuple[str, str]]()
        for batch in self._batches(wanted, others):
            yield attrs.evolve(batch, first=first, warned=warned)
            first += len(batch)

    def parquet_files(self, wanted: Sequence[Column]) -> list["Part"]:
        """The files of a table that is all Parquet, for workers that read them. Any other table gives none."""
        from hedgerow.tables.columnar import parquet_parts
        from hedgerow.tables.request import Request, reading

        with reading(str(self)):
            if isinstance(self.sources, str) or not all(map(is_parquet, files := table_files(self.sources))):
                return []
            return parquet_parts(files, Request(str(self), wanted, False, self.options))

    def _read_whole(self, wanted: Sequence[Column], others: bool) -> Frame:
        import polars as pl

        from hedgerow.tables.request import reading

        batches = list(self.batches(wanted, others))
        with reading(str(self)):
            whole = pl.concat([pl.DataFrame(batch.columns) for batch in batches], how="diagonal_relaxed")
        typed, labelled = all(batch.typed for batch in batches), any(batch.has_value_labels for batch in batches)
        return Frame(whole.to_dict(), whole.height, 0, typed, None, self.options.date_order, labelled)

    def _batches(self, wanted: Sequence[Column], others: bool) -> Iterator[Frame]:
        from hedgerow.tables.request import Request, reading

        request = Request(str(self), wanted, others, self.options)
        if isinstance(self.sources, str):
            from hedgerow.tables.database import read_database

            yield from read_database(self.sources, request)
            return
        with reading(str(self)):
            files = table_files(self.sources)
            forms = {file: "parquet" if is_parquet(file) else format_of(start_of(file)) for file in files}
        if (self.options.table or self.options.query) and {*forms.values()} != {"sqlite"}:
            raise HedgerowError(f"{self} is not a database, so the options table and query do not apply")
        for form, group in groupby(files, forms.get):
            if form == "parquet":  # Its files are read together, so that the limits hold for a whole folder.
                from hedgerow.tables.columnar import read_parquet

                with reading(str(self)):
                    yield from read_parquet(list(group), request)
                continue
            for file in group:
                with reading(str(file)):
                    yield from _read_file(file, attrs.evolve(request, source=str(file)))


def _keys(wanted: Sequence[Column], frame: Frame) -> set[object]:
    """All that decides how the columns are read."""
    return {(each.name, each.kind, each.date, frame.has_value_labels and each.categories) for each in wanted}


def _read_file(path: Path, request: "Request") -> Iterator[Frame]:
    with path.open("rb") as file:
        assert isinstance(file, BufferedReader)
        stream: BufferedReader | gzip.GzipFile = file
        if format_of(file.peek(START_BYTES)) == "gzip":
            stream = gzip.GzipFile(fileobj=file)
        form = format_of(start := stream.peek(START_BYTES)[:START_BYTES])
        if form is None:
            from hedgerow.tables.delimited import read_delimited

            check_delimited(start, request.source)
            yield from read_delimited(stream, request)
        elif stream is not file:
            raise HedgerowError(f"{path} is a gzipped {form} file; unpack it")
        elif form == "xlsx":
            from hedgerow.tables.workbook import read_workbook

            yield read_workbook(file.read(), request)
        elif not path.is_file():
            raise HedgerowError(f"a {form} file cannot be read from a pipe; name the file")
        elif form == "sqlite":
            from hedgerow.tables.database import read_database

            yield from read_database(path, request)
        elif form in STATISTICAL:
            from hedgerow.tables.statistical import read_statistical

            yield read_statistical(path, form, request)
        else:
            from hedgerow.tables.columnar import read_arrow

            yield from read_arrow(path, form == "arrow stream", request)
