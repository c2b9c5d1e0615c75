"""`hedgerow calibrate`."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from hedgerow.cli.arguments import USUAL, Data, Reading, check_output, open_model, open_users, partitions
from hedgerow.cli.terminal import printable


def calibrate(
    model: Path,
    data: Data | None = None,
    /,
    *,
    output: Annotated[Path, Parameter(alias="-o")],
    new_users: bool = False,
    alpha: float | None = None,
    confidence: float | None = None,
    score: str | None = None,
    calibrator: str | None = None,
    group: str | None = None,
    within: list[str] | None = None,
    side: Literal["both", "upper", "lower"] | None = None,
    adjust: Literal["platt", "venn_abers"] | None = None,
    epsilon: float | None = None,
    ledger: Path | None = None,
    user: str | None = None,
    backend: Path | None = None,
    reading: Reading = USUAL,
) -> None:
    """Calibrate a model's sets or intervals again, on all of a labelled table. What is not given stays as it was.

    Parameters
    ----------
    model
        A file from `hedgerow fit`.
    data
        A table whose rows had no part in training. Without one, held-out users at the model's sites calibrate.
    output
        The model file to write.
    new_users
        Declare that nobody in DATA helped to make the model. Its epsilon then does not grow, but a ledger is charged.
    alpha
        The chance of a miss.
    confidence
        The chance that this calibration reaches the coverage. Without it, coverage holds on average over calibrations.
    score
        The name of a score.
    calibrator
        The name of a calibrator.
    group
        The column of groups, for a calibrator that reads them.
    within
        A column whose categories or bands must each be covered, such as sex, age=40,65 or site. May be repeated.
    side
        "upper" or "lower" for a bound on one side, or "both".
    adjust
        Also move the predictions to fit this table: "platt" or, for classes, "venn_abers".
    epsilon
        The budget of this calibration. By default it is that of the model's spec.
    ledger
        The model's ledger, if it is not in the model's folder or the working directory. With --new-users, any ledger.
    user
        The column that names each row's user, in place of the model's.
    backend
        A spec whose [backend] says how to reach the sites, if the model's lacks a secret or is out of date.
    """
    from hedgerow import summary
    from hedgerow.ledger import model_budget

    trained = open_model(model)
    privacy = _given(epsilon=epsilon, ledger=ledger and {"file": str(ledger)})
    charged = model_budget(trained.spec, privacy, new_users).ledger
    check_output(output, model, data, backend, Path(charged.file) if charged else None)
    conformal = _given(alpha=alpha, confidence=confidence, score=score, calibrator=calibrator, group=group)
    conformal |= _given(within=partitions(within), side=side, adjust=adjust)
    users = open_users(data, reading, backend)
    result = trained.calibrate(**users, privacy=privacy, user=user, new_users=new_users, **conformal)
    result.save(output)
    print(printable(summary.aligned(summary.facts(result) | {"Saved": str(output)})))


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
