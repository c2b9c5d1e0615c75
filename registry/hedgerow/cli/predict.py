"""`hedgerow predict`."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from hedgerow.cli.arguments import USUAL, Data, Reading, check_output, open_data, open_model
from hedgerow.cli.terminal import progress_bar

if TYPE_CHECKING:
    import polars as pl

    from hedgerow.model import Model
    from hedgerow.tables import TableFile
    from hedgerow.tables.frame import Frame

_CELLS = 1 << 22  # rows x classes at a time


def predict(
    model: Path,
    data: Data,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    ids: Annotated[tuple[str, ...], Parameter(name="--id", show_default=False)] = (),
    reading: Reading = USUAL,
) -> None:
    """Write a prediction for each row, with its set or interval. The table may be larger than memory.

    Parameters
    ----------
    model
        A file from `hedgerow fit`.
    data
        A CSV, Parquet or xlsx file, or - for standard input.
    output
        A .csv, .csv.gz or .parquet file to write. Default: CSV on standard output.
    ids
        A column to copy into the output. May be repeated.
    """
    from hedgerow.tables.writing import print_table, write_table

    batches = _batches(open_model(model), open_data(data, reading), ids)
    if output is None:
        print_table(batches)
        return
    check_output(output, model, data)
    with progress_bar("Predicting"):
        write_table(batches, output)


def _batches(model: "Model", file: "TableFile", ids: tuple[str, ...]) -> Iterator["pl.DataFrame"]:
    import polars as pl

    from hedgerow.predictions import prediction_table
    from hedgerow_core import Column, HedgerowError

    roles = model.calibration.needs if model.calibration else ()
    context = [column for role in roles for column in model.schema.context[role]]
    wanted = [*model.schema.features, *context, *(Column(name, "category") for name in ids)]

    def labelled(frame: "Frame") -> pl.DataFrame:
        predictions = prediction_table(model, frame)
        if clash := set(ids) & set(predictions.columns):
            raise HedgerowError(f"--id {min(clash)!r} is also the name of an output column; rename it")
        return pl.DataFrame({name: frame.columns[name] for name in ids} | predictions.to_dict())

    frames = (frame for batch in file.batches(wanted) for frame in batch.slices(_CELLS // len(model.classes or [0])))
    # One batch is predicted while the next is read, and the last is written.
    with ThreadPoolExecutor(1) as worker:
        pending = worker.submit(labelled, next(frames))
        for frame in frames:
            earlier, pending = pending, worker.submit(labelled, frame)
            yield earlier.result()
        yield pending.result()
