"""From a scikit-learn estimator's parameters and arguments to a spec and its table."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import _safe_indexing, check_consistent_length
from sklearn.utils.validation import check_is_fitted, validate_data

from hedgerow.fit.pipeline import build
from hedgerow.model import Model
from hedgerow.sklearn.columns import describe_features, find_column
from hedgerow.sklearn.inputs import as_our_errors, read_seed, read_table, read_weights
from hedgerow.tables.names import free_name, positional_names
from hedgerow_core import SAMPLE_WEIGHT, Array, Floats, HedgerowError, Privacy, traits

_MOST_COPIES = 10_000


class BaseHedgerow(BaseEstimator):  # type: ignore[misc]
    """What the estimators share. scikit-learn reads parameters off `__init__`, so each has its own."""

    # Ids that were passed but not routed here would leave each row counted as a person.
    __metadata_request__fit: ClassVar = {"user": True}

    model_: Model
    privacy_: Privacy

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.non_deterministic = self._private and self.noise_seed is None
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return "model_" in vars(self)

    def budget(self) -> dict[str, Any]:
        """The spec's [privacy]."""
        if self.epsilon is None:
            raise HedgerowError("epsilon is required: give a privacy budget, or epsilon=float('inf') to switch it off")
        return self._section("privacy", "epsilon", "delta", "noise_seed")

    def calibrate(self, X: Any, y: Any, sample_weight: Any = None, *, user: Any = None, **options: Any) -> Self:
        """Calibrate the fitted estimator again, on rows that had no part in its training.

        Args:
            X: A data frame or an array, as for `fit`.
            y: Each row's target.
            sample_weight: Each row's weight in an adjustment, if `fit` had weights too.
            user: An id for each row. It is required if `fit` had one.
            options: Those of `Model.calibrate`, such as `adjust="platt"`, `within` or `new_users`.
        """
        table, names = self._read(X), self._column_names()
        if (unit := self.model_.schema.user) and user is None:
            raise HedgerowError("this estimator was fitted with a `user`, so its calibration needs one too")
        if user is not None:
            options["user"] = unit or free_name("user", names)
            table = by_name(table, names) | {options["user"]: user}
        if sample_weight is not None:
            if not (weights := self.model_.schema.context.get(SAMPLE_WEIGHT)):
                reason = "it was fitted without any, or with whole ones, which count as copies of rows"
                raise HedgerowError(f"sample_weight: this estimator's model has no weights; {reason}")
            table = by_name(table, names) | {weights[0].name: read_weights(sample_weight, len(y))}
        if self.noise_seed is not None:
            options["privacy"] = {"noise_seed": self.noise_seed + len(self.privacy_.jobs), **options.get("privacy", {})}
        self.model_ = self.model_.calibrate(table, self._targets(y), **options)
        self.privacy_ = self.model_.privacy
        return self

    @property
    def coefficients_(self) -> dict[str, dict[str, Any]]:
        """With `model="linear"`, each effect on the margin by name, with its `value` and 95% `interval`."""
        check_is_fitted(self)
        if not traits.Predictor.of(self.model_.predictor).coefficients:
            raise AttributeError('coefficients_ needs a fit with model="linear"')
        return self.model_.coefficients

    @property
    def _private(self) -> bool:
        return bool(self.epsilon != np.inf)

    def _store(self, parameters: Mapping[str, Any]) -> None:
        self.__dict__.update({name: parameters[name] for name in self._get_param_names()})

    def _targets(self, y: Any) -> Any:
        """`y` as the model reads it."""
        return y

    def _describe_target(self, y: Array) -> dict[str, Any]:
        """The keys of the spec's [data] that are about the target."""
        raise NotImplementedError

    def _fit(self, X: Any, y: Array, sample_weight: Any, user: Any, exposure: str | int | None = None) -> None:
        self.__dict__.pop("model_", None)
        privacy, table = self.budget(), self._table(X, reset=True)
        names = self._column_names()
        data: dict[str, Any] = {"target": free_name("target", names)}
        if exposure is not None:
            data["exposure"] = find_column(exposure, names, "exposure")
        data["features"] = describe_features(
            table, names, self.features, self.bounds, self._private, data.get("exposure")
        )

        sections = {key: self._section(key) for key in ("decision", "evaluation") if vars(self).get(key) is not None}
        if self.alpha is not None or self.conformal is not None:
            sections["conformal"] = self._section("conformal", "alpha")

        weights = None if sample_weight is None else read_weights(sample_weight, len(y))
        if weights is not None and not self._private:
            with as_our_errors():
                check_consistent_length(table, y, user)
            rows, weights = _as_copies(weights, may_repeat=user is None and not sections)
            table, y, user = _safe_indexing(table, rows), y[rows], None if user is None else _safe_indexing(user, rows)
        further = {role: cells for role, cells in [("sample_weight", weights), ("user", user)] if cells is not None}
        data |= {role: free_name(role, names) for role in further}
        if further:
            table = by_name(table, names) | {data[role]: cells for role, cells in further.items()}

        spec = sections | {
            "seed": read_seed(self.random_state),
            "data": data | self._describe_target(y),
            "privacy": privacy,
            "model": self._section("model", "trees", "depth", "learning_rate", "grower", "loss"),
            "backend": {} if self.n_jobs is None or self.n_jobs < 0 else {"threads": self.n_jobs},
        }
        self.model_ = build(spec).fit(table if further else self._named(table, exposure is None), y)
        self.privacy_ = self.model_.privacy

    def _section(self, section: str, *keys: str) -> dict[str, Any]:
        """The dict in the parameter `section`, with those of the parameters `keys` that are set."""
        given = {key: value for key in keys if (value := vars(self).get(key)) is not None}
        further = vars(self)[section] or {}
        if section == "model" and isinstance(further, str):
            further = {"use": further}
        if not isinstance(further, Mapping):
            raise HedgerowError(f"{section} must be a dict of a spec's keys, not {further!r}")
        if twice := given.keys() & further.keys():
            raise HedgerowError(f"{min(twice)} is given twice: as a parameter, and in the dict {section}")
        return {**further, **given}

    def _table(self, X: Any, reset: bool) -> Any:
        fitted = () if reset else self.model_.schema.features
        table = read_table(
            X, numeric=not self.features and all(each.kind == "number" and not each.date for each in fitted)
        )
        with as_our_errors():
            validate_data(self, table, reset=reset, skip_check_array=True)
        return table

    def _column_names(self) -> list[str]:
        return list(vars(self).get("feature_names_in_", positional_names(self.n_features_in_)))

    def _named(self, table: Any, only_features: bool) -> Any:
        """The table as a model reads it. Where X had no names at fit, or has none now, columns count by position."""
        names = self._column_names()
        as_it_is = only_features if isinstance(table, np.ndarray) else nw.from_native(table).columns == names
        return table if as_it_is else by_name(table, names)

    def _read(self, X: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        only_features = self.n_features_in_ == len(self.model_.schema.features)
        # For a few rows scikit-learn's checks take ten times as long as the trees, and a plain matrix needs none.
        plain = type(X) is np.ndarray and X.dtype.kind == "f" and X.size and X.shape[1:] == (self.n_features_in_,)
        if plain and only_features and "feature_names_in_" not in vars(self):
            return X
        return self._named(self._table(X, reset=False), only_features)

    def _read_calibrated(self, X: Any) -> Any:
        table = self._read(X)
        if self.model_.calibration is None:
            raise HedgerowError("sets, intervals and distributions need a fit with an alpha, such as alpha=0.1")
        return table


def by_name(table: Any, names: list[str]) -> dict[str, Any]:
    if isinstance(table, np.ndarray):
        return dict(zip(names, table.T, strict=True))
    columns = nw.from_native(table, eager_only=True).iter_columns()
    return {name: column.to_native() for name, column in zip(names, columns, strict=True)}


def _as_copies(weights: Floats, may_repeat: bool) -> tuple[Array, Floats | None]:
    """The rows to train on, and their weights. To scikit-learn a weight counts copies, so one of zero drops its row.

    Weighted sums match those of copies only to about 1e-5, so where copies cost nothing, they are made.
    """
    if may_repeat and weights.sum() <= _MOST_COPIES and (weights % 1 == 0).all():
        return np.repeat(np.arange(len(weights)), weights.astype(np.intp)), None
    return np.flatnonzero(weights), weights[weights > 0]
