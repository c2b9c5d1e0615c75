"""`hedgerow report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hedgerow.cli.arguments import USUAL, Data, Reading, check_output, open_data, open_model
from hedgerow.cli.terminal import progress_bar, say


def report(
    model: Path,
    data: Data | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    by: Annotated[tuple[str, ...], Parameter(show_default=False)] = (),
    reading: Reading = USUAL,
) -> None:
    """Write one HTML page: what a model promises, how it does, and where its budget went.

    Parameters
    ----------
    model
        A file from `hedgerow fit`.
    data
        A CSV, Parquet or xlsx file with the features and the target, best of users who did not train the model.
        The page describes it exactly. Without it, the page is a model card, which is as private as the model.
    output
        The page to write.
    by
        A column whose groups get their coverage shown. May be repeated.
    """
    from hedgerow.report import report

    check_output(output, model, data)
    loaded = open_model(model)
    with progress_bar("Measuring"):
        report(loaded, data and open_data(data, reading), output, by=by)
    note = "It is as private as the model." if loaded.privacy.private else "Like the model, it is not private."
    say(f"Wrote {output}. {note if data is None else 'It describes this table exactly, and is not private.'}")
