"""Parquet files and folders."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from hedgerow.files.limits import PARQUET_EXPANSION, SMALL_BYTES, SMALL_CELLS
from hedgerow.tables.frame import Frame
from hedgerow.tables.names import locate
from hedgerow.tables.request import Request
from hedgerow_core import HedgerowError

BATCH_CELLS = 1 << 23
_MEASURED_BYTES = 1 << 24  # from here on the limits are past 16 GiB, and a long footer is slow to read


def read_parquet(files: Sequence[Path], request: Request) -> Iterator[Frame]:
    scan = checked_scan(files, request)
    height, step = scan.select(pl.len()).collect().item(), BATCH_CELLS // len(scan.collect_schema()) + 1
    size, text = sum(map(os.path.getsize, files)), 0
    for first in range(0, max(height, 1), step):
        batch = scan.slice(first, step).collect()
        # Rows can share one long text, which is copied for each of them as soon as it is worked on.
        text += sum(_text_bytes(cells) for cells in batch)
        _check_expansion(request.source, size, text, SMALL_BYTES, "bytes of text")
        yield request.frame(batch.to_dict(), first, typed=True)


def checked_scan(files: Sequence[Path], request: Request) -> pl.LazyFrame:
    """The wanted columns, not yet read. Files that would decode to far more than their size are refused."""
    scan = pl.scan_parquet(list(files), glob=False)
    header = scan.collect_schema().names()
    places = locate(request.names, header, request.source, request.others)
    if (size := sum(map(os.path.getsize, files))) < _MEASURED_BYTES:
        sizes = [decoded_size(file, {header[place] for place in places.values()}) for file in files]
        _check_expansion(request.source, size, sum(values for values, _ in sizes), SMALL_CELLS, "values")
        _check_expansion(request.source, size, sum(unpacked for _, unpacked in sizes), SMALL_BYTES, "bytes")
    return scan.select(pl.nth(place).alias(name) for name, place in places.items())


def decoded_size(path: Path, columns: Collection[str]) -> tuple[int, int]:
    """How many values these columns hold, and how many bytes they take once unpacked, as the file's footer says."""
    try:
        footer, values, size = pq.read_metadata(path), 0, 0
    except (OSError, pa.ArrowException):
        raise HedgerowError(f"cannot read {path}: it is not a whole Parquet file") from None
    for at, column in enumerate(footer.schema):
        if any(column.path == name or column.path.startswith(f"{name}.") for name in columns):
            for group in map(footer.row_group, range(footer.num_row_groups)):
                count = max(group.column(at).num_values, group.num_rows)
                # A value of fixed length takes its room even where it is missing.
                values += count
                size += count * max(column.length, 0) + abs(group.column(at).total_uncompressed_size)
    return values, size


def _text_bytes(cells: pl.Series) -> int:
    if cells.dtype.to_python() is str:
        return int(cells.cast(str).str.len_bytes().cast(pl.Int64).sum())
    return int(cells.bin.size().cast(pl.Int64).sum()) if cells.dtype == pl.Binary else 0


def _check_expansion(source: str, size: int, decoded: int, allowance: int, what: str) -> None:
    if decoded > (limit := allowance + PARQUET_EXPANSION * size):
        raise HedgerowError(
            f"{source} would decode to too many {what}: {decoded:,}, and the limit for its {size:,} bytes is "
            f"{limit:,}; if that is meant, read it yourself and pass the data frame"
        )
