"""`hedgerow evaluate`."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from hedgerow.cli.arguments import USUAL, Data, Reading, check_output, open_data, open_model
from hedgerow.cli.terminal import columns, say


def evaluate(
    model: Path,
    data: Data,
    /,
    *,
    epsilon: float | None = None,
    ledger: Path | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    new_users: bool = False,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    reading: Reading = USUAL,
) -> None:
    """Measure a model on a labelled table. Without --epsilon, the figures are exact, and so not private.

    Parameters
    ----------
    model
        A file from `hedgerow fit`.
    data
        A CSV, Parquet or xlsx file with the features and the target, best of users who did not train the model.
    epsilon
        The budget for noisy figures that may be published. It is charged to the model's ledger, if it has one.
    ledger
        Where the model's ledger is, if it is neither beside the model nor here. With --new-users, it may be another.
    output
        A file for a copy of the model that holds the noisy figures, for its model card.
    new_users
        No user in DATA had any part in the model, so that copy's costs do not add. A ledger is charged in full anyway.
    as_json
        Print JSON, with null for a figure that is infinite.
    """
    from hedgerow.ledger import model_budget
    from hedgerow_core import HedgerowError

    loaded, table = open_model(model), open_data(data, reading)
    if epsilon is None:
        if ledger or output or new_users:
            raise HedgerowError("--ledger, --output and --new-users need --epsilon; exact figures are never stored")
        figures = loaded.evaluate(table)
        print(json.dumps(_finite(figures), indent=2) if as_json else figure_lines(figures))
        say("These figures describe this table exactly, and are not private.")
        return
    privacy: dict[str, Any] = {"epsilon": epsilon} | ({"ledger": {"file": str(ledger)}} if ledger else {})
    charged = model_budget(loaded.spec, privacy, new_users).ledger
    if output is not None:
        check_output(output, model, data, Path(charged.file) if charged else None)
    measured = loaded.measure(table, privacy=privacy, new_users=new_users)
    print(json.dumps(measured.metrics, indent=2) if as_json else _metric_lines(measured.metrics))
    if output is not None:
        measured.save(output)
    say(f"These figures are noisy, and cost epsilon {epsilon:g}." + " The ledger is charged." * bool(charged))
    if not loaded.privacy.private:
        say("The model itself is not private, and they may reveal something of the rows that it was trained on.")


def _metric_lines(metrics: Mapping[str, Any]) -> str:
    overall = [
        [_name(key), _shown(each["value"]), _shown(each["interval"]), _shown(each.get("constant", {}).get("value", ""))]
        for key, each in metrics.items()
    ]
    tables = [[["", "model", "95% range", "constant" * any(row[-1] for row in overall)], *overall]]
    if bands := metrics.get("observed", {}).get("bands"):
        tables.append([["share", "predicted", "observed", "95% range"], *([*map(_shown, b.values())] for b in bands)])
    return "\n\n".join(map(columns, tables))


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
    return key.replace("_interval", ", 95% range").replace("_", " ")


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return " to ".join(map(_shown, value))
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(each) for key, each in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value
