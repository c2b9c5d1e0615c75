"""`hedgerow export`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hedgerow.cli.arguments import check_output, open_model
from hedgerow.cli.terminal import say


def export(model: Path, /, *, output: Annotated[Path, Parameter(alias="-o")]) -> None:
    """Write a model's trees as a JSON file that XGBoost loads. Sets and intervals are not exported.

    Parameters
    ----------
    model
        A file from `hedgerow fit`.
    output
        The file to write. XGBoost expects its name to end in .json.
    """
    check_output(output, model)
    open_model(model).to_xgboost(output)
    say(f"Wrote {output}. Open it with xgboost.Booster(model_file=...).")
