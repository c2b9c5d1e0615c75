"""`hedgerow export`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hedgerow.cli.arguments import check_output, open_model
from hedgerow.cli.terminal import say


def export(model: Path, /, *, output: Annotated[Path, Parameter(alias="-o")], uncalibrated: bool = False) -> None:
    """Write a model for an ONNX runtime, its trees for XGBoost, or a linear model's terms as a table.

    Parameters
    ----------
    model
        A file from `hedgerow fit`.
    output
        The file to write: .onnx for ONNX; .csv, .csv.gz or .parquet for a linear model's tariff; .json for XGBoost.
    uncalibrated
        Leave sets, intervals and decisions out of an ONNX file.
    """
    from hedgerow.files.contents import MODEL, TABLE

    is_table = output.name.lower().endswith((".csv", ".csv.gz", ".parquet"))
    check_output(output, model, holds=TABLE if is_table else MODEL)
    if is_table:
        open_model(model).to_tariff(output)
        say(f"Wrote {output}.")
    elif output.suffix.lower() == ".onnx":
        open_model(model).to_onnx(output, calibrated=not uncalibrated)
        say(f"Wrote {output}. Open it with onnxruntime.InferenceSession(...).")
    else:
        open_model(model).to_xgboost(output)
        say(f"Wrote {output}. Open it with xgboost.Booster(model_file=...).")
