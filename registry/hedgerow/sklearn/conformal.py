"""Prediction sets and intervals around any estimator."""

from typing import Any

import attrs
import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from hedgerow.calibration import inputs
from hedgerow.model import Conformal
from hedgerow.sklearn.wrapping import Wrapper
from hedgerow_core import Array, Bools, Column, Floats, HedgerowError

_PARAMETERS = """

    Parameters
    ----------
    estimator : if it is fitted, `fit` only calibrates, and needs rows that the estimator never saw. Otherwise a clone
        trains on all but a `holdout` share of the users. `prefit` overrides that test.
    alpha : the chance of a miss.
    nonconformity : the score, "{score}" by default, as a name or a dict with `use`. `calibrator` is given likewise.
    conformal : a dict of any further arguments of `hedgerow.conformal`.
    cv : a number of folds or a splitter, for CV+: every row then both trains and calibrates. `n_jobs` fits them.
    privacy : the budget of calibration, such as {{"epsilon": 1.0}}. Around a hedgerow estimator, by default the same.
    random_state : the seed of the rows' draws and, without privacy, of the split.

    Attributes
    ----------
    estimator_ : the fitted estimator, which `predict` uses.
    conformal_ : the calibrated `hedgerow.conformal`; not under CV+.
    privacy_ : what calibration spent.
    """


class ConformalClassifier(ClassifierMixin, Wrapper):  # type: ignore[misc]
    __doc__ = "Prediction sets around any classifier with `predict_proba`." + _PARAMETERS.format(score="aps")

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self._outputs(self.estimator_, X)

    def predict_set(self, X: Any, **context: Any) -> Bools:
        """(N, K) booleans in the order of `classes_`. `context` is what the calibrator needs of each row."""
        check_is_fitted(self)
        if "cross_" not in vars(self):
            return self.conformal_.predict_set(self._outputs(self.estimator_, X), **context)
        sets: Bools = self.cross_.sets(self._by_fold(X, context))
        return sets

    def _unfitted(self, seed: int | None) -> Conformal:
        if not hasattr(self.estimator, "predict_proba"):
            raise HedgerowError(f"{type(self.estimator).__name__} has no predict_proba; see CalibratedClassifierCV")
        result = super()._unfitted(seed)
        # A private estimator leaves out rare classes. Their rows count as missed.
        result.declared = attrs.evolve(result.declared, found=self._budget().on)
        return result

    def _note_classes(self, y: Array | None) -> None:
        if not hasattr(self.estimator_, "classes_"):
            raise HedgerowError(f"this {type(self.estimator_).__name__} has no classes_; is it fitted?")
        self.classes_ = np.asarray(self.estimator_.classes_) if y is None else np.unique(y)

    def _encoded(self, y: Array) -> Floats:
        return inputs.target(y, Column("y", "category", categories=tuple(self.classes_.tolist())), len(y))

    def _outputs(self, estimator: Any, X: Any) -> Floats:
        """A class that was not in the estimator's part of the rows has probability 0."""
        known = inputs.matrix(estimator.predict_proba(X), "probabilities")
        if np.array_equal(estimator.classes_, self.classes_):
            return known
        prob = np.zeros((len(known), len(self.classes_)))
        prob[:, self._encoded(np.asarray(estimator.classes_)).astype(np.intp)] = known
        return prob


class ConformalRegressor(RegressorMixin, Wrapper):  # type: ignore[misc]
    __doc__ = "Prediction intervals around any regressor." + _PARAMETERS.format(score="absolute")

    def predict_interval(self, X: Any, **context: Any) -> Floats:
        """(N, 2) lower and upper ends. `context` is what the calibrator needs of each row."""
        check_is_fitted(self)
        if "cross_" not in vars(self):
            return self.conformal_.predict_interval(self._outputs(self.estimator_, X), **context)
        ends: Floats = self.cross_.intervals(self._by_fold(X, context))
        return ends

    def _outputs(self, estimator: Any, X: Any) -> Floats:
        return inputs.matrix(estimator.predict(X), "predictions")
