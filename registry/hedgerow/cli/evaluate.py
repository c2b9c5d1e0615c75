"""`hedgerow evaluate`."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from hedgerow.cli.arguments import USUAL, Data, Reading, open_data, open_model
from hedgerow.cli.terminal import columns, say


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
    """The overall figures beside the constant model's, then a table for each way of parting the rows."""
    constant = figures.get("constant", {})
    overall = [
        [_name(key), _shown(value), _shown(constant.get(key, ""))]
        for key, value in figures.items()
        if not isinstance(value, Mapping)
    ]
    tables = [[["", "model", "constant"], *overall] if constant else overall]
    for key, parts in figures.items():
        if isinstance(parts, Mapping) and parts and key != "constant":
            names = list(dict.fromkeys(name for part in parts.values() for name in part))
            rows = [[str(label), *(_shown(part.get(name, "")) for name in names)] for label, part in parts.items()]
            tables.append([[_name(each) for each in (key, *names)], *rows])
    return "\n\n".join(map(columns, tables))


def _name(key: str) -> str:
    return "coverage, 95% range" if key == "coverage_interval" else key.replace("_", " ")


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return " to ".join(map(_shown, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(each) for key, each in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
