"""`hedgerow explain`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from hedgerow.cli.arguments import USUAL, Data, Reading, check_output, open_data, open_model
from hedgerow.cli.batches import Ids, map_batches, write_batches
from hedgerow.cli.terminal import say


def explain(
    model: Path,
    data: Data,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    top: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 3,
    adverse: Annotated[bool, Parameter(negative=())] = False,
    against: str | None = None,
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
        A table: one or more files, a folder, a pattern or a database URL. Give - for standard input.
    output
        A .csv, .csv.gz or .parquet file to write. Default: CSV on standard output.
    top
        How many reasons each row gets.
    adverse
        List only what speaks against the row, as a lender's letter must: the features that move it towards the
        unwanted outcome, which is the class that the spec calls positive, or an event. A row may have none.
    against
        The unwanted outcome, for --adverse: a class or, for a number, high or low.
    ids
        A column to copy into the output. May be repeated.
    background
        A table of typical rows to compare with. Default: the distributions that the model keeps.
    """
    from hedgerow.files.contents import TABLE
    from hedgerow.model.explanation import Explainer
    from hedgerow.model.reasons import adverse_outcome, reason_table

    if output is not None:
        check_output(output, model, data, background, holds=TABLE)
    opened = open_model(model)
    unwanted = adverse_outcome(opened, against) if adverse or against is not None else None
    explainer = Explainer(opened, background and open_data(background, reading))
    width = len(explainer.parts) * len(opened.classes or [0])
    batches = map_batches(
        lambda frame: reason_table(opened, explainer, frame, top, unwanted),
        open_data(data, reading),
        explainer.columns,
        ids,
        width,
    )
    write_batches(batches, output, "Explaining")
    if unwanted:
        say(f"These reasons push each row towards {unwanted.text}. If that is not what is unwanted, give --against.")
