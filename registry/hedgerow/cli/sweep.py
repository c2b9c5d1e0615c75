"""`hedgerow sweep`."""

import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from hedgerow.cli.arguments import USUAL, Data, Reading, check_output, open_data
from hedgerow.cli.terminal import printable, progress_bar, say


def sweep(
    spec: Path,
    data: Data,
    /,
    *,
    settings: Annotated[tuple[str, ...], Parameter(name="--set", show_default=False, json_list=False)] = (),
    repeats: int = 1,
    test_share: float = 0.2,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    plot: Path | None = None,
    reading: Reading = USUAL,
) -> int:
    """Fit every setting of a grid, and score it on held-out users. Every run spends the privacy budget again.

    Parameters
    ----------
    spec
        A TOML, JSON or YAML file.
    data
        A table: one or more files, a folder, a pattern or a database URL.
    settings
        A key of the spec and its values, such as model.depth=2,4. May be repeated.
    repeats
        Runs of each setting, each with other held-out users and other noise.
    test_share
        The share of the users who are held out.
    output
        A .csv, .csv.gz or .parquet file for the table. Default: standard output, as CSV unless that is a terminal.
    plot
        A .png, .svg or .pdf file to draw the table in. Needs hedgerow[plots].
    """
    from hedgerow.files.contents import TABLE
    from hedgerow.sweep import sweep
    from hedgerow.sweep.plot import check_plot
    from hedgerow.tables.writing import print_table, write_table
    from hedgerow_core import HedgerowError

    grid = _grid(settings)
    if output is not None:
        check_output(output, spec, data, holds=TABLE)
        if output.suffix.lower() not in (".csv", ".gz", ".parquet"):
            raise HedgerowError(f"cannot write {output}: name a .csv, .csv.gz or .parquet file")
    if plot is not None:
        check_plot(plot)
        check_output(plot, spec, data, output)
    with progress_bar() as progress:
        results = sweep(spec, open_data(data, reading), grid, repeats=repeats, test_share=test_share, progress=progress)
    try:
        if output is not None:
            write_table([results.table()], output)
        elif sys.stdout.isatty():
            print(printable(results.text()))
        else:
            print_table([results.table()])
        if plot is not None:
            results.plot(plot)
    finally:
        sys.stdout.flush()
        say(results.statement())
    return int(any(run.error for run in results.runs))


def _grid(settings: Sequence[str]) -> dict[str, list[Any]]:
    """The values are the items of a YAML list, so names need no quotes."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    from hedgerow_core import HedgerowError

    grid: dict[str, list[Any]] = {}
    for setting in settings:
        key, _, values = (part.strip() for part in setting.partition("="))
        if not key or not values:
            raise HedgerowError(f"--set {setting}: expected a key and its values, such as model.depth=2,4")
        if key in grid:
            raise HedgerowError(f"--set {key} is given twice; list its values once, with commas between")
        if re.search(r"\{\s*\w+\s*=", values):
            raise HedgerowError(f"--set {key}: write a table with colons, such as '{{use: decay, base: 1}}'")
        try:
            grid[key] = list(YAML(typ="safe", pure=True).load(f"[{values}]"))
        except (YAMLError, ValueError, TypeError, RecursionError):
            example = "2,4 or aps,threshold or '{use: decay, base: 1},0.5'"
            raise HedgerowError(f"--set {key}: cannot read the values {values!r:.80}; write {example}") from None
    return grid
