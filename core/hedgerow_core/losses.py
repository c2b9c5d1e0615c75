"""The contracts of losses, and the noisy facts about the target that they start from."""

from typing import Any, Protocol

import attrs
import numpy as np

from hedgerow_core.arrays import Array, Floats


@attrs.frozen(eq=False)
class TargetSummary:
    """Noisy facts about the training users and their target.

    Attributes:
        users: How many there are. With sample weights, each counts as the mean of their rows' weights.
        rows: How many rows they have, counting up to `row_cap` of each user.
        row_cap: A user with more rows than this has the weight of this many.
        mean: Each class's share, or the target's mean.
        spread: The target's mean absolute deviation; 1 for classes.
        median: The target's median, if it was measured.
        tail: 1 for a bell-shaped target. A clip must be this many times looser to take in half of all deviations.
        zeros: The share of rows whose target is 0, or 0 if noise could explain them.
        is_count: Whether the target is nearly always a small whole number.
        exposure: The rows' mean exposure.
        sizes: (M, 2): numbers of rows, and how many users have about that many.
        totals: (M, 2): sums of a user's deviations from the median, and how many users have about that sum.
        holders: How many holders of rows, such as sites, add their full noise to an answer.
        mean_error: The standard error that noise leaves in each entry of `mean`. It is infinite if `mean` is a guess.
        clipped: The share of rows whose target lay beyond its range, or 0 if noise could explain them.
        facts: Whatever else the target's kind measured for its own loss, by name.
    """

    users: float
    rows: float
    row_cap: float
    mean: Floats
    spread: float
    median: float | None = None
    tail: float = 1.0
    zeros: float = 0.0
    is_count: bool = False
    exposure: float = 1.0
    sizes: Floats = attrs.Factory(lambda: np.ones((1, 2)))
    totals: Floats = attrs.Factory(lambda: np.zeros((0, 2)))
    holders: float = 1.0
    mean_error: float = 0.0
    clipped: float = 0.0
    facts: dict[str, Any] = attrs.Factory(dict)


class Loss(Protocol):
    """Gradients and link. Each row's result may depend on that row alone. A target of T columns is (N, T)."""

    def start(self, summary: TargetSummary) -> Floats:
        """The margins of a model without trees."""

    def scales(self, summary: TargetSummary) -> tuple[float, float]:
        """The L2 norms of a row's gradients and Hessians that a clip of 1 lets through."""

    def gradients(self, margins: Floats, target: Floats) -> tuple[Array, Array]:
        """First and second derivatives of the loss, each shaped like the (N, K) margins."""

    def link(self, margins: Floats) -> Floats:
        """Predictions from (N, K) margins: a probability for each class, or values."""


def has_log_link(loss: Loss) -> bool:
    """Whether the loss's `link` is exp, so that effects multiply, and exposure can too."""
    margins = np.array([[-1.0], [0.0], [1.0]])
    predictions = loss.link(margins.copy())
    return predictions.shape == margins.shape and bool(np.allclose(predictions, np.exp(margins)))
