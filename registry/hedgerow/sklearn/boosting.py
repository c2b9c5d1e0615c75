"""A spec's fit, as scikit-learn estimators."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin

from hedgerow.sklearn.base import BaseHedgerow
from hedgerow.sklearn.columns import check_label_types
from hedgerow.sklearn.inputs import read_targets
from hedgerow_core import Array, Bools, Floats, HedgerowError, Label

_PARAMETERS = """

    Classes, ranges and categories that are not declared are estimated with part of the budget.

    Args:
        epsilon: The privacy budget that each fit spends. It is required; `float("inf")` switches privacy off.
        delta: The budget's delta. By default it follows the number of users.
        privacy: A dict of any further keys of a spec's [privacy], such as `ledger`.
        {target}
        features: By a column's name or position, what a spec would say of it: {{"age": {{"min": 0, "max": 99}}}}.
        bounds: (lowest, highest) of the other numeric columns: two numbers, or two lists with an entry per column.
        trees: The number of boosting steps. By default it follows the budget, as do the next three.
        depth: The most splits from a tree's root to a leaf.
        learning_rate: What each tree's leaf values are multiplied by.
        grower: How trees are grown: a name, or a dict with `use` and its options.
        model: A learner's name, such as "linear", or a dict of any further keys of a spec's [model].
        alpha: If given, some users calibrate {sets} that miss with this chance.
        conformal: A dict of any further keys of a spec's [conformal], such as `within` and `side`.
        evaluation: A spec's [evaluation], as a dict. `model_.metrics` then has figures that may be published.
        n_jobs: The number of threads; by default all cores.
        random_state: The seed of public choices. It does not fix the noise.
        noise_seed: Makes a fit repeatable, and so not private.

    Attributes:
        model_: The `hedgerow.Model`, to save, explain, export or report on.
        privacy_: What the fit spent.
        coefficients_: Of a linear model, each effect with its 95% interval.
    """

_CLASSIFIER_PARAMETERS = """classes: The labels that y may hold.
        positive: The one of two classes whose probability monotone features constrain, where that is not obvious.
        decision: A spec's [decision], as a dict such as {"recall": 0.9}, for `decide`."""

_REGRESSOR_PARAMETERS = """target_range: (lowest, highest) of y.
        loss: A name, such as "poisson", or a dict with `use` and its options. By default it follows the target.
        exposure: The name or position of the column of X that multiplies the mean, such as years insured.
            It is a feature too only if `features` lists it."""


class HedgerowClassifier(ClassifierMixin, BaseHedgerow):  # type: ignore[misc]
    __doc__ = "Differentially private boosted trees for classes." + _PARAMETERS.format(
        target=_CLASSIFIER_PARAMETERS, sets="prediction sets"
    )

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        delta: float | None = None,
        privacy: Mapping[str, Any] | None = None,
        classes: Sequence[Label] | None = None,
        positive: Label | None = None,
        features: Mapping[str | int, Any] | None = None,
        bounds: Any = None,
        trees: int | None = None,
        depth: int | None = None,
        learning_rate: Any = None,
        grower: Any = None,
        model: str | Mapping[str, Any] | None = None,
        alpha: float | None = None,
        conformal: Mapping[str, Any] | None = None,
        decision: Mapping[str, Any] | None = None,
        evaluation: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        noise_seed: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, user: Any = None) -> Self:
        """Train, and calibrate if there is an `alpha`.

        Args:
            X: A data frame or an array, with NaN where a value is missing.
            y: Each row's label.
            sample_weight: Each row's weight in training.
            user: An id for each row, where one person has several rows.
        """
        given, y = y, read_targets(y, classes=True)
        if self._private and isinstance(given, list | tuple):
            y = np.array(given, object).ravel()  # or one label could change the type of all others
        self._fit(X, y, sample_weight, user)
        # Under privacy y's type is not kept, since one row can widen it.
        keeps_type = y.dtype.kind in "bfO" and not self._private
        self.classes_ = np.array(self.model_.classes, y.dtype if keeps_type else None)
        return self

    def predict(self, X: Any) -> Array:
        """The likeliest class of each row of `X`."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        labels: Array = self.classes_[likeliest]
        return labels

    def predict_proba(self, X: Any) -> Floats:
        """(N, K) probabilities for the rows of `X`, in the order of `classes_`."""
        table = self._read(X)
        return self.model_.predict_proba(table)

    def predict_set(self, X: Any, unlisted: bool = False) -> Bools:
        """(N, K) booleans for the rows of `X`, in the order of `classes_`. This needs `alpha`.

        With `unlisted`, a last column says whether the set also holds the classes that were too rare to be found.
        """
        table = self._read_calibrated(X)
        return self.model_.predict_set(table, unlisted=unlisted)

    def decide(self, X: Any) -> Bools:
        """Whether the `decision` flags each row of `X`."""
        table = self._read(X)
        return self.model_.decide(table)

    def _describe_target(self, y: Array) -> dict[str, Any]:
        # scikit-learn's metrics take the columns of predict_proba to be in sorted order.
        classes = self._text_classes(y) if self.classes is None else np.sort(self.classes).tolist()
        return {"target_type": "category", "classes": classes, "positive": self.positive}

    def _text_classes(self, y: Array) -> list[str] | None:
        """Found classes are stripped of spaces, and scikit-learn's metrics would then take them for other labels."""
        labels = set(y.tolist()) if y.dtype.kind in "OU" else set()
        if not labels or not all(isinstance(label, str) for label in labels):
            return None
        if not self._private:
            return sorted(labels)
        if any(label != label.strip() for label in labels):
            raise HedgerowError("y has spaces around a label; strip them, or list the `classes`")
        check_label_types(y)
        return None


class HedgerowRegressor(RegressorMixin, BaseHedgerow):  # type: ignore[misc]
    __doc__ = "Differentially private boosted trees for values." + _PARAMETERS.format(
        target=_REGRESSOR_PARAMETERS, sets="intervals"
    )

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        delta: float | None = None,
        privacy: Mapping[str, Any] | None = None,
        target_range: Sequence[float] | None = None,
        loss: Any = None,
        exposure: str | int | None = None,
        features: Mapping[str | int, Any] | None = None,
        bounds: Any = None,
        trees: int | None = None,
        depth: int | None = None,
        learning_rate: Any = None,
        grower: Any = None,
        model: str | Mapping[str, Any] | None = None,
        alpha: float | None = None,
        conformal: Mapping[str, Any] | None = None,
        evaluation: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        noise_seed: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, user: Any = None) -> Self:
        """Train, and calibrate if there is an `alpha`.

        Args:
            X: A data frame or an array, with NaN where a value is missing.
            y: Each row's value.
            sample_weight: Each row's weight in training.
            user: An id for each row, where one person has several rows.
        """
        self._fit(X, read_targets(y, classes=False), sample_weight, user, self.exposure)
        return self

    def predict(self, X: Any) -> Array:
        """The predicted value of each row of `X`."""
        table = self._read(X)
        return self.model_.predict(table)

    def predict_interval(self, X: Any) -> Floats:
        """(N, 2) lower and upper ends for the rows of `X`. This needs `alpha`."""
        table = self._read_calibrated(X)
        return self.model_.predict_interval(table)

    def predict_cdf(self, X: Any, at: float | Sequence[float]) -> Floats:
        """The chance that each row's value is at most `at`: (N,), or (N, T) for a list. This needs `alpha`."""
        table = self._read_calibrated(X)
        return self.model_.predict_cdf(table, at)

    def predict_quantile(self, X: Any, level: float | Sequence[float]) -> Floats:
        """Each row's quantile at this `level`: (N,), or (N, T) for a list. This needs `alpha`."""
        table = self._read_calibrated(X)
        return self.model_.predict_quantile(table, level)

    def _describe_target(self, y: Array) -> dict[str, Any]:
        return {"target_type": "number", "target_range": self.target_range}
