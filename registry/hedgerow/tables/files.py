"""Tables in files."""

import gzip
import os
import zlib
from collections.abc import Iterator, Sequence
from io import BufferedReader
from pathlib import Path
from typing import Any

import attrs

from hedgerow.files.documents import as_path
from hedgerow.files.options import FileOptions
from hedgerow.tables.frame import Frame
from hedgerow.tables.names import locate
from hedgerow_core import Column, HedgerowError

_PARQUET_CELLS = 1 << 23


def open_table(table: Any, **options: Any) -> Any:
    """A table in a file, which is read at most once however often it is used.

    Parameters
    ----------
    table
        The path of a CSV file, a workbook, or a Parquet file or folder. Any other table is returned as it is.
    **options
        `separator`, `decimal`, `encoding`, `sheet` and `missing`, as in `FileOptions`.
    """
    if not isinstance(table, str | os.PathLike):
        if options:
            raise HedgerowError(f"{', '.join(options)} can be set only for the path of a file")
        return table
    if unknown := options.keys() - {*FileOptions.__annotations__}:
        raise HedgerowError(f"unknown option {min(unknown)!r}; choose from {', '.join(FileOptions.__annotations__)}")
    if options.get("decimal") not in (None, ".", ","):
        raise HedgerowError(f"the decimal mark must be '.' or ',', not {options['decimal']!r}")
    missing = options.pop("missing", ())
    words = missing if isinstance(missing, list | tuple | set) else [missing]
    return TableFile(as_path(table), FileOptions(missing=tuple(map(str, words)), **options))


@attrs.define(eq=False)
class TableFile:
    """A CSV file (gzipped or not), a workbook, or Parquet (a file or a folder). The first bytes say which."""

    path: Path
    options: FileOptions
    _kept: tuple[set[tuple[str, str]], Frame] | None = attrs.field(init=False, default=None, repr=False)

    def read(self, wanted: Sequence[Column], others: bool = False) -> Frame:
        """The wanted columns of all rows and, if asked, the `others` too."""
        import polars as pl

        kinds: set[tuple[str, str]] = {(column.name, column.kind) for column in wanted}
        if others or self._kept is None or not kinds <= self._kept[0]:
            batches = list(self.batches(wanted, others))
            columns = {name: pl.concat([batch.columns[name] for batch in batches]) for name in batches[0].columns}
            self._kept = kinds, attrs.evolve(batches[0], columns=columns, height=sum(map(len, batches)))
        return self._kept[1]

    def batches(self, wanted: Sequence[Column], others: bool = False) -> Iterator[Frame]:
        """The same, in at least one batch of bounded size. Only a workbook is held whole."""
        import polars as pl

        from hedgerow.tables.delimited import read_delimited
        from hedgerow.tables.sheet import Request
        from hedgerow.tables.workbook import read_workbook

        request = Request(str(self.path), wanted, others, self.options)
        try:
            if self.path.is_dir():
                yield from self._read_parquet(sorted(self.path.resolve().rglob("*.parquet")), request.names, others)
                return
            with self.path.open("rb") as file:
                assert isinstance(file, BufferedReader)
                start = file.peek(4)[:4]
                if start == b"PAR1":
                    yield from self._read_parquet([self.path.resolve()], request.names, others)
                elif start in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
                    yield read_workbook(file.read(), request)
                else:
                    yield from read_delimited(
                        gzip.GzipFile(fileobj=file) if start[:2] == b"\x1f\x8b" else file, request
                    )
        except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            reason = error.strerror if isinstance(error, OSError) else None
            raise HedgerowError(f"cannot read {self.path}: {reason or error}") from None

    def _read_parquet(self, files: list[Path], names: Sequence[str], others: bool) -> Iterator[Frame]:
        import polars as pl

        from hedgerow.tables.sheet import blanked

        if not files:
            raise HedgerowError(f"{self.path} is a folder without Parquet files")
        scan = pl.scan_parquet(files, glob=False)
        header = scan.collect_schema().names()
        places = locate(names, header, str(self.path), others)
        height, step = scan.select(pl.len()).collect().item(), _PARQUET_CELLS // len(places) + 1
        scan = scan.select(pl.nth(place).alias(name) for name, place in places.items())
        for first in range(0, max(height, 1), step):
            batch = scan.slice(first, step).collect()
            yield Frame({cells.name: blanked(cells, self.options.missing) for cells in batch}, batch.height, first)
