"""Whether outputs are probabilities."""

import numpy as np

from hedgerow_core import Floats, HedgerowError
from hedgerow_plugins.kernels import ranks
from hedgerow_plugins.kernels.probabilities import first_fault
from hedgerow_plugins.kernels.threads import each, slices

_LEAST_PART = 2**19  # values that are worth a thread
_TOLERANCE = 8e-3  # of a row's sum; outputs that were cut to bfloat16 need this much


def check_probabilities(prob: Floats, exclusive: bool) -> None:
    """Refuse values outside [0, 1] and, if classes are `exclusive`, rows that do not sum to 1."""
    sums = (1 - _TOLERANCE, 1 + _TOLERANCE) if exclusive else (0.0, ranks.LARGEST_SUM)
    parts = slices(len(prob), _LEAST_PART // prob.shape[1])
    for part, row in zip(parts, each(lambda part: first_fault(prob[part], 1 + _TOLERANCE, *sums), parts), strict=True):
        if row >= 0:
            raise HedgerowError(_fault(prob[part][row], part.start + row, exclusive))


def _fault(row: Floats, index: int, exclusive: bool) -> str:
    if np.isnan(row).any():
        return f"probabilities hold NaN, first in row {index}"
    if row.min() < 0 or row.max() > 1 + _TOLERANCE:
        found = f"row {index} runs from {row.min():g} to {row.max():g}"
        return f"probabilities must be between 0 and 1, but {found}; if these are logits, apply softmax first"
    total = 1 if exclusive else f"at most {ranks.LARGEST_SUM:g}"
    return f"each row of probabilities must sum to {total}, but row {index} sums to {row.sum():g}"
