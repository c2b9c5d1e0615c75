"""A test of whether a model's predictions are off on average, from noisy sums alone."""

import math

import numpy as np

from hedgerow_core import (
    Population,
    Predictor,
    Purpose,
)
from hedgerow_plugins.adjusters.slopes import measured, slopes_of
from hedgerow_plugins.losses.values import Quantile

_SHARE = 0.1  # The test takes this part of the calibration budget.
_SIGMAS, _HIDDEN_SIGMAS = 2.9, 1.5  # A gap must be so many deviations wide, and more where clipping could cause it.
_NOTABLE_RATIO, _NOTABLE_OFFSET = 1.1, 0.25  # The offset is a part of the typical error.


def find_gap(population: Population, predictor: Predictor) -> str | None:
    """How the predictions differ from the outcomes on average, in words, if that is beyond both chance and noise."""
    schema = population.schema
    slopes = slopes_of(schema, predictor, population.private)
    if slopes is None or isinstance(slopes.loss, Quantile) or len(schema.classes or "ab") < 2:
        return None
    share = _SHARE * population.remaining
    if schema.classes is None:
        share /= 2
        if (slopes := measured(population, slopes, share, locate=False)) is None:
            return None
    answer = population.ask(slopes.asked("gap"), share, "predicted and observed", Purpose.CORRECTION)
    gaps, squares, totals = answer.total.reshape(3, -1) * np.array([[1], [3], [3]])
    doubt = np.sqrt(np.maximum(squares, 0) + 2 * answer.sigma + answer.sigma**2) * _SIGMAS
    if slopes.link == "log":  # Clipping hides a part of the largest amounts, so predictions seem a little high.
        doubt += _HIDDEN_SIGMAS * answer.sigma * (gaps > 0)
    if not (sure := (np.abs(gaps) > doubt * (1 + 0.1 * math.log(len(gaps)))) & (totals > 0)).any():
        return None
    at = int(np.argmax(np.abs(gaps) * sure))
    gap, predicted = gaps[at] * slopes.error, totals[at] * (1.0 if schema.classes else slopes.hessian)
    if slopes.link == "identity":
        notable = abs(gaps[0]) > _NOTABLE_OFFSET * math.sqrt(max(squares[0], 0) * predicted)
        return (
            f"predictions are about {abs(gap) / predicted:.2g} too {'high' if gap > 0 else 'low'} on average"
            if notable
            else None
        )
    observed = predicted - gap
    # Of two classes, the rarer shows the gap best. Its total is at least the variance, and at most twice that.
    if slopes.link == "logit" and predicted > 4 * max(squares[0], 0):
        notable = abs(gap) > (_NOTABLE_RATIO - 1) * squares[0]
    else:
        notable = max(predicted, observed) > _NOTABLE_RATIO * min(predicted, observed)
    what = (
        f"rate of {schema.classes[at - len(gaps)]!r}"
        if schema.classes
        else "number of events"
        if schema.further
        else "mean"
    )
    size = "more than" if gap > 0 else "less than"
    if min(totals[at], totals[at] * observed / predicted) > 15 * answer.sigma:  # Otherwise noise blurs the ratio.
        size = f"about {predicted / observed:.2g} times"
    return f"the model predicts {size} the observed {what}" if notable else None
