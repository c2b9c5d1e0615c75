"""`hedgerow evaluate`."""

import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from hedgerow.cli.arguments import USUAL, Data, Reading, open_data, open_model
from hedgerow.cli.terminal import printable, say


def evaluate(
    model: Path, data: Data, /, *, as_json: Annotated[bool, Parameter(name="--json")] = False, reading: Reading = USUAL
) -> None:
    """Measure a model on a labelled table. The figures describe that table exactly, so they are not private.

    Parameters
    ----------
    model
        A file from `hedgerow fit`.
    data
        A CSV, Parquet or xlsx file with the features and the target, best of users who did not train the model.
    as_json
        Print JSON, with null for a figure that is undefined or infinite.
    """
    figures = open_model(model).evaluate(open_data(data, reading))
    print(json.dumps(_finite(figures), indent=2) if as_json else figure_lines(figures))
    say("These figures describe this table exactly, and are not private.")


def figure_lines(figures: Mapping[str, Any]) -> str:
    rows = list(_rows(figures, ""))
    width = max(len(name) for name, _ in rows) + 2
    return printable("\n".join(f"{name:{width}}{value}".rstrip() for name, value in rows))


def _rows(figures: Mapping[str, Any], indent: str) -> Iterator[tuple[str, str]]:
    for key, value in figures.items():
        name = f"{indent}{key}" if indent else key.replace("_", " ")
        if isinstance(value, Mapping):
            yield name, ""
            yield from _rows(value, indent + "  ")
        elif isinstance(value, float):
            yield name, f"{value:.4f}" if value == 0 or 0.01 <= abs(value) < 1e9 else f"{value:.4g}"
        else:
            yield name, "undefined" if value is None else str(value)


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(each) for key, each in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
