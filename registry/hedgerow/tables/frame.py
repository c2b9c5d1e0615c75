"""Tables in memory, as named columns."""

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import attrs
import narwhals as nw
import numpy as np
from narwhals.dependencies import is_dask_dataframe, is_pandas_dataframe, is_polars_dataframe

from hedgerow.files.forks import polars_hangs
from hedgerow.tables.cells import as_array, as_column
from hedgerow.tables.names import listed, locate
from hedgerow_core import Array, Bools, Column, HedgerowError, HedgerowWarning


@attrs.frozen(eq=False)
class Frame:
    """The wanted columns of a table, under the names that were asked for."""

    columns: dict[str, Any]
    height: int
    first: int = 0  # This many rows came in earlier batches.
    typed: bool = True  # If false, each cell is typed on its own, as in a CSV file.
    warned: set[tuple[str, str]] | None = None  # A file's batches share this, so that each warning comes once.
    date_order: str | None = None  # The file's option of that name.
    has_value_labels: bool = False  # If so, the declared categories chose between codes and labels.

    def __len__(self) -> int:
        return self.height

    def slices(self, rows: int) -> Iterator["Frame"]:
        """At least one part, each of at most this many rows."""
        for start in range(0, max(self.height, 1), rows):
            columns = {name: cells[start : start + rows] for name, cells in self.columns.items()}
            yield attrs.evolve(self, columns=columns, height=min(rows, self.height - start), first=self.first + start)

    def place(self, name: str, row: int) -> str:
        return f"column {name!r}, row {self.first + row + 1:,}"

    def warn(self, name: str, rows: Bools, finding: str, outcome: str) -> None:
        """Warn with the number of these rows, and the first. Warnings end up in logs, so no cell is quoted."""
        if not rows.any() or (name, finding) in (self.warned or ()):
            return
        if self.warned is not None:
            self.warned.add((name, finding))
        among = f"{len(self):,}" if self.warned is None else f"the first {self.first + len(self):,}"
        where = f"in {np.count_nonzero(rows):,} of {among} rows, starting at row {self.first + rows.argmax() + 1:,}"
        warnings.warn(f"column {name!r} has {finding} {where}; {outcome}", HedgerowWarning, stacklevel=3)


def as_frame(table: Any, wanted: Sequence[str], features: Sequence[Column]) -> Frame:
    """The wanted columns of a data frame, of a dict of columns, of records, or of an array of the features."""
    if isinstance(table, Frame):
        return attrs.evolve(table, columns=_pick(table.columns, wanted))
    if is_pandas_dataframe(table):
        header = table.columns.tolist()
        if header != list(range(len(features))) or all(name in map(str, header) for name in wanted):
            places = locate(wanted, header)
            return Frame({name: as_column(table[header[at]], name) for name, at in places.items()}, len(table))
    elif is_polars_dataframe(table):
        places = locate(wanted, table.columns)
        return Frame({name: as_column(table.to_series(at), name) for name, at in places.items()}, table.height)
    elif (arrow := sys.modules.get("pyarrow")) and isinstance(table, arrow.Table | arrow.RecordBatch):
        import polars as pl

        places = locate(wanted, table.column_names)
        table = table.select([*places.values()]).rename_columns([*places])
        return as_frame(table.to_pydict() if polars_hangs() else pl.DataFrame(table), wanted, features)
    elif is_dask_dataframe(table):
        return as_frame(table[_matching(table.columns, wanted)].compute(), wanted, features)
    elif not isinstance(table, dict | list | np.ndarray):
        other = nw.from_native(table, pass_through=True)  # a lazy polars frame, or that of any further library
        if isinstance(other, nw.DataFrame | nw.LazyFrame):
            if polars_hangs():
                raise HedgerowError("polars hangs in a forked process; collect this frame first, or use 'spawn'")
            collected = other.lazy().select(_matching(other.columns, wanted)).collect()
            return as_frame(collected.to_polars(), wanted, features)

    columns = _named_columns(table)
    if columns is None:
        columns = dict(zip((column.name for column in features), _matrix(table, features).T, strict=True))
        if absent := [name for name in wanted if name not in columns]:
            raise HedgerowError(f"an array holds only the features; use a data frame with the column {listed(absent)}")
    columns = {name: as_column(values, name) for name, values in _pick(columns, wanted).items()}
    if len(heights := {len(values) for values in columns.values()}) > 1:
        raise HedgerowError(f"the columns have different lengths: {listed(sorted(heights))}")
    return Frame(columns, max(heights, default=0))


def _matching(header: Sequence[Any], wanted: Sequence[str]) -> list[Any]:
    return [header[place] for place in locate(wanted, header).values()]


def _pick(columns: Mapping[Any, Any], wanted: Sequence[str]) -> dict[str, Any]:
    values = list(columns.values())
    return {name: values[place] for name, place in locate(wanted, list(columns)).items()}


def _named_columns(table: Any) -> Mapping[Any, Any] | None:
    if isinstance(table, Mapping):
        return table
    if isinstance(table, np.ndarray) and table.dtype.names:
        return {name: table[name] for name in table.dtype.names}
    if isinstance(table, list | tuple) and table and all(isinstance(record, Mapping) for record in table):
        names = dict.fromkeys(name for record in table for name in record)
        return {name: [record.get(name) for record in table] for name in names}
    return None


def _matrix(table: Any, features: Sequence[Column]) -> Array:
    if table is None:
        raise HedgerowError("there is no table: pass one, or on the command line name a DATA file")
    if (sparse := sys.modules.get("scipy.sparse")) and sparse.issparse(table):
        if not all(column.gaps_missing for column in features):
            raise HedgerowError(
                "a gap in a sparse matrix may be zero or missing; pass a dense array, with 0 in the gaps if they are "
                "zeros and NaN if they are missing"
            )
        entries = table.tocsr().tocoo()  # This sums duplicate entries.
        table = np.full(entries.shape, np.nan, np.float32)
        table[entries.coords] = entries.data
    array = as_array(table)
    if array.ndim == 0:
        raise HedgerowError(f"expected a data frame, an array or a file's path, got {type(table).__name__}")
    if array.ndim == 1 and (len(features) == 1 or not len(array)):
        array = array.reshape(len(array), len(features))
    if array.shape[1:] != (len(features),):
        names = listed([column.name for column in features])
        raise HedgerowError(f"expected an array of shape (rows, {len(features)}) holding {names}; got {array.shape}")
    return array
