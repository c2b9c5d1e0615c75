"""A time to event, as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from hedgerow.sklearn.base import BaseHedgerow
from hedgerow.sklearn.boosting import _PARAMETERS
from hedgerow.sklearn.inputs import read_weights
from hedgerow.tables.names import free_name
from hedgerow_core import Array, Floats, HedgerowError, Rows

_FORM = "y must be a structured array, or two columns, of the event (true or false) and then the time"


class HedgerowSurvival(BaseHedgerow):
    __doc__ = "Differentially private proportional hazards, for times that may be censored." + _PARAMETERS.format(
        target="target_range: (0, the longest time) of y.", sets="lower bounds on the time"
    )

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        delta: float | None = None,
        privacy: Mapping[str, Any] | None = None,
        target_range: Sequence[float] | None = None,
        features: Mapping[str | int, Any] | None = None,
        bounds: Any = None,
        trees: int | None = None,
        depth: int | None = None,
        learning_rate: Any = None,
        grower: Any = None,
        model: Mapping[str, Any] | None = None,
        alpha: float | None = None,
        conformal: Mapping[str, Any] | None = None,
        evaluation: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        noise_seed: int | None = None,
    ) -> None:
        self._store(locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, user: Any = None) -> Self:
        """Train, and calibrate if there is an `alpha`.

        Args:
            X: A data frame or an array, with NaN where a value is missing.
            y: Each row's event and time, in that order: scikit-survival's structured array, or two columns.
            sample_weight: Each row's weight in training.
            user: An id for each row, where one person has several rows.
        """
        self._fit(X, _read_outcomes(y), sample_weight, user)
        return self

    def predict(self, X: Any) -> Array:
        """The relative hazard of each row of `X`. A higher one means an earlier event."""
        table = self._read(X)
        return self.model_.predict(table)

    def predict_cdf(self, X: Any, at: float | Sequence[float]) -> Floats:
        """Each row's risk of the event by the time `at`: (N,), or (N, T) for a list."""
        table = self._read(X)
        return self.model_.predict_cdf(table, at)

    def predict_quantile(self, X: Any, level: float | Sequence[float]) -> Floats:
        """The time by which each row's risk reaches the `level`, or inf if that is after the follow-up."""
        table = self._read(X)
        return self.model_.predict_quantile(table, level)

    def predict_interval(self, X: Any) -> Floats:
        """(N, 2): a lower bound on the time of each row of `X`, and inf. This needs `alpha`."""
        table = self._read_calibrated(X)
        return self.model_.predict_interval(table)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Harrell's concordance of the predictions for `X` with `y`, by `sample_weight`. It is not private."""
        hazards, target, model = self.predict(X)[:, None], _read_outcomes(y), self.model_
        if len(target) != len(hazards):
            raise HedgerowError(f"there are {len(hazards):,} rows but {len(target):,} targets")
        weights = np.ones(len(target)) if sample_weight is None else read_weights(sample_weight, len(target))
        rows = Rows(np.zeros((len(target), 0), np.float32), target, np.arange(len(target), dtype=np.uint64))
        figures = model.kind.metrics(model.schema, model.predictor, hazards, rows, weights)
        return float(figures.get("concordance", np.nan))

    def _targets(self, y: Any) -> Any:
        return _read_outcomes(y)

    def _describe_target(self, y: Array) -> dict[str, Any]:
        return {"event": free_name("event", self._column_names()), "target_range": self.target_range}


def _read_outcomes(y: Any) -> Floats:
    """(N, 2) times and events, in the order of a model's target."""
    given = np.asarray(y)
    try:
        events, times = np.array([given[name] for name in given.dtype.names] if given.dtype.names else given.T, float)
    except (TypeError, ValueError):
        raise HedgerowError(_FORM) from None
    if events.ndim != 1 or not np.isin(events, (0, 1)).all() or np.isnan(times).any():
        raise HedgerowError(_FORM)
    return np.column_stack([times, events])
