"""`hedgerow drift`."""

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from hedgerow.cli.arguments import USUAL, Data, Reading, open_data, open_model
from hedgerow.cli.terminal import columns, say


def drift(
    model: Path, data: Data, /, *, as_json: Annotated[bool, Parameter(name="--json")] = False, reading: Reading = USUAL
) -> int:
    """Test whether a table differs from the rows that trained a model, and exit with 1 if so. This costs no budget.

    Parameters
    ----------
    model
        A file from `hedgerow fit`.
    data
        A table with the features and any user column. If it has the target, the level and coverage are tested too.
    as_json
        Print JSON.
    """
    result = open_model(model).drift(open_data(data, reading))
    print(json.dumps(result, indent=2) if as_json else "\n".join(_lines(result)))
    say("These figures describe this table exactly, and are not private.")
    return int(result["drifted"])


def _lines(result: Mapping[str, Any]) -> Iterator[str]:
    moved, coverage, tested = result["features"], result["coverage"], result["features_tested"]
    yield f"{'Drift' if result['drifted'] else 'No drift'} in {result['rows']:,} rows."
    if not tested:
        yield "Features were not tested: the model does not hold their distributions."
    else:
        yield f"Features that have moved: {len(moved) or 'none'} of {tested:,}."
    if moved:
        shifts = [
            [name, each["values"], f"{each['training']:.1%}", f"{each['now']:.1%}"] for name, each in moved.items()
        ]
        yield f"\n{columns([['feature', 'values', 'in training', 'now'], *shifts])}\n"
    if (exposure := result["exposure"]) and exposure["drifted"]:
        yield f"The mean exposure is {exposure['now']:.3g}, and was {exposure['training']:.3g}; check its unit."
    if level := result["level"]:
        what = "mean outcome" if level["class"] is None else f"share of {level['class']!r}"
        verdict = "Fit the model again." if level["drifted"] else "Chance and the model's own error can explain that."
        yield f"The {what} is {level['observed']:.4g}, and {level['predicted']:.4g} was predicted. {verdict}"
    else:
        yield "The level was not tested: it needs a fitted model of a mean, and 30 users with targets and any weights."
    if coverage is None:
        yield "Coverage was not tested: that needs a calibrated model, and the target in the table."
    else:
        yield from _coverage_lines(coverage)


def _coverage_lines(coverage: Mapping[str, Any]) -> Iterator[str]:
    from hedgerow_core.calibration import MISCOVERAGE

    now, promised = coverage["now"], coverage["promised"]
    if coverage["loss"] == MISCOVERAGE:
        yield f"Coverage is {now:.1%}, and {promised:.1%} was promised."
    else:
        yield f"The mean loss is {1 - now:.3g}, and at most {1 - promised:.3g} was promised."
    for label, part in coverage["parts"].items():
        yield f"For {label!r} it is {part['now']:.1%}, and {part['promised']:.1%} was promised."
    if coverage["drifted"]:
        yield "The promise no longer holds; calibrate the model again."
    elif now < promised:
        yield "Chance can explain that."
