"""`hedgerow predict`."""

import functools
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hedgerow.cli.arguments import USUAL, Data, Reading, check_output, open_data, open_model
from hedgerow.cli.batches import Ids, map_batches, write_batches


def predict(
    model: Path,
    data: Data,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    ids: Ids = (),
    at: Annotated[tuple[float, ...], Parameter(show_default=False, allow_leading_hyphen=True)] = (),
    quantile: Annotated[tuple[float, ...], Parameter(show_default=False)] = (),
    reading: Reading = USUAL,
) -> None:
    """Write a prediction for each row, with its set or interval. The table may be larger than memory.

    Parameters
    ----------
    model
        A file from `hedgerow fit`.
    data
        A table: one or more files, a folder, a pattern or a database URL; or - for standard input.
    output
        A .csv, .csv.gz or .parquet file to write. Default: CSV on standard output.
    ids
        A column to copy into the output. May be repeated.
    at
        Also write the chance that the target is at most this, such as the risk by this time. May be repeated.
    quantile
        Also write the target's quantile at this level, such as 0.95. May be repeated.
    """
    from hedgerow.files.contents import TABLE
    from hedgerow.predictions import prediction_table
    from hedgerow.tables.rows import prediction_schema

    if output is not None:
        check_output(output, model, data, holds=TABLE)
    opened = open_model(model)
    schema = prediction_schema(opened.schema, opened.calibration.needs if opened.calibration else ())
    columns = [*schema.features, *schema.context_columns]
    work = functools.partial(prediction_table, opened, at=at, levels=quantile)
    width = len(opened.classes or [0]) + len(at) + len(quantile)
    write_batches(map_batches(work, open_data(data, reading), columns, ids, width), output, "Predicting")
