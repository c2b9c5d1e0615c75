"""What conformal prediction around a classifier and around a regressor share."""

import copy
from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone, is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from hedgerow.calibration import inputs
from hedgerow.calibration.cross import CrossValidationPlus
from hedgerow.calibration.running import read_budget
from hedgerow.discovery import defaults
from hedgerow.discovery.registry import installed
from hedgerow.model import Conformal, conformal
from hedgerow.sklearn.boosting import BaseHedgerow
from hedgerow.sklearn.inputs import as_our_errors, read_seed, read_targets
from hedgerow.sklearn.splitting import folds, hold_out
from hedgerow.spec import PrivacySpec
from hedgerow.tables import encoding
from hedgerow_core import NOT_PRIVATE, Array, Floats, HedgerowError, IntervalScore

_FITTED = ("estimator_", "estimators_", "conformal_", "cross_", "classes_", "privacy_")


class Wrapper(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        estimator: Any,
        *,
        alpha: float = 0.1,
        nonconformity: Any = None,
        calibrator: Any = defaults.CALIBRATOR,
        conformal: Mapping[str, Any] | None = None,
        prefit: bool | None = None,
        holdout: float = 0.2,
        cv: Any = None,
        privacy: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator, self.prefit, self.holdout, self.cv = estimator, prefit, holdout, cv
        self.alpha, self.nonconformity, self.calibrator, self.conformal = alpha, nonconformity, calibrator, conformal
        self.privacy, self.n_jobs, self.random_state = privacy, n_jobs, random_state

    def fit(
        self, X: Any, y: Any, user: Any = None, group: Any = None, weight: Any = None, embedding: Any = None
    ) -> Self:
        """Calibrate a fitted estimator on these rows, which it must never have seen; or train one and calibrate it.

        The further arguments have a value for each row, as for `hedgerow.conformal`.
        """
        for name in _FITTED:
            self.__dict__.pop(name, None)
        given = {"user": user, "group": group, "weight": weight, "embedding": embedding}
        context = {role: values for role, values in given.items() if values is not None}
        y = read_targets(y, classes=is_classifier(self))
        with as_our_errors():
            X, y, *_ = indexable(X, y, *context.values())
        seed = None if self.random_state is None else read_seed(self.random_state)
        self._unfitted(seed)  # a wrong option fails before anything is trained
        if self.cv is not None:
            self._cross(X, y, context, seed)
        elif self._is_prefit():
            self.estimator_ = self.estimator
            self._note_classes(None)
            self._calibrate(X, y, context, seed)
        else:
            self._split(X, y, context, seed)
        return self

    def predict(self, X: Any) -> Any:
        check_is_fitted(self)
        return self.estimator_.predict(X)

    @property
    def n_features_in_(self) -> Any:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.estimator_.feature_names_in_

    def __sklearn_is_fitted__(self) -> bool:
        return "privacy_" in vars(self)

    def __sklearn_clone__(self) -> Self:
        """With `prefit=True` the estimator stays fitted, so that a search can try options on it."""
        twin: Self = copy.copy(self)
        if self.prefit:
            twin.estimator = None
        twin = BaseEstimator.__sklearn_clone__(twin)
        if self.prefit:
            twin.estimator = self.estimator
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if self._follows_conventions():
            tags.input_tags = copy.copy(get_tags(self.estimator).input_tags)
        return tags

    def _outputs(self, estimator: Any, X: Any) -> Floats:
        raise NotImplementedError

    def _encoded(self, y: Array) -> Floats:
        return y

    def _note_classes(self, y: Array | None) -> None:
        """Once the estimator is fitted. `y` is given where its labels may be read."""

    def _unfitted(self, seed: int | None) -> Conformal:
        score = self.nonconformity or (defaults.CLASS_SCORE if is_classifier(self) else defaults.INTERVAL_SCORE)
        if twice := {"score", "calibrator", "alpha", "classes", "privacy", "seed"}.intersection(self.conformal or ()):
            raise HedgerowError(f"conformal: {min(twice)} is set by this estimator's own parameters")
        classes = self.classes_.tolist() if hasattr(self, "classes_") else None
        result = conformal(score, self.calibrator, self.alpha, classes, self._privacy(), seed, **self.conformal or {})
        if isinstance(result.spec.score, IntervalScore) == is_classifier(self):
            raise HedgerowError(f"the score {score!r} does not suit a {type(self).__name__}")
        return result

    def _follows_conventions(self) -> bool:
        """Whether the estimator is one of scikit-learn's kind. A prefit one need only predict."""
        return hasattr(self.estimator, "__sklearn_tags__")

    def _is_prefit(self) -> bool:
        if self.prefit is not None:
            return self.prefit
        if not self._follows_conventions():
            kind = type(self.estimator).__name__
            raise HedgerowError(
                f"a {kind} is no scikit-learn estimator; if it is fitted and predicts, pass prefit=True"
            )
        try:
            check_is_fitted(self.estimator)
        except NotFittedError:
            return False
        return True

    def _private_parts(self) -> dict[str, BaseHedgerow]:
        """hedgerow's estimators within the wrapped one, each under the prefix of its fit's arguments."""
        inner = self.estimator.get_params() if self._follows_conventions() else {}
        parts = {"": self.estimator} | {f"{path}__": part for path, part in inner.items()}
        return {prefix: part for prefix, part in parts.items() if isinstance(part, BaseHedgerow)}

    def _privacy(self) -> Mapping[str, Any] | None:
        """Exact thresholds would undo a private estimator's guarantee, so by default they get its budget."""
        if self.privacy is not None:
            return self.privacy
        budgets = [part.budget() for part in self._private_parts().values()]
        return min(budgets, key=lambda budget: read_budget(budget, installed()).epsilon, default=None)

    def _budget(self) -> PrivacySpec:
        return read_budget(self._privacy(), installed())

    def _split(self, X: Any, y: Array, context: dict[str, Any], seed: int | None) -> None:
        if not 0 < self.holdout < 1:
            raise HedgerowError(f"holdout must be between 0 and 1, not {self.holdout!r}")
        users, budget, arguments = np.arange(len(y)), self._budget(), {}
        if "user" in context:
            users = encoding.users(inputs.column(context["user"], "user", len(y)), "user")
        train, held = hold_out(users, self.holdout, budget, seed)
        if "user" in context:
            arguments = {f"{prefix}user": users[train] for prefix in self._private_parts()}
        self.estimator_ = _trained(self.estimator, X, y, train, **arguments)
        self._note_classes(None if budget.on else y)
        context = {role: _safe_indexing(values, held) for role, values in context.items()}
        self._calibrate(_safe_indexing(X, held), y[held], context, seed)

    def _calibrate(self, X: Any, y: Array, context: dict[str, Any], seed: int | None) -> None:
        self.conformal_ = self._unfitted(seed).calibrate(self._outputs(self.estimator_, X), y, **context)
        self.privacy_ = self.conformal_.privacy

    def _cross(self, X: Any, y: Array, context: dict[str, Any], seed: int | None) -> None:
        if self._budget().on or any(part.epsilon != np.inf for part in self._private_parts().values()):
            raise HedgerowError("CV+ trains on each row many times and keeps raw scores, so it cannot be private")
        if self.prefit or isinstance(self.estimator, FrozenEstimator):
            raise HedgerowError("CV+ trains the estimator anew on each fold, so it cannot be prefit or frozen")
        spec = self._unfitted(seed).spec
        if installed().name_of("calibrator", spec.calibrator) != defaults.CALIBRATOR or self.conformal or context:
            raise HedgerowError("with cv, leave out calibrator, conformal, user, group, weight and embedding")
        splits = folds(self.cv, X, y, seed)
        trainings = [np.arange(len(y)), *(train for train, _ in splits)]
        work = (delayed(_trained)(self.estimator, X, y, rows) for rows in trainings)
        self.estimator_, *self.estimators_ = Parallel(self.n_jobs)(work)
        self._note_classes(y)
        target = self._encoded(y)
        outputs = (
            (self._outputs(estimator, _safe_indexing(X, held)), target[held])
            for estimator, (_, held) in zip(self.estimators_, splits, strict=True)
        )
        self.cross_, self.privacy_ = CrossValidationPlus.of(spec, seed, outputs), NOT_PRIVATE

    def _by_fold(self, X: Any, context: dict[str, Any]) -> list[Floats]:
        if context:
            raise HedgerowError(f"CV+ does not read {min(context)}")
        return [self._outputs(estimator, X) for estimator in self.estimators_]


def _trained(estimator: Any, X: Any, y: Array, rows: Array, **arguments: Any) -> Any:
    return clone(estimator).fit(_safe_indexing(X, rows), y[rows], **arguments)
