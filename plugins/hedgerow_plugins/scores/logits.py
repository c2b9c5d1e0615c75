"""A class score that reads logits."""

from typing import ClassVar

import attrs
import numpy as np
from attrs.validators import gt, lt

from hedgerow_core import Floats, HedgerowError
from hedgerow_plugins.scores.ranked import Adaptive


@attrs.frozen
class Energy:
    """`aps` on the softmax of the logits, times softplus(T logsumexp(logits / T)), with T the `temperature`.

    The score is from Attar et al. 2026 (arXiv 2602.19498). T logsumexp(logits / T) is minus the free energy (Liu et al.
    2020), which the softmax throws away. It is small for rows unlike those that the model was trained on, so their sets
    grow. The authors' code leaves out the leading T, so the two agree only at T = 1.
    """

    temperature: float = attrs.field(default=1.0, validator=[gt(0), lt(np.inf)])
    range: ClassVar = (0.0, np.inf)
    reads_logits: ClassVar = True

    def validate(self, logits: Floats) -> None:
        if not (np.isfinite(logits.max(axis=1, initial=-np.inf))).all():
            raise HedgerowError("logits hold NaN or +inf, or a row has no finite one")

    def nonconformity(self, logits: Floats, u: Floats) -> Floats:
        from scipy.special import logsumexp, softmax

        familiar = np.logaddexp(0, self.temperature * logsumexp(logits / self.temperature, axis=1, keepdims=True))
        return np.asarray(Adaptive().nonconformity(softmax(logits, axis=1), u) * familiar)
