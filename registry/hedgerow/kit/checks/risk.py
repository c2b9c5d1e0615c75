"""Checks of set losses, and of the calibrators of decisions."""

import numpy as np

from hedgerow.kit.checks.demands import alike, by_row, require
from hedgerow.kit.checks.trial import EPSILONS, Trial
from hedgerow.model import decision
from hedgerow_core import Array, Bools, Floats, HedgerowError, traits

_LEVEL, _REPEATS = 0.7, 20


def check_set_loss(trial: Trial) -> None:
    loss, rng, classes = trial.plugin, np.random.default_rng(0), (0, 1, 2, 3)
    truth, sets, more = rng.random((3, 200, len(classes))) < 0.4

    def losses(sets: Bools) -> Floats:
        return by_row("loss", lambda sets, truth: loss.loss(sets, truth, classes), sets, truth)

    values = losses(sets)
    require(
        values.shape == (200,) and ((values >= 0) & (values <= 1 + 1e-9)).all(), "loss must be from 0 to 1 for each row"
    )
    require((losses(sets | more) <= values + 1e-9).all(), "a larger set must not have a higher loss")
    require(not losses(np.ones_like(sets)).any(), "the full set must have no loss")
    if traits.Loss.of(loss).costs:
        require(alike((loss.costs(truth, classes) * ~sets).sum(axis=1), values), "costs disagrees with loss")


def check_decision(trial: Trial) -> None:
    """Whichever goal the calibrator says that it keeps, it must reach on average."""
    rng, refusals = np.random.default_rng(0), []
    test, y = sample_classes(2, 5000, rng)
    for epsilon in EPSILONS:
        reached = []
        for seed in range(_REPEATS):
            privacy = {"epsilon": epsilon, "noise_seed": seed}
            try:
                blank = decision(recall=_LEVEL, privacy=privacy, calibrator=trial.plugin, registry=trial.registry)
                fitted = blank.calibrate(*sample_classes(2, 600, rng))
            except HedgerowError as refusal:
                refusals.append(str(refusal))
                break
            flagged = fitted.decide(test)
            right = {"recall": flagged[y == 1], "specificity": ~flagged[y == 0], "precision": y[flagged] == 1}
            assert fitted.decision is not None
            require(
                (goal := fitted.decision.guarantee.loss) in right, f"the guarantee's loss must be one of {[*right]}"
            )
            reached.append(right[goal].mean() if len(right[goal]) else 1.0)
        else:
            require(np.mean(reached) > _LEVEL - 0.03, f"{goal} is {np.mean(reached):.3f}, for a promised {_LEVEL}")
            require(trial.reloaded(fitted).cutoff == fitted.cutoff, "the cut-off changes after save and load")
    require(len(refusals) < len(EPSILONS), f"every calibration was refused: {sorted({*refusals})}")


def sample_classes(classes: int, rows: int, rng: np.random.Generator) -> tuple[Floats, Array]:
    prob = rng.dirichlet(np.full(classes, 0.5), rows)
    return prob, (prob.cumsum(axis=1)[:, :-1] < rng.random((rows, 1))).sum(axis=1)
