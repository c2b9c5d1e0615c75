"""What conformal prediction around a classifier and around a regressor share."""

from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags, indexable
from sklearn.utils.parallel import Parallel, delayed

from hedgerow.calibration import inputs
from hedgerow.calibration.context import named_columns
from hedgerow.calibration.cross import CrossValidationPlus
from hedgerow.discovery import defaults
from hedgerow.discovery.registry import installed
from hedgerow.ledger import require_room
from hedgerow.model import Conformal, conformal
from hedgerow.sklearn.base import BaseHedgerow, by_name
from hedgerow.sklearn.columns import find_column
from hedgerow.sklearn.inputs import as_our_errors, read_seed, read_table, read_targets, read_weights
from hedgerow.sklearn.meta import MetaEstimator
from hedgerow.sklearn.routing import follows_conventions, private_parts, route, take_rows
from hedgerow.sklearn.splitting import folds, hold_out
from hedgerow.spec import PrivacySpec
from hedgerow.tables import encoding
from hedgerow.tables.names import positional_names
from hedgerow_core import Array, Column, Floats, HedgerowError, Privacy, Schema, traits
from hedgerow_core.privacy.accountant import compose
from hedgerow_core.privacy.history import NOT_PRIVATE

_FITTED = ("estimator_", "estimators_", "conformal_", "cross_", "classes_", "privacy_")


class Wrapper(MetaEstimator):
    """Calibrates a fitted estimator, or trains one on a split or on folds."""

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        user: Any = None,
        groups: Any = None,
        group: Any = None,
        weight: Any = None,
        embedding: Any = None,
        within: Any = None,
        **params: Any,
    ) -> Self:
        """Calibrate a fitted estimator on these rows, which it must never have seen; or train one and calibrate it.

        Args:
            X: What the estimator takes.
            y: Each row's label or value.
            sample_weight: Each row's weight in training. Calibration counts all rows alike.
            user: An id for each row, where one person has several rows. It reaches hedgerow's estimators within.
            groups: Each row's group, for a `cv` such as `GroupKFold`.
            group: Each row's group, for the calibrator "per_group".
            weight: Each row's weight, for the calibrator "weighted".
            embedding: Each row's point, for a calibrator that reads one.
            within: A dict or data frame of columns, each of whose groups is covered. Those that the parameter
                `conformal` lists under "within" are otherwise taken from X.
            params: Any other context that the calibrator needs. The rest goes to the estimator's `fit`.
        """
        for name in _FITTED:
            self.__dict__.pop(name, None)
        seed = None if self.random_state is None else read_seed(self.random_state)
        spec = self._unfitted(seed).spec  # a wrong option fails here, before anything is trained
        self._score, self._within = spec.score, [by.name for by in spec.within]
        context = {role: params.pop(role) for role in spec.needs if role in params}
        context = _given(user=user, group=group, weight=weight, embedding=embedding, **context)
        y = read_targets(y, classes=is_classifier(self))
        if sample_weight is not None:
            params["sample_weight"] = read_weights(sample_weight, len(y))
        with as_our_errors():
            X, y, *_ = indexable(X, y, *context.values())
        context = self._context(X, context | _given(within=within))
        if self.cv is not None:
            self._cross(X, y, context, seed, *route(self, params, user, groups))
        elif groups is not None:
            raise HedgerowError("groups is for a cv; to keep rows together in one split, pass their ids as user")
        elif not self._is_prefit():
            self._split(X, y, context, seed, route(self, params, user, None)[0])
        elif params:
            raise HedgerowError(f"{min(params)} is for training, and this estimator is fitted already")
        else:
            self.estimator_ = self.estimator
            self._note_classes(None)
            self._calibrate(X, y, context, seed)
        return self

    def _outputs(self, estimator: Any, X: Any) -> Floats:
        """What the score reads."""
        raise NotImplementedError

    def _context(self, X: Any, context: dict[str, Any]) -> dict[str, Any]:
        """The `context`, with each column of `within` that it lacks taken from X."""
        given = named_columns(context.get("within"))
        if lacking := [name for name in self._within if name not in given]:
            table = read_table(X, numeric=False)
            is_array = isinstance(table, np.ndarray)
            names = list(positional_names(table.shape[1])) if is_array else nw.from_native(table).columns
            columns = by_name(table, names)
            given = given | {name: columns[find_column(name, names, "conformal.within")] for name in lacking}
        return context | {"within": given} if given else context

    def _encoded(self, y: Array) -> Floats:
        return y

    def _note_classes(self, y: Array | None) -> None:
        """Once the estimator is fitted. `y` is given where its labels may be read."""

    def _unfitted(self, seed: int | None) -> Conformal:
        score = self.nonconformity or (None if is_classifier(self) else defaults.INTERVAL_SCORE)
        if twice := {"score", "calibrator", "alpha", "classes", "privacy", "seed"}.intersection(self.conformal or ()):
            raise HedgerowError(f"conformal: {min(twice)} is set by this estimator's own parameters")
        classes = self.classes_.tolist() if "classes_" in vars(self) else None
        privacy = installed().dump(self._budget(vars(self).get("estimator_", self.estimator)), PrivacySpec)
        result = conformal(score, self.calibrator, self.alpha, classes, privacy, seed, **self.conformal or {})
        if bool(traits.Score.of(result.spec.score).interval) == is_classifier(self):
            raise HedgerowError(f"the score {score!r} does not suit a {type(self).__name__}")
        return result

    def _split(self, X: Any, y: Array, context: dict[str, Any], seed: int | None, params: dict[str, Any]) -> None:
        if not 0 < self.holdout < 1:
            raise HedgerowError(f"holdout must be between 0 and 1, not {self.holdout!r}")
        users, budget = _users(context, len(y)), self._budget(self.estimator)
        self._require_room(budget, None if users is None else "user")
        train, held = hold_out(np.arange(len(y)) if users is None else users, self.holdout, budget, seed)
        self.estimator_ = _trained(self.estimator, X, y, train, params)
        self._note_classes(None if budget.on else y)
        *before, last = _steps(self.estimator_)
        private = isinstance(last, BaseHedgerow)
        entry = last.model_._entry if private else None
        self._calibrate(_safe_indexing(X, held), y[held], take_rows(context, held, len(y)), seed, entry)
        training = last.privacy_ if private and all(map(_learns_nothing, before)) else NOT_PRIVATE
        self.privacy_: Privacy = compose([training, self.privacy_], installed(), new_users=True)

    def _require_room(self, calibration: PrivacySpec, unit: str | None) -> None:
        """Refuse, before training spends anything, what the ledger could not pay for to the end."""
        parts = [part for _, part in private_parts(self.estimator)]
        if isinstance(_steps(self.estimator)[-1], BaseHedgerow):  # It shares one charge with calibration.
            parts.pop()
        budgets = [calibration, *(PrivacySpec.of(part.budget(), installed()) for part in parts)]
        require_room([(budget, Schema((), Column("y"), unit)) for budget in budgets], installed())

    def _calibrate(self, X: Any, y: Array, context: dict[str, Any], seed: int | None, entry: str | None = None) -> None:
        """`entry` is the ledger's name for training, if that is known to have read other users."""
        unfitted = self._unfitted(seed)
        unfitted._beside = entry
        self.conformal_ = unfitted.calibrate(self._outputs(self.estimator_, X), y, **context)
        self.privacy_ = self.conformal_.privacy or NOT_PRIVATE

    def _cross(
        self, X: Any, y: Array, context: dict[str, Any], seed: int | None, params: dict[str, Any], split: dict[str, Any]
    ) -> None:
        if self._budget(self.estimator).on or any(part.epsilon != np.inf for _, part in private_parts(self.estimator)):
            raise HedgerowError("CV+ trains on each row many times and keeps raw scores, so it cannot be private")
        if self.prefit or isinstance(self.estimator, FrozenEstimator):
            raise HedgerowError("CV+ trains the estimator anew on each fold, so it cannot be prefit or frozen")
        spec = self._unfitted(seed).spec
        if self.conformal or context.keys() - {"user"}:
            raise HedgerowError("with cv, leave out conformal, group, weight, embedding and within")
        splits = folds(self.cv, X, y, _users(context, len(y)), seed, **split)
        trainings = [np.arange(len(y)), *(train for train, _ in splits)]
        work = (delayed(_trained)(self.estimator, X, y, rows, params) for rows in trainings)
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


def _trained(estimator: Any, X: Any, y: Array, rows: Array, params: dict[str, Any]) -> Any:
    return clone(estimator).fit(_safe_indexing(X, rows), y[rows], **take_rows(params, rows, len(y)))


def _steps(estimator: Any) -> list[Any]:
    """The steps of a pipeline and of those within it, or else the estimator alone."""
    if not isinstance(estimator, Pipeline):
        return [estimator]
    return [step for _, inner in estimator.steps for step in _steps(inner)]


def _learns_nothing(step: Any) -> bool:
    """Whether fitting leaves a pipeline's step as it was, so that it holds nothing of the rows."""
    if step is None or isinstance(step, str | FrozenEstimator):
        return True
    return follows_conventions(step) and not get_tags(step).requires_fit


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _users(context: dict[str, Any], rows: int) -> Array | None:
    return encoding.users(inputs.column(context["user"], "user", rows), "user") if "user" in context else None
