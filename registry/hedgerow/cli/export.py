"""`hedgerow export`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hedgerow.cli.arguments import check_output, open_model
from hedgerow.cli.terminal import say


def export(model: Path, /, *, output: Annotated[Path, Parameter(alias="-o")], uncalibrated: bool = False) -> None:
    """Write a model for an ONNX runtime, with its sets, intervals and decisions; or its trees alone for XGBoost.

    Parameters
    ----------
    model
        A file from `hedgerow fit`.
    output
        The file to write: ONNX if its name ends in .onnx, and else XGBoost's JSON, whose name should end in .json.
    uncalibrated
        Leave sets, intervals and decisions out of an ONNX file.
    """
    check_output(output, model)
    if output.suffix.lower() == ".onnx":
        open_model(model).to_onnx(output, calibrated=not uncalibrated)
        say(f"Wrote {output}. Open it with onnxruntime.InferenceSession(...).")
    else:
        open_model(model).to_xgboost(output)
        say(f"Wrote {output}. Open it with xgboost.Booster(model_file=...).")
