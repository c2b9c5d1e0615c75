"""`hedgerow evaluate`."""

import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from hedgerow.cli.arguments import USUAL, Data, Reading, check_output, open_model, open_users, partitions
from hedgerow.cli.terminal import columns, say

_CUTOFFS = 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9  # --json has more.
_SHARED = "positive", "alpha", "at"  # These are the same in every subgroup.


def evaluate(
    model: Path,
    data: Data | None = None,
    /,
    *,
    by: Annotated[list[str] | None, Parameter(negative=())] = None,
    at: float | None = None,
    epsilon: float | None = None,
    ledger: Path | None = None,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    new_users: bool = False,
    backend: Path | None = None,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
    reading: Reading = USUAL,
) -> None:
    """Measure a model on a labelled table, or at its sites. A table's figures are private only with --epsilon.

    Parameters
    ----------
    model
        A file from `hedgerow fit`.
    data
        A table: one or more files, a folder, a pattern or a database URL. It needs the target, and should hold users
        who did not train the model. Without a table, the model's sites give noisy figures, and charge their ledgers.
    by
        A column whose categories or bands each get their own figures, such as sex, age=40,65 or site. May be repeated.
    at
        For a time to event, the time at which risks are compared with what happened.
    epsilon
        The budget for noisy figures that may be published. It is charged to the model's ledger, if it has one.
    ledger
        The model's ledger, if it is not in the model's folder or the working directory. With --new-users, any ledger.
    output
        Save a copy of the model with the noisy figures, for its model card.
    new_users
        Declare that nobody in DATA helped to make the model. The copy's epsilon then does not grow, but a ledger is
        still charged.
    backend
        A spec whose [backend] says how to reach the sites, if the model's lacks a secret or is out of date.
    as_json
        Print JSON, with null for a figure that is infinite.
    """
    from hedgerow.ledger import model_budget
    from hedgerow_core import HedgerowError

    loaded, users = open_model(model), open_users(data, reading, backend)
    if at is not None and ("distribution" not in loaded.outputs or not loaded.schema.further):
        raise HedgerowError("--at is for a time to event")
    if data and epsilon is None:
        if ledger or output or new_users:
            raise HedgerowError("--ledger, --output and --new-users need --epsilon; exact figures are never stored")
        options: dict[str, Any] = {} if at is None else {"at": at}
        figures = loaded.evaluate(**users, by=partitions(by), **options)
        print(json.dumps(_finite(figures), indent=2) if as_json else figure_lines(figures))
        say("These figures describe this table exactly, and are not private.")
        return
    privacy: dict[str, Any] = {} if epsilon is None else {"epsilon": epsilon}
    budget = model_budget(
        loaded.spec, privacy := privacy | ({"ledger": {"file": str(ledger)}} if ledger else {}), new_users
    )
    if output is not None:
        check_output(output, model, data, backend, Path(budget.ledger.file) if budget.ledger else None)
    measured = loaded.measure(**users, by=partitions(by), at=at, privacy=privacy, new_users=new_users)
    print(json.dumps(measured.metrics, indent=2) if as_json else _metric_lines(measured.metrics))
    if output is not None:
        measured.save(output)
    if not budget.on:
        say("These figures are exact sums from the sites, and are not private.")
        return
    charged = " The ledger is charged." * bool(budget.ledger) if data else " Each site's ledger is charged."
    say(f"These figures are noisy, and cost epsilon {budget.epsilon:g}.{charged}")
    if not loaded.privacy.private:
        say("The model itself is not private, and they may reveal something of the rows that it was trained on.")


def _metric_lines(metrics: Mapping[str, Any]) -> str:
    def flat(metrics: Mapping[str, Any]) -> dict[str, Any]:
        named = ((name, each) for name, each in metrics.items() if name != "by")
        return {
            k: v for name, each in named for k, v in ((name, each["value"]), (f"{name}_interval", each["interval"]))
        }

    figures = flat(metrics)
    figures["constant"] = {
        name: each["constant"]["value"] for name, each in metrics.items() if name != "by" and "constant" in each
    }
    figures["by_band"] = {
        k: {
            "share": b["share"],
            "predicted": b["predicted"],
            "observed": b["value"],
            "observed_interval": b["interval"],
        }
        for k, b in enumerate(metrics.get("observed", {}).get("bands", ()), 1)
    }
    by = {
        column: {label: flat(each) for label, each in groups.items()}
        for column, groups in metrics.get("by", {}).items()
    }
    return figure_lines(figures | {"by": by})


def figure_lines(figures: Mapping[str, Any]) -> str:
    """The overall figures beside the constant model's, then a table for each way of parting the rows."""
    constant, intervals = figures.get("constant", {}), any(key.endswith("_interval") for key in figures)
    overall = [
        [_name(key), _shown(value), _shown(figures.get(f"{key}_interval", "")), _shown(constant.get(key, ""))]
        for key, value in figures.items()
        if not isinstance(value, Mapping | list | tuple)
    ]
    tables = [[["", "model", "95% range" * intervals, "constant" * bool(constant)], *overall]]
    for key, parts in figures.items():
        if key == "worst_slice":
            tables.append(_table("worst slice", {parts["feature"]: {k: v for k, v in parts.items() if k != "feature"}}))
        elif key == "net_benefit":
            shown = {cutoff: part for cutoff, part in parts.items() if cutoff in _CUTOFFS}
            tables.append(_table("net benefit at", shown))
        elif key == "by":
            tables += [_subgroup_table(column, groups) for column, groups in parts.items()]
        elif isinstance(parts, Mapping) and parts and key != "constant":
            tables.append(_table(_name(key), parts))
    return "\n\n".join(map(columns, tables))


def _table(title: str, parts: Mapping[Any, Mapping[str, Any]]) -> list[list[str]]:
    present = dict.fromkeys(name for part in parts.values() for name in part)
    names = [
        each
        for name in present
        if not name.endswith("_interval")
        for each in (name, f"{name}_interval")
        if each in present
    ]
    rows = [[str(label), *(_shown(part.get(name, "")) for name in names)] for label, part in parts.items()]
    return [[title, *("95% range" if name.endswith("_interval") else _name(name) for name in names)], *rows]


def _subgroup_table(column: str, groups: Mapping[Any, Mapping[str, Any]]) -> list[list[str]]:
    """A line for each figure in each group, so that groups can be compared, however many they are."""
    names = dict.fromkeys(
        name
        for part in groups.values()
        for name, value in part.items()
        if isinstance(value, int | float) and name not in _SHARED
    )
    rows = [[f"by {column}", "", "model", "95% range"]]
    for name in names:
        for place, (label, part) in enumerate(groups.items()):
            rows.append(
                [
                    _name(name) * (not place),
                    str(label),
                    *(_shown(part.get(key, "")) for key in (name, f"{name}_interval")),
                ]
            )
    return rows if groups else [[f"by {column}: no group has enough users to show"]]


def _name(key: str) -> str:
    return key.replace("_", " ")


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return " to ".join(map(_shown, value))
    return (f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}") if isinstance(value, float) else str(value)


def _finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _finite(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [*map(_finite, value)]
    return None if isinstance(value, float) and not math.isfinite(value) else value
