"""Tables out, a batch at a time."""

import gzip
import io
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import polars as pl

from hedgerow.files.documents import replacing
from hedgerow_core import HedgerowError

_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_NUMBER = r"^[-+][0-9]+(\.[0-9]+)?$"
_CONTROL = r"[\p{Cc}--[\n\t]]"


def write_table(batches: Iterable[pl.DataFrame], path: Path) -> None:
    """As Parquet, gzipped CSV or CSV, by the file's suffix."""
    suffix = path.suffix.lower()
    if suffix in (
        ".xlsx",
        ".xls",
        ".json",
        ".arrow",
        ".feather",
        ".dta",
        ".sav",
        ".xpt",
        ".sas7bdat",
        ".sqlite",
        ".db",
    ):
        raise HedgerowError(f"cannot write {path}: name a .csv, .csv.gz or .parquet file")
    with replacing(path) as scratch:
        if suffix == ".parquet":
            _write_parquet(batches, scratch)
            return
        with scratch.open("wb") as file:
            file.writelines(gzip.compress(text, 3) if suffix == ".gz" else text for text in _csv(batches))


def print_table(batches: Iterable[pl.DataFrame]) -> None:
    if sys.stdout.isatty():
        batches = (batch.with_columns(pl.col(pl.String).str.replace_all(_CONTROL, "\ufffd")) for batch in batches)
    for text in _csv(batches):
        while text:  # an unbuffered stream may take only a part
            text = text[sys.stdout.buffer.write(text) :]


def _csv(batches: Iterable[pl.DataFrame]) -> Iterator[bytes]:
    for index, batch in enumerate(batches):
        texts = [column.cast(str) for column in batch if column.dtype.to_python() is str]
        batch = batch.with_columns(map(_as_text, texts))
        batch.columns = _as_text(pl.Series(batch.columns)).to_list()
        buffer = io.BytesIO()
        try:
            batch.write_csv(buffer, include_header=index == 0)
        except pl.exceptions.PolarsError as error:
            raise HedgerowError(f"cannot write these columns as CSV: {error}") from None
        yield buffer.getvalue()


def _as_text(cells: pl.Series) -> pl.Series:
    """A spreadsheet would run a cell such as =A1 as a formula, but not after an apostrophe."""
    if not (formulas := cells.str.contains(_FORMULA)).any():
        return cells
    return ("'" + cells).zip_with(formulas & ~cells.str.contains(_NUMBER), cells).alias(cells.name)


def _write_parquet(batches: Iterable[pl.DataFrame], path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as folder:
        parts = []
        for index, batch in enumerate(batches):
            parts.append(Path(folder, f"{index}.parquet"))
            batch.write_parquet(parts[-1], compression="lz4")
        # An id column may have another type in each file that was read.
        pl.concat([pl.scan_parquet([part], glob=False) for part in parts], how="vertical_relaxed").sink_parquet(path)
