"""`hedgerow report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hedgerow.cli.arguments import USUAL, Data, Reading, check_output, open_data, open_model
from hedgerow.cli.terminal import progress_bar, say


def report(
    model: Path,
    data: Data,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    by: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    reading: Reading = USUAL,
) -> None:
    """Write one HTML page: what a model promises, where its budget went, and how it does on a table.

    Parameters
    ----------
    model
        A file from `hedgerow fit`.
    data
        A CSV, Parquet or xlsx file with the features and the target, best of users who did not train the model.
    output
        The page to write. It describes DATA exactly, so it is not private.
    by
        A column whose groups get their coverage shown. May be repeated.
    """
    from hedgerow.report import report

    check_output(output, model, data)
    with progress_bar("Measuring"):
        report(open_model(model), open_data(data, reading), output, by=by)
    say(f"Wrote {output}. It describes this table exactly, and is not private.")
