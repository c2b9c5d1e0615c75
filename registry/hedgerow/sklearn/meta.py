"""The parameters of the conformal wrappers, and what scikit-learn expects of a meta-estimator."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Self

import attrs
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping
from sklearn.utils.validation import check_is_fitted

from hedgerow.discovery.registry import installed
from hedgerow.sklearn.base import BaseHedgerow
from hedgerow.sklearn.routing import follows_conventions, private_parts
from hedgerow.spec import PrivacySpec
from hedgerow_core import HedgerowError


class MetaEstimator(MetaEstimatorMixin, BaseEstimator):  # type: ignore[misc]
    """All of a wrapper but its fit and its predictions."""

    __metadata_request__fit: ClassVar = {"user": True, "sample_weight": UNUSED, "groups": UNUSED}

    def __init__(
        self,
        estimator: Any,
        *,
        alpha: float = 0.1,
        nonconformity: Any = None,
        calibrator: Any = None,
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

    def get_metadata_routing(self) -> MetadataRouter:
        """Under metadata routing, the estimator and the splitter get what they request."""
        return (
            MetadataRouter(owner=type(self).__name__)
            .add_self_request(self)
            .add(estimator=self.estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
            .add(splitter=self.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        )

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
        if follows_conventions(self.estimator):
            tags.input_tags = copy.copy(get_tags(self.estimator).input_tags)
        return tags

    def _is_prefit(self) -> bool:
        if self.prefit is not None:
            return self.prefit
        if not follows_conventions(self.estimator):
            kind = type(self.estimator).__name__
            raise HedgerowError(
                f"a {kind} is no scikit-learn estimator; if it is fitted and predicts, pass prefit=True"
            )
        try:
            check_is_fitted(self.estimator)
        except NotFittedError:
            return False
        return True

    def _budget(self, estimator: Any) -> PrivacySpec:
        """The budget of calibration around this `estimator`.

        Exact thresholds would undo a private estimator's guarantee, so by default they get its budget. In any case they
        are charged to its ledger.
        """
        inner = [_budget_of(part) for _, part in private_parts(estimator)]
        if self.privacy is None and inner:
            budget = min(inner, key=lambda each: each.epsilon)
        else:
            budget = PrivacySpec.of(self.privacy, installed())
        for own in inner:
            if own.ledger and not own.ledger.id and (budget.ledger or own.ledger).file != own.ledger.file:
                raise HedgerowError("the estimator and its calibration must be charged to one ledger")
            if budget.delta is None:
                budget = attrs.evolve(budget, delta=own.delta, delta_follows_users=own.delta_follows_users)
            budget = attrs.evolve(budget, ledger=budget.ledger or own.ledger)
            budget = budget.after(own.as_kept(installed()))
        return budget


def _budget_of(part: BaseHedgerow) -> PrivacySpec:
    """An estimator's budget. Once it is fitted, that has the delta which it chose and the ledger that it charged."""
    fitted = part.model_.spec["privacy"] if part.__sklearn_is_fitted__() else {}
    chosen = {key: fitted[key] for key in ("delta", "delta_follows_users", "ledger") if key in fitted}
    return PrivacySpec.of(part.budget() | chosen, installed())
