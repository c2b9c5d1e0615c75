"""Parquet and Arrow files."""

import os
from collections.abc import Collection, Iterator, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from urllib.parse import unquote

import attrs
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.files.limits import SMALL_BYTES, SMALL_CELLS
from hedgerow.tables.frame import Frame
from hedgerow.tables.labels import as_written, fold
from hedgerow.tables.names import locate
from hedgerow.tables.request import BATCH_CELLS, Request, reading
from hedgerow_core import HedgerowError


@attrs.frozen(eq=False)
class Part:
    """One file of a table. Its `scan` has the wanted columns, in types that all the table's files share."""

    path: Path
    scan: pl.LazyFrame
    row_groups: list[int]  # These are the groups' numbers of rows.

    def __str__(self) -> str:
        return str(self.path)

    def read(self, start: int, stop: int) -> pl.DataFrame:
        with reading(str(self.path)):
            return self.scan.slice(start, stop - start).collect()


def read_parquet(files: Sequence[Path], request: Request) -> Iterator[Frame]:
    return _batches(parquet_parts(files, request), request)


def read_arrow(path: Path, is_stream: bool, request: Request) -> Iterator[Frame]:
    scan = pl.read_ipc_stream(path).lazy() if is_stream else pl.scan_ipc([path], glob=False)
    header = scan.collect_schema().names()
    places, rows = request.places(header), scan.select(pl.len()).collect().item()
    request.check_expansion(path.stat().st_size, rows * len(places), SMALL_CELLS, "values")
    return _batches([Part(path, _selected(scan, header, places), [rows])], request)


def parquet_parts(files: Sequence[Path], request: Request) -> list[Part]:
    """The files, not yet read. They are refused if they would decode to far more than their size."""
    parts, values, unpacked = zip(*(_parquet_part(file, request) for file in files), strict=True)
    size = sum(map(os.path.getsize, files))
    request.check_expansion(size, sum(values), SMALL_CELLS, "values")
    request.check_expansion(size, sum(unpacked), SMALL_BYTES, "bytes")
    schemas = [part.scan.collect_schema() for part in parts]
    if all(schema == schemas[0] for schema in schemas):
        return list(parts)
    # A library types each file on its own, so one missing value can make a file's integers floats.
    mixed = {name for name, dtype in schemas[0].items() if any(each.get(name) != dtype for each in schemas)}
    scans = [part.scan.with_columns(_widened(schema, mixed)) for part, schema in zip(parts, schemas, strict=True)]
    empty = pl.concat([scan.clear() for scan in scans], how="diagonal_relaxed")
    for column in request.wanted:
        if column.kind == "category" and empty.collect_schema()[column.name].is_float():
            _refuse_rounding(column.name, parts)
    scans = [pl.concat([empty, scan], how="diagonal_relaxed") for scan in scans]
    return [attrs.evolve(part, scan=scan) for part, scan in zip(parts, scans, strict=True)]


def _parquet_part(file: Path, request: Request) -> tuple[Part, int, int]:
    """A file's wanted columns, with the values that they hold and the bytes that they take once unpacked."""
    try:
        footer = pq.read_metadata(path := Path(os.path.abspath(file)))
    except (OSError, ValueError, pa.ArrowException):
        raise HedgerowError(f"cannot read {file}: it is not a whole Parquet file") from None
    scan = pl.scan_parquet([path], glob=False, hive_partitioning=False)
    schema = scan.collect_schema()
    # Spark's INT96 times are read as nanoseconds by default, which span only the years 1677 to 2262.
    if wide := {column.path for column in footer.schema if column.physical_type == "INT96"}:
        types = {name: pl.Datetime("us") if name in wide else dtype for name, dtype in schema.items()}
        scan = pl.scan_parquet([path], glob=False, hive_partitioning=False, schema=types)
    if partitions := _partitions(path, {*map(fold, schema)}):
        scan = scan.with_columns(value.alias(name) for name, value in partitions.items())
    header = [*schema, *partitions]
    places = locate(request.names, header, str(file), request.others)
    scan = _selected(scan, header, places)

    groups, values, unpacked = list(map(footer.row_group, range(footer.num_row_groups))), 0, 0
    wanted = {header[at] for at in places.values()}
    for at, column in enumerate(footer.schema):
        if not wanted.isdisjoint(
            accumulate(column.path.split("."), "{}.{}".format)
        ):  # A list is stored under its name.
            counts = sum(max(group.column(at).num_values, group.num_rows) for group in groups)
            values += counts
            # A value of fixed length takes its room even where it is missing.
            unpacked += counts * max(column.length, 0) + sum(abs(g.column(at).total_uncompressed_size) for g in groups)
    lengths = [max(group.num_rows, 0) for group in groups]
    return Part(path, scan, lengths), max(values, sum(lengths)), unpacked


def _selected(scan: pl.LazyFrame, header: list[str], places: dict[str, int]) -> pl.LazyFrame:
    renamed = {header[at]: name for name, at in places.items() if header[at] != name}
    return scan.select(pl.nth(*places.values())).rename(renamed)


def _partitions(file: Path, taken: Collection[str]) -> dict[str, pl.Expr]:
    """The columns that folders named like region=north give a file. Each value is typed as a CSV cell would be."""
    pairs = (map(unquote, folder.split("=", 1)) for folder in file.parent.parts if "=" in folder[1:])
    values = {name: None if text == "__HIVE_DEFAULT_PARTITION__" else as_written(text) for name, text in pairs}
    return {name: pl.lit(pl.Series([value])).first() for name, value in values.items() if fold(name) not in taken}


def _widened(schema: pl.Schema, names: Collection[str]) -> Iterator[pl.Expr]:
    """Casts after which these columns can join those of another type, with each label unchanged."""
    for at, (name, dtype) in enumerate(schema.items()):
        if name in names and dtype == pl.Float32:  # By way of text, 0.1 stays 0.1.
            yield pl.nth(at).cast(pl.String).cast(pl.Float64)
        elif name in names and dtype.to_python() is str:
            yield pl.nth(at).cast(pl.String)


def _refuse_rounding(name: str, parts: Sequence[Part]) -> None:
    """As floats, large ids would lose their last digits, and different users would become one."""
    for part in parts:
        if part.scan.collect_schema()[name].is_integer():
            cells = part.scan.select(pl.selectors.by_name(name)).collect().to_series()
            if (cells.cast(pl.Float64).abs() >= 2**53).any():
                raise HedgerowError(
                    f"{part} has integers in {name!r} that are too long for the floats of other files; "
                    "save that column as integers or text in all of them"
                )


def _batches(parts: Sequence[Part], request: Request) -> Iterator[Frame]:
    ends = list(accumulate((sum(part.row_groups) for part in parts), initial=0))
    step = BATCH_CELLS // len(parts[0].scan.collect_schema()) + 1
    size, text = sum(part.path.stat().st_size for part in parts), 0
    for first in range(0, max(ends[-1], 1), step):
        scans = [
            part.scan.slice(max(first - start, 0), first + step - max(first, start))
            for part, (start, stop) in zip(parts, pairwise(ends), strict=True)
            if start < first + step and first <= stop
        ]
        batch = pl.concat(scans).collect(engine="in-memory")  # The streaming engine is slow on many small slices.
        # Rows can share one long text, which is copied for each of them as soon as it is worked on.
        text += sum(map(_text_bytes, batch))
        request.check_expansion(size, text, SMALL_BYTES, "bytes of text")
        yield request.frame(batch.to_dict(), first, typed=True)


def _text_bytes(cells: pl.Series) -> int:
    if cells.dtype.to_python() is str:
        return int(cells.cast(str).str.len_bytes().cast(pl.Int64).sum())
    return int(cells.bin.size().cast(pl.Int64).sum()) if cells.dtype == pl.Binary else 0
