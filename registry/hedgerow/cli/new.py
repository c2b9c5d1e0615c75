"""`hedgerow new`."""

import shlex
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hedgerow.cli.terminal import say


def new(kind: str, name: str, /, *, output: Annotated[Path | None, Parameter(alias="-o")] = None) -> None:
    """Start a plugin: an installable package with a working example and its test.

    Parameters
    ----------
    kind
        target, score, calibrator, questions, schedule, finder, learner, grower, loss, statistic, mechanism or backend.
    name
        What a spec will call it.
    output
        The folder to make. Default: hedgerow-NAME.
    """
    from hedgerow.kit import scaffold

    folder = scaffold(kind, name, output)
    say(f"Wrote {folder}. Next:\n  cd {shlex.quote(str(folder))}\n  pip install -e . pytest\n  pytest")
