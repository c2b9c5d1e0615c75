"""A spec's fit, as scikit-learn estimators."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hedgerow.fit.pipeline import build
from hedgerow.sklearn.inputs import as_our_errors, describe_features, read_seed, read_table, read_targets
from hedgerow.tables.unnamed import free_name, positional_names
from hedgerow_core import Array, Bools, Floats, HedgerowError, Label

_PARAMETERS = """

    Parameters
    ----------
    epsilon, delta : the privacy budget that each fit spends. `epsilon` is required; `float("inf")` switches it off.
    {target}
    features : by a column's name or position, what a spec would say of it, such as {{"age": {{"min": 0, "max": 99}}}}.
    bounds : (lowest, highest) of the other numeric columns: two numbers, or two lists with an entry per column.
        Classes, ranges and categories that are not declared are estimated with part of the budget.
    trees, depth, learning_rate, grower : as in a spec's [model].
    model : a dict of any further keys of [model].
    alpha : if given, some users calibrate {sets} of coverage 1 - alpha.
    conformal : a dict of any further keys of [conformal].
    n_jobs : threads; by default all cores.
    random_state : the seed of public choices. It does not fix the noise.
    noise_seed : makes a fit repeatable, and so not private.

    Attributes
    ----------
    model_ : the `hedgerow.Model`, to save, export or report on.
    privacy_ : what the fit spent.
    """


class BaseHedgerow(BaseEstimator):  # type: ignore[misc]
    """What the two estimators share. scikit-learn reads parameters off `__init__`, so each has its own."""

    def _store(self, parameters: Mapping[str, Any]) -> None:
        self.__dict__.update({name: parameters[name] for name in self._get_param_names()})

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.non_deterministic = self.epsilon != np.inf and self.noise_seed is None
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def budget(self) -> dict[str, Any]:
        """The spec's [privacy]."""
        if self.epsilon is None:
            raise HedgerowError("epsilon is required: give a privacy budget, or epsilon=float('inf') to switch it off")
        return {"epsilon": self.epsilon, "delta": self.delta, "noise_seed": self.noise_seed}

    def _fit(self, X: Any, y: Array, user: Any, target: Mapping[str, Any]) -> None:
        self.__dict__.pop("model_", None)
        privacy, table = self.budget(), self._table(X, reset=True)
        names = list(vars(self).get("feature_names_in_", positional_names(self.n_features_in_)))
        features = describe_features(table, names, self.features, self.bounds)
        data = {"target": free_name("target", names), "features": features, **target}
        table = self._named(table, names)
        if user is not None:
            data["user"] = free_name("user", names)
            table = dict(zip(names, _columns(table), strict=True)) | {data["user"]: user}
        spec = {
            "seed": read_seed(self.random_state),
            "data": data,
            "privacy": privacy,
            "model": self._section(self.model, "trees", "depth", "learning_rate", "grower"),
            "backend": {} if self.n_jobs is None or self.n_jobs < 0 else {"threads": self.n_jobs},
        }
        if self.alpha is not None or self.conformal is not None:
            spec["conformal"] = self._section(self.conformal, "alpha")
        self.model_ = build(spec).fit(table, y)
        self.privacy_ = self.model_.privacy

    def _section(self, further: Mapping[str, Any] | None, *names: str) -> dict[str, Any]:
        given = {name: value for name, value in vars(self).items() if name in names and value is not None}
        if not isinstance(further := further or {}, Mapping):
            raise HedgerowError(f"model and conformal must be dicts of a spec's keys, not {further!r}")
        if twice := given.keys() & further.keys():
            raise HedgerowError(f"{min(twice)} is given twice: as a parameter, and in a dict")
        return {**further, **given}

    def _table(self, X: Any, reset: bool) -> Any:
        table = read_table(X, numeric=not self.features and (reset or self._all_numbers()))
        with as_our_errors():
            validate_data(self, table, reset=reset, skip_check_array=True)
        return table

    def _all_numbers(self) -> bool:
        return all(column.kind == "number" for column in self.model_.schema.features)

    def _named(self, table: Any, names: Sequence[str]) -> Any:
        """Where X had no names at fit, or has none now, columns count by position."""
        if isinstance(table, np.ndarray) or nw.from_native(table, eager_only=True).columns == names:
            return table
        return dict(zip(names, _columns(table), strict=True))

    def _read_calibrated(self, X: Any) -> Any:
        table = self._read(X)
        if self.model_.calibration is None:
            raise HedgerowError("sets and intervals need a fit with an alpha, such as alpha=0.1")
        return table

    def _read(self, X: Any) -> Any:
        # For a few rows scikit-learn's checks take ten times as long as the trees, and a plain matrix needs none.
        plain = type(X) is np.ndarray and X.dtype.kind == "f" and X.size and "feature_names_in_" not in vars(self)
        if plain and self.__sklearn_is_fitted__() and X.shape[1:] == (self.n_features_in_,):
            return X
        check_is_fitted(self)
        return self._named(self._table(X, reset=False), [column.name for column in self.model_.schema.features])


class HedgerowClassifier(ClassifierMixin, BaseHedgerow):  # type: ignore[misc]
    __doc__ = "Differentially private boosted trees for classes." + _PARAMETERS.format(
        target="classes : the labels that y may hold.", sets="prediction sets"
    )

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        delta: float = 1e-5,
        classes: Sequence[Label] | None = None,
        features: Mapping[str | int, Any] | None = None,
        bounds: Any = None,
        trees: int | None = None,
        depth: int | None = None,
        learning_rate: Any = None,
        grower: Any = None,
        model: Mapping[str, Any] | None = None,
        alpha: float | None = None,
        conformal: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        noise_seed: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any, user: Any = None) -> Self:
        """`user` has an id for each row, where one person has several rows."""
        y = read_targets(y, classes=True)
        # scikit-learn's metrics take the columns of predict_proba to be in sorted order.
        classes = self._spelling(y) if self.classes is None else np.sort(self.classes).tolist()
        self._fit(X, y, user, {"target_type": "category", "classes": classes})
        # The width of y's text type is that of its longest label, which may be a rare one.
        self.classes_ = np.array(self.model_.classes, y.dtype if y.dtype.kind in "bfO" else None)
        return self

    def predict(self, X: Any) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        labels: Array = self.classes_[likeliest]
        return labels

    def predict_proba(self, X: Any) -> Floats:
        table = self._read(X)
        return self.model_.predict_proba(table)

    def predict_set(self, X: Any) -> Bools:
        """(N, K) booleans in the order of `classes_`. This needs `alpha`."""
        table = self._read_calibrated(X)
        return self.model_.predict_set(table)

    def _spelling(self, y: Array) -> list[str] | None:
        """The finder tidies text, and scikit-learn's metrics would take a tidied label for another one."""
        labels = set(y.tolist()) if y.dtype.kind in "OU" else set()
        if not labels or not all(isinstance(label, str) for label in labels):
            return None
        if self.epsilon == np.inf:
            return sorted(labels)
        if padded := [label for label in labels if label != label.strip()]:
            raise HedgerowError(f"y has spaces around the label {min(padded)!r}; strip them, or list the `classes`")
        return None


class HedgerowRegressor(RegressorMixin, BaseHedgerow):  # type: ignore[misc]
    __doc__ = "Differentially private boosted trees for values." + _PARAMETERS.format(
        target="target_range : (lowest, highest) of y.", sets="intervals"
    )

    def __init__(
        self,
        epsilon: float | None = None,
        *,
        delta: float = 1e-5,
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
        n_jobs: int | None = None,
        random_state: Any = None,
        noise_seed: int | None = None,
    ) -> None:
        self._store(locals())

    def fit(self, X: Any, y: Any, user: Any = None) -> Self:
        """`user` has an id for each row, where one person has several rows."""
        self._fit(X, read_targets(y, classes=False), user, {"target_type": "number", "target_range": self.target_range})
        return self

    def predict(self, X: Any) -> Array:
        table = self._read(X)
        return self.model_.predict(table)

    def predict_interval(self, X: Any) -> Floats:
        """(N, 2) lower and upper ends. This needs `alpha`."""
        table = self._read_calibrated(X)
        return self.model_.predict_interval(table)


def _columns(table: Any) -> list[Any]:
    if isinstance(table, np.ndarray):
        return list(table.T)
    return [column.to_native() for column in nw.from_native(table, eager_only=True).iter_columns()]
