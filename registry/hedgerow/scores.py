"""Scores as plain functions, under the names that PyHealth uses. Any registered class score can be named."""

from typing import Any

import attrs
import numpy as np

from hedgerow.calibration import Scorer, inputs
from hedgerow.discovery.codec import options as fields_of
from hedgerow.discovery.registry import installed
from hedgerow_core import Column, Floats, HedgerowError, Score, traits


def _class_scores() -> tuple[str, ...]:
    names = [each.name for each in installed().plugins if each.kind == "score" and not hasattr(each.cls, "interval")]
    return tuple(dict.fromkeys(["threshold", "aps", *names]))


SUPPORTED_SCORE_TYPES = _class_scores()


def all_class_nc_scores(
    y_prob: Any,
    score_type: str = "threshold",
    rng: np.random.Generator | None = None,
    randomize: bool = True,
    **options: Any,
) -> Floats:
    """(N, K) scores; higher fits worse. One draw U serves a whole row, and `randomize=False` means U = 1.

    The rows of `y_prob` need not sum to 1. `score_type` names a score, `options` are its own, and `rng` draws U.
    """
    score, prob, u = _prepare(y_prob, score_type, rng, randomize, options)
    return np.asarray(score.nonconformity(prob, u), np.float64)


def true_class_nc_scores(
    y_prob: Any,
    y_true: Any,
    score_type: str = "threshold",
    rng: np.random.Generator | None = None,
    randomize: bool = True,
    **options: Any,
) -> Floats:
    """(N,): the true class's entry of `all_class_nc_scores`."""
    score, prob, u = _prepare(y_prob, score_type, rng, randomize, options)
    classes = Column("y_true", "category", categories=tuple(range(prob.shape[1])))
    labels = inputs.target(y_true, classes, len(prob)).astype(np.int64)
    if true_class := traits.Score.of(score).true_class:
        return np.asarray(true_class(prob, labels, u), np.float64)
    return np.asarray(score.nonconformity(prob, u), np.float64)[np.arange(len(prob)), labels]


def all_class_conformity_scores(
    y_prob: Any,
    score_type: str = "threshold",
    rng: np.random.Generator | None = None,
    randomize: bool = True,
    **options: Any,
) -> Floats:
    """One minus `all_class_nc_scores`."""
    return 1 - all_class_nc_scores(y_prob, score_type, rng, randomize, **options)


def true_class_conformity_scores(
    y_prob: Any,
    y_true: Any,
    score_type: str = "threshold",
    rng: np.random.Generator | None = None,
    randomize: bool = True,
    **options: Any,
) -> Floats:
    """One minus `true_class_nc_scores`."""
    return 1 - true_class_nc_scores(y_prob, y_true, score_type, rng, randomize, **options)


def _prepare(
    y_prob: Any, name: str, rng: np.random.Generator | None, randomize: bool, options: dict[str, Any]
) -> tuple[Score, Floats, Floats]:
    if name not in SUPPORTED_SCORE_TYPES:
        raise HedgerowError(f"Unknown score_type {name!r}; choose from {', '.join(SUPPORTED_SCORE_TYPES)}")
    score, prob = installed().load({"use": name, **options}, Score), inputs.probabilities(y_prob)
    (scorer := Scorer(score, 0)).check(prob, exclusive=False)
    if not scorer.traits.uses_draws or not (randomize or "randomize" in fields_of(type(score))):
        return score, prob, np.ones(len(prob))
    rng = np.random.default_rng(rng)
    rng.random(prob.shape)  # PyHealth draws its tie-breaks first, so skipping as many gives its numbers
    # A score with this option sets U to 1 by itself, and still orders tied classes by the draw.
    return score if randomize else attrs.evolve(score, randomize=False), prob, rng.random(len(prob))
