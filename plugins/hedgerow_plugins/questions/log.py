"""Questions for skewed values."""

import math

import attrs
import numpy as np

from hedgerow_plugins.questions.spaced import QuestionGenerator

_FINEST = 1e-4  # the part of a range, next to zero, where steps stop shrinking


@attrs.frozen
class Log(QuestionGenerator):
    """Evenly spaced on a logarithmic scale (Maddock et al. 2022): (1, 1000, 2) gives [10, 100].

    A range that reaches zero uses asinh, which is logarithmic on both sides and straight in between.
    """

    def generate(self, min_val: float, max_val: float, num_questions: int) -> list[float]:
        if not min_val < max_val:
            return []
        if min_val > 0 or max_val < 0:
            thresholds = np.geomspace(min_val, max_val, num_questions + 2)
        else:
            unit = _FINEST * max(-min_val, max_val)
            low, high = math.asinh(min_val / unit), math.asinh(max_val / unit)
            thresholds = unit * np.sinh(np.linspace(low, high, num_questions + 2))
        return sorted(set(thresholds[1:-1].tolist()))
