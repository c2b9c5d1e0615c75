"""`hedgerow explain`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from hedgerow.cli.arguments import USUAL, Data, Reading, check_output, open_data, open_model
from hedgerow.cli.batches import Ids, map_batches, write_batches


def explain(
    model: Path,
    data: Data,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    top: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 3,
    ids: Ids = (),
    background: Path | None = None,
    reading: Reading = USUAL,
) -> None:
    """Write each row's prediction and its main reasons. This costs no budget. The table may be larger than memory.

    A reason is a feature, its value in the row, and what it adds to the margin: for two classes, to the log odds of
    the second; for more, to the predicted class.

    Parameters
    ----------
    model
        A file from `hedgerow fit`.
    data
        A CSV, Parquet or xlsx file, or - for standard input.
    output
        A .csv, .csv.gz or .parquet file to write. Default: CSV on standard output.
    top
        How many reasons each row gets.
    ids
        A column to copy into the output. May be repeated.
    background
        A table of typical rows to compare with. Default: the distributions that the model keeps.
    """
    from hedgerow.files.contents import TABLE
    from hedgerow.model.explanation import Explainer
    from hedgerow.model.reasons import reason_table

    if output is not None:
        check_output(output, model, data, background, holds=TABLE)
    opened = open_model(model)
    explainer = Explainer(opened, background and open_data(background, reading))
    width = len(explainer.parts) * len(opened.classes or [0])
    batches = map_batches(
        lambda frame: reason_table(opened, explainer, frame, top),
        open_data(data, reading),
        explainer.columns,
        ids,
        width,
    )
    write_batches(batches, output, "Explaining")
