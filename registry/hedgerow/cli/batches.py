"""Commands that write a row for each row of a table, which may be larger than memory."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from hedgerow.cli.terminal import progress_bar

if TYPE_CHECKING:
    import polars as pl

    from hedgerow.tables import TableFile
    from hedgerow.tables.frame import Frame
    from hedgerow_core import Column

Ids = Annotated[tuple[str, ...], Parameter(name="--id", show_default=False)]

_CELLS = 1 << 22  # of the results, at a time


def map_batches(
    work: Callable[["Frame"], "pl.DataFrame"], file: "TableFile", columns: Sequence["Column"], ids: Ids, width: int
) -> Iterator["pl.DataFrame"]:
    """The `ids` and then the results of each batch. The work reads `columns`, and makes `width` numbers a row."""
    import polars as pl

    from hedgerow_core import Column, HedgerowError

    def labelled(frame: "Frame") -> pl.DataFrame:
        results = work(frame)
        if clash := set(ids) & set(results.columns):
            raise HedgerowError(f"--id {min(clash)!r} is also the name of an output column; rename it")
        return pl.DataFrame({name: frame.columns[name] for name in ids} | results.to_dict())

    wanted = [*columns, *(Column(name, "category") for name in ids)]
    frames = (frame for batch in file.batches(wanted) for frame in batch.slices(max(_CELLS // width, 1)))
    # One batch is worked on while the next is read, and the last is written.
    with ThreadPoolExecutor(1) as worker:
        pending = worker.submit(labelled, next(frames))
        for frame in frames:
            earlier, pending = pending, worker.submit(labelled, frame)
            yield earlier.result()
        yield pending.result()


def write_batches(batches: Iterator["pl.DataFrame"], output: Path | None, activity: str) -> None:
    """To a file, behind a progress bar that names the `activity`, or else as CSV on standard output."""
    from hedgerow.tables.writing import print_table, write_table

    if output is None:
        print_table(batches)
    else:
        with progress_bar(activity):
            write_table(batches, output)
