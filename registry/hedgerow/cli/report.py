"""`hedgerow report`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hedgerow.cli.arguments import USUAL, Data, Reading, check_output, open_data, open_model, partitions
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
        A table: one or more files, a folder, a pattern or a database URL. It needs the target, and should hold users
        who did not train the model. The page describes it exactly. Without a table, the page is a model card, which is
        as private as the model.
    output
        The page to write.
    by
        A column whose categories or bands each get their own figures, such as sex or age=40,65. May be repeated.
    """
    from hedgerow.report import report

    check_output(output, model, data)
    loaded = open_model(model)
    with progress_bar("Measuring"):
        report(loaded, data and open_data(data, reading), output, by=partitions([*by]))
    note = "It is as private as the model." if loaded.privacy.private else "Like the model, it is not private."
    say(f"Wrote {output}. {note if data is None else 'It describes this table exactly, and is not private.'}")
