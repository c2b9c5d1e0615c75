"""`hedgerow fit`."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from hedgerow.cli.arguments import USUAL, Data, Reading, check_output, open_data
from hedgerow.cli.terminal import printable, progress_bar


def fit(
    spec: Path,
    data: Data | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    warm_start: Path | None = None,
    new_users: bool = False,
    checkpoint: Path | None = None,
    reading: Reading = USUAL,
) -> None:
    """Train a model from a spec and a table. Every run spends the privacy budget again.

    Parameters
    ----------
    spec
        A TOML, JSON or YAML file.
    data
        A table: one or more files, a folder, a pattern or a database URL. Leave it out if the rows are at sites.
    output
        The model file to write.
    warm_start
        A model to add trees to. Its privacy cost adds to this fit's.
    new_users
        Declare that nobody in DATA helped to make the earlier model. The two privacy costs then do not add up.
    checkpoint
        A file from which an interrupted fit resumes without spending more. Keep the .key file beside it secret.
    """
    from hedgerow import summary
    from hedgerow.checkpoint import key_path
    from hedgerow.files.contents import JOURNAL
    from hedgerow.fit.pipeline import build
    from hedgerow_core import HedgerowError, traits

    pipeline = build(spec)
    if new_users and warm_start is None:
        raise HedgerowError("--new-users needs --warm-start")
    ledger = pipeline.spec.privacy.ledger
    kept = [spec, data, warm_start, Path(ledger.file) if ledger else None]
    if checkpoint is not None:
        check_output(checkpoint, *kept, holds=JOURNAL)
        kept += [checkpoint, key_path(checkpoint)]
    check_output(output, *kept)
    # A backend that holds the table has its own way to read a path, which may not fit in memory.
    table: Any = open_data(data, reading) if data else None
    if data and len(data) == 1 and data != ["-"] and reading == USUAL and traits.Backend.of(pipeline.spec.backend).hold:
        table = data[0]
    with progress_bar() as progress:
        model = pipeline.fit(
            table, warm_start=warm_start, new_users=new_users, checkpoint=checkpoint, progress=progress
        )
    model.save(output)
    print(printable(summary.aligned(summary.facts(model) | {"Saved": str(output)})))
