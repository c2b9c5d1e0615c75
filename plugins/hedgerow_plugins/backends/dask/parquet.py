"""A Parquet dataset as runs of row groups, which the workers read for themselves."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import attrs
import numpy as np
import pyarrow as pa
import pyarrow.dataset as ds

from hedgerow_core import HedgerowError


@attrs.frozen
class RowGroups:
    """Row groups that lie side by side."""

    groups: list[Any]
    columns: list[str]
    length: int

    def cut(self, rows: int) -> list["RowGroups"]:
        """Runs of about so many rows, as far as the row groups allow."""
        return _runs(self.groups, self.columns, lambda length: -(-length // rows))

    def read(self) -> Any:
        try:
            tables = [group.to_table(columns=self.columns, use_threads=False) for group in self.groups]
            return pa.concat_tables(tables, promote_options="permissive")
        except (OSError, pa.ArrowException) as error:
            names = ", ".join(dict.fromkeys(group.path for group in self.groups))
            raise HedgerowError(f"cannot read {names}: {str(error).splitlines()[0]}") from None


def cut_row_groups(
    files: Sequence[Path], pick: Callable[[list[str]], list[str]], count: Callable[[int], int]
) -> list[RowGroups]:
    """Up to `count(rows)` runs of about equal length, of the columns that `pick(header)` gives."""
    try:
        dataset = ds.dataset([str(file) for file in files], format="parquet")
        groups = [group for file in dataset.get_fragments() for group in file.split_by_row_group()]
    except (OSError, pa.ArrowException) as error:
        raise HedgerowError(f"cannot read Parquet: {error}") from None
    if not any(group.row_groups[0].num_rows for group in groups):
        raise HedgerowError(f"{files[0]} has no rows")
    return _runs(groups, pick(dataset.schema.names), count)


def _runs(groups: list[Any], columns: list[str], count: Callable[[int], int]) -> list[RowGroups]:
    ends = np.cumsum([0, *(group.row_groups[0].num_rows for group in groups)])
    rows = int(ends[-1])
    cuts = np.unique(np.searchsorted(ends, np.arange(count(rows) + 1) * rows // count(rows)))
    return [RowGroups(groups[start:stop], columns, int(ends[stop] - ends[start])) for start, stop in pairwise(cuts)]
