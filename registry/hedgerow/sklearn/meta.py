"""The parameters of the conformal wrappers, and what scikit-learn expects of a meta-estimator."""

import copy
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter, MethodMapping
from sklearn.utils.validation import check_is_fitted

from hedgerow.discovery.registry import installed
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

    def _privacy(self) -> Mapping[str, Any] | None:
        """Exact thresholds would undo a private estimator's guarantee, so by default they get its budget."""
        if self.privacy is not None:
            return self.privacy
        budgets = [part.budget() for _, part in private_parts(self.estimator)]
        return min(budgets, key=lambda budget: PrivacySpec.of(budget, installed()).epsilon, default=None)

    def _budget(self) -> PrivacySpec:
        return PrivacySpec.of(self._privacy(), installed())
