"""Prediction sets and intervals around any estimator."""

from collections.abc import Sequence
from typing import Any

import attrs
import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from hedgerow.calibration import inputs
from hedgerow.model import Conformal
from hedgerow.sklearn.wrapping import Wrapper
from hedgerow_core import Array, Bools, Column, Floats, HedgerowError, traits

_PARAMETERS = """

    Args:
        estimator: If it is fitted, `fit` only calibrates, and needs rows that the estimator never saw. Otherwise a
            clone is trained.
        alpha: The chance of a miss.
        nonconformity: The score, as a name or a dict with `use` and its options. By default "threshold" or "absolute".
        calibrator: Which scores set a row's threshold, given likewise.
        conformal: A dict of any further arguments of `hedgerow.conformal`, such as `side`, or `within` with names of
            columns of X.
        prefit: Whether the estimator is fitted. By default, scikit-learn's own test decides.
        holdout: The share of the users who calibrate, where a clone is trained.
        cv: A number of folds or a splitter, for CV+: every row then both trains and calibrates.
        privacy: The budget of calibration, such as {"epsilon": 1.0}. Around a hedgerow estimator, by default the same.
        n_jobs: How many folds are trained at once.
        random_state: The seed of the rows' draws and, without privacy, of the split.

    Attributes:
        estimator_: The fitted estimator, which `predict` uses.
        conformal_: The calibrated `hedgerow.conformal`; not under CV+.
        privacy_: What `fit` spent. It is not private if `fit` trained anything but one hedgerow estimator.
    """


class ConformalClassifier(ClassifierMixin, Wrapper):  # type: ignore[misc]
    __doc__ = "Prediction sets around any classifier with `predict_proba`." + _PARAMETERS

    def predict(self, X: Any) -> Any:
        """The estimator's class for each row of `X` or, if the calibrator moves probabilities, the likeliest."""
        check_is_fitted(self)
        if self._moves_probabilities:
            return self.classes_[self.predict_proba(X).argmax(axis=1)]
        return self.estimator_.predict(X)

    def predict_proba(self, X: Any) -> Floats:
        """(N, K) probabilities for the rows of `X`, in the order of `classes_`. A calibrator may move them."""
        check_is_fitted(self)
        if self._moves_probabilities:
            return self.conformal_.predict_proba(self._outputs(self.estimator_, X), **self._context(X, {}))
        return self._probabilities(self.estimator_, X)

    def predict_set(self, X: Any, **context: Any) -> Bools:
        """(N, K) booleans in the order of `classes_`. `context` is what the calibrator needs of each row."""
        check_is_fitted(self)
        if "cross_" not in vars(self):
            return self.conformal_.predict_set(self._outputs(self.estimator_, X), **self._context(X, context))
        sets: Bools = self.cross_.sets(self._by_fold(X, context))
        return sets

    @property
    def _moves_probabilities(self) -> bool:
        calibration = self.conformal_.calibration if "conformal_" in vars(self) else None
        return calibration is not None and "probabilities" in calibration.traits.outputs

    def _unfitted(self, seed: int | None) -> Conformal:
        if not hasattr(self.estimator, "predict_proba"):
            raise HedgerowError(f"{type(self.estimator).__name__} has no predict_proba; see CalibratedClassifierCV")
        result = super()._unfitted(seed)
        # A private estimator leaves out rare classes. Their rows count as missed.
        result.declared = attrs.evolve(result.declared, found=result._own_budget().on)
        return result

    def _note_classes(self, y: Array | None) -> None:
        if not hasattr(self.estimator_, "classes_"):
            raise HedgerowError(f"this {type(self.estimator_).__name__} has no classes_; is it fitted?")
        self.classes_ = np.asarray(self.estimator_.classes_) if y is None else np.unique(y)

    def _encoded(self, y: Array) -> Floats:
        return inputs.target(y, Column("y", "category", categories=tuple(self.classes_.tolist())), len(y))

    def _outputs(self, estimator: Any, X: Any) -> Floats:
        prob = self._probabilities(estimator, X)
        if not traits.Score.of(self._score).reads_logits:
            return prob
        logits = np.log(np.maximum(prob, 1e-300))
        if not hasattr(estimator, "decision_function"):
            return logits
        # Probabilities fix a row's logits only up to a constant, which the margins give.
        margins = inputs.matrix(estimator.decision_function(X), "margins")
        margins = margins if margins.shape[1] > 1 else np.hstack([0 * margins, margins])
        return np.asarray(logits + np.logaddexp.reduce(margins, axis=1, keepdims=True))

    def _probabilities(self, estimator: Any, X: Any) -> Floats:
        """A class that was not in the estimator's part of the rows has probability 0."""
        known = inputs.matrix(estimator.predict_proba(X), "probabilities")
        if np.array_equal(estimator.classes_, self.classes_):
            return known
        prob = np.zeros((len(known), len(self.classes_)))
        prob[:, self._encoded(np.asarray(estimator.classes_)).astype(np.intp)] = known
        return prob


class ConformalRegressor(RegressorMixin, Wrapper):  # type: ignore[misc]
    __doc__ = "Prediction intervals around any regressor." + _PARAMETERS

    def predict(self, X: Any) -> Any:
        """The estimator's value for each row of `X`. Where it predicts only quantiles, their midpoint."""
        check_is_fitted(self)
        if np.ndim(predictions := self.estimator_.predict(X)) == 1:
            return predictions
        named, columns = traits.Score.of(self._score).heads, np.asarray(predictions)
        heads = named(self.alpha) if named else ("point",)
        if "point" in heads:
            return columns[:, heads.index("point")]
        return columns[:, [head != "spread" for head in heads]].mean(axis=1)

    def predict_interval(self, X: Any, **context: Any) -> Floats:
        """(N, 2) lower and upper ends. `context` is what the calibrator needs of each row."""
        check_is_fitted(self)
        if "cross_" not in vars(self):
            return self.conformal_.predict_interval(self._outputs(self.estimator_, X), **self._context(X, context))
        ends: Floats = self.cross_.intervals(self._by_fold(X, context))
        return ends

    def predict_cdf(self, X: Any, at: float | Sequence[float], **context: Any) -> Floats:
        """The chance that each row's value is at most `at`: (N,), or (N, T) for a list. This needs a signed score."""
        return self._split_conformal().predict_cdf(self._outputs(self.estimator_, X), at, **self._context(X, context))

    def predict_quantile(self, X: Any, level: float | Sequence[float], **context: Any) -> Floats:
        """Each row's quantile at this `level`: (N,), or (N, T) for a list. This needs a signed score."""
        conformal = self._split_conformal()
        return conformal.predict_quantile(self._outputs(self.estimator_, X), level, **self._context(X, context))

    def _split_conformal(self) -> Conformal:
        check_is_fitted(self)
        if "cross_" in vars(self):
            raise HedgerowError("CV+ gives intervals, but no distribution; leave out cv")
        return self.conformal_

    def _outputs(self, estimator: Any, X: Any) -> Floats:
        return inputs.matrix(estimator.predict(X), "predictions")
