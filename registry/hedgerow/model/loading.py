"""Opening a model: one of ours, or one of XGBoost's."""

from collections.abc import Mapping, Sequence
from typing import Any

import attrs

from hedgerow.discovery.registry import Registry, installed
from hedgerow.export.xgboost import read_xgboost
from hedgerow.files.documents import PathLike
from hedgerow.model.cutoff import Cutoff
from hedgerow.model.model import Model
from hedgerow.model.standalone import Conformal
from hedgerow.spec import DataSpec
from hedgerow.storage.model_file import read_model
from hedgerow_core import Label, Target
from hedgerow_core.privacy.history import NOT_PRIVATE


def load(path: PathLike, registry: Registry | None = None, *, ledger: PathLike | None = None) -> Any:
    """Open what `save` wrote. No code in the file is run.

    `ledger` says where its ledger is, if that is neither beside the file nor in the working directory.
    """
    return read_model(path, (Model, Conformal, Cutoff), registry or installed(), ledger)


def from_xgboost(
    booster_or_path: Any,
    *,
    target: str | None = None,
    classes: Sequence[Label] | None = None,
    features: Sequence[str] | None = None,
    categories: Mapping[str, Sequence[Label]] | None = None,
    exposure: str | None = None,
    event: Any = None,
    target_range: Sequence[float] | None = None,
    registry: Registry | None = None,
) -> Model:
    """Read a booster, one of XGBoost's scikit-learn estimators, or a JSON model file. The result is not private.

    The options name what XGBoost does not keep: the `target` column, the `classes` and `categories` in the order of
    their codes, and the `features` in their order. `exposure` is the column whose log was the base margin in training.
    Predictions are kept within a `target_range`. `event` is a spec's `data.event`, for a `survival:cox` model.
    """
    registry = registry or installed()
    given = {"target": target, "classes": classes, "exposure": exposure, "event": event, "target_range": target_range}
    data, predictor = read_xgboost(booster_or_path, given, features, categories, registry)
    features_read = (attrs.evolve(column, gaps_missing=column.kind == "number") for column in data.schema().features)
    schema = attrs.evolve(data.schema(), features=tuple(features_read))
    kind = data.target_type or registry.load(schema.target.kind, Target)
    return Model(schema, NOT_PRIVATE, {"data": registry.dump(data, DataSpec)}, predictor, kind=kind).using(registry)
