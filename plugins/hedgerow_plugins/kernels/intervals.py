"""Single passes over predictions and the ends of their intervals."""

from enum import IntEnum

import numpy as np

from hedgerow_core import Floats
from hedgerow_plugins.kernels.arrays import empty
from hedgerow_plugins.kernels.jit import inner, kernel

_LEAST_SPREAD = 1e-150  # a row without exposure has no spread and no error, and must score 0


class Form(IntEnum):
    """What a row of predictions holds."""

    POINT = 0
    POINT_AND_SPREAD = 1
    LOW_AND_HIGH = 2


def excess(prediction: Floats, y: Floats, form: Form) -> Floats:
    """How far each value lies outside its prediction, in spreads."""
    return _excess(_flat(prediction, len(y), form), np.ascontiguousarray(y, np.float64), form.value)


def widen(prediction: Floats, by: Floats, form: Form) -> Floats:
    """(N, 2) ends, so many spreads outside the predictions. Where that leaves nothing, both are the midpoint."""
    return _widen(_flat(prediction, len(by), form), np.ascontiguousarray(by, np.float64), form.value)


def _flat(prediction: Floats, rows: int, form: Form) -> Floats:
    return np.ascontiguousarray(prediction, np.float64).reshape(rows * (2 if form else 1))


@inner
def _parts(flat: Floats, i: int, form: int) -> tuple[float, float, float]:
    """A row's low, high and spread."""
    if form == Form.POINT:
        return flat[i], flat[i], 1.0
    if form == Form.POINT_AND_SPREAD:
        return flat[2 * i], flat[2 * i], flat[2 * i + 1]
    return flat[2 * i], flat[2 * i + 1], 1.0


@kernel
def _excess(flat: Floats, y: Floats, form: int) -> Floats:
    scores = empty(len(y))
    for i in range(len(y)):
        low, high, spread = _parts(flat, i, form)
        below, above = low - y[i], y[i] - high
        scores[i] = (below if below > above else above) / (_LEAST_SPREAD if spread < _LEAST_SPREAD else spread)
    return scores


@kernel
def _widen(flat: Floats, by: Floats, form: int) -> Floats:
    ends = empty(2 * len(by))
    for i in range(len(by)):
        low, high, spread = _parts(flat, i, form)
        amount = by[i] * spread
        below, above, middle = low - amount, high + amount, (low + high) / 2
        ends[2 * i], ends[2 * i + 1] = middle if below > above else below, middle if below > above else above
    return ends.reshape(len(by), 2)


@kernel
def reaching(scores: Floats, ends: Floats, target: Floats) -> Floats:
    """Rounding can leave a value just outside the interval of its own score. Such a score is raised a little."""
    raised, flat = empty(len(scores)), ends.reshape(-1)
    for i in range(len(scores)):
        outside = (flat[2 * i] > target[i]) | (flat[2 * i + 1] < target[i])
        score = scores[i] + abs(scores[i]) * 2.0**-50 if outside else scores[i]
        raised[i] = score if score == score else np.inf
    return raised


@kernel
def all_finite(flat: Floats) -> bool:
    strays = 0
    for i in range(len(flat)):
        strays += not abs(flat[i]) < np.inf
    return strays == 0


@kernel
def spreads_are_positive(flat: Floats) -> bool:
    strays = 0
    for i in range(len(flat) // 2):
        strays += not flat[2 * i + 1] > 0
    return strays == 0
