"""A model from XGBoost's JSON."""

import json
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np

from hedgerow.discovery.defaults import IMPORTED_TREES
from hedgerow.discovery.registry import Registry
from hedgerow.export.xgboost.categories import count_categories, read_categories
from hedgerow.export.xgboost.trees import read_tree, sets_shape
from hedgerow.export.xgboost.writer import LABELS
from hedgerow.files.documents import read_document
from hedgerow.files.limits import SET_MEMBERS
from hedgerow.spec import DataSpec
from hedgerow.tables.unnamed import free_name, positional_names
from hedgerow_core import Floats, Forest, HedgerowError, HedgerowWarning, Label, Loss, Predictor, Tree, limits

# For each objective, the loss with the same link.
_LOSSES = {
    "binary:logistic": "logistic",
    "binary:logitraw": "logistic",
    "multi:softmax": "softmax",
    "multi:softprob": "softmax",
    "reg:absoluteerror": "squared",
    "reg:linear": "squared",
    "reg:pseudohubererror": "squared",
    "reg:quantileerror": "squared",
    "reg:squarederror": "squared",
    "reg:squaredlogerror": "squared",
}


@runtime_checkable
class _Booster(Protocol):
    def save_raw(self, raw_format: str) -> bytearray: ...


@runtime_checkable
class _Estimator(Protocol):
    missing: float | None

    def get_booster(self) -> _Booster: ...

    def __sklearn_is_fitted__(self) -> bool: ...


def read_xgboost(
    source: Any,
    target: str | None,
    classes: Sequence[Label] | None,
    features: Sequence[str] | None,
    categories: Mapping[str, Sequence[Label]] | None,
    registry: Registry,
) -> tuple[DataSpec, Predictor]:
    """The columns and the trees of a booster or its file. `hedgerow.from_xgboost` describes the options."""
    learner = _learner(source)
    try:
        objective = learner["objective"]["name"]
        forest = Forest(_base(learner["learner_model_param"], objective), _trees(learner))
        kept = json.loads(learner.get("attributes", {}).get(LABELS, "{}"))
        columns = _features(learner, features, categories or {}, kept.get("categories", {}))
        data = {"target": target or kept.get("target") or free_name("target", columns), "features": columns}
        data |= _target(objective, len(forest.base), kept.get("classes") if classes is None else classes)
    except HedgerowError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise HedgerowError(f"the XGBoost model is damaged: {error!r}") from None
    checked: DataSpec = registry.load(data, DataSpec)
    predictor = registry.find("fitted", IMPORTED_TREES)(forest, registry.load(_LOSSES[objective], Loss), single=True)
    predictor.predict(np.zeros((1, len(columns)), np.float32))  # a damaged tree fails here, not at first use
    return checked, predictor


def _learner(source: Any) -> Any:
    if isinstance(source, str | os.PathLike):
        if os.fspath(source).endswith(".ubj"):
            raise HedgerowError(f"{source} is in UBJSON; pass xgboost.Booster(model_file=...), or save it as .json")
        document = read_document(source, "json")
    elif isinstance(source, _Estimator):
        if not source.__sklearn_is_fitted__():
            raise HedgerowError(f"this {type(source).__name__} is not fitted")
        if source.missing is not None and not np.isnan(source.missing):
            raise HedgerowError(f"this estimator has missing={source.missing}; here only NaN can stand for missing")
        document = json.loads(source.get_booster().save_raw("json"))
    elif isinstance(source, _Booster):
        document = json.loads(source.save_raw("json"))
    else:
        raise HedgerowError(f"expected an XGBoost booster, estimator or JSON file, got a {type(source).__name__}")
    if not isinstance(document, dict) or "learner" not in document:
        raise HedgerowError(f"{source} is not what XGBoost's save_model writes; for dump_model's, see hedgerow.tree")
    return document["learner"]


def _base(parameters: Mapping[str, str], objective: str) -> Floats:
    if objective not in _LOSSES:
        raise HedgerowError(f"the objective {objective!r} cannot be represented; these can: {', '.join(_LOSSES)}")
    if int(parameters.get("num_target", 1)) > 1:
        raise HedgerowError(f"a model of several targets (num_target = {parameters['num_target']}) cannot be read")
    outputs = max(int(parameters.get("num_class", 0)), 1)
    limits.check(outputs, limits.CLASSES, "classes")
    limits.check(int(parameters["num_feature"]), limits.FEATURES, "features")
    base = np.array(parameters["base_score"].strip("[]").split(","), np.float32)
    if objective == "binary:logistic":
        base = -np.log(1 / np.clip(base, 1e-6, 1 - 1e-6) - 1)  # in float32, as XGBoost has it
    if not np.isfinite(base).all() or (outputs > 1) != (_LOSSES[objective] == "softmax"):
        raise ValueError(f"base_score or num_class does not fit {objective}")
    return np.broadcast_to(base, outputs).astype(np.float64)


def _booster(learner: Mapping[str, Any]) -> Any:
    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise HedgerowError(f"the booster {booster['name']!r} has no trees, and cannot be represented")
    return booster.get("gbtree", booster)["model"]


def _trees(learner: Mapping[str, Any]) -> tuple[Tree, ...]:
    """Up to the best round, if training stopped early."""
    booster = _booster(learner)
    limits.check(len(booster["trees"]), limits.TREES, "trees")
    members = sum(math.prod(sets_shape(tree)) for tree in booster["trees"])
    limits.check(members, SET_MEMBERS, "set members (splits on categories x the highest code)")
    # DART's weights lie beside the trees in newer files, and one level up in older ones.
    weights = (
        booster.get("weight_drop") or learner["gradient_booster"].get("weight_drop") or [1.0] * len(booster["trees"])
    )
    trees = list(zip(booster["trees"], map(int, booster["tree_info"]), weights, strict=True))
    if (best := learner.get("attributes", {}).get("best_iteration")) is not None:
        per_round = len({*booster["tree_info"]}) * int(booster["gbtree_model_param"].get("num_parallel_tree", 1))
        starts = booster.get("iteration_indptr") or range(0, len(trees) + 1, per_round)
        trees = trees[: starts[min(int(best) + 1, len(starts) - 1)]]
    return tuple(read_tree(*each) for each in trees)


def _features(
    learner: Mapping[str, Any], names: Sequence[str] | None, given: Mapping[str, Any], kept: Mapping[str, Any]
) -> dict[str, Any]:
    """The `features` table of a spec."""
    count = int(learner["learner_model_param"]["num_feature"])
    own = learner.get("feature_names") or positional_names(count)
    names = own if names is None else list(names)
    if not len({*names}) == len(names) == count:
        raise HedgerowError(f"the model has {count} features, and needs as many different names")
    encodings = _booster(learner).get("cats", {}).get("enc") or [{"values": []}] * count
    kinds = learner.get("feature_types") or ["float"] * count
    if strays := given.keys() - {*names}:
        raise HedgerowError(f"categories are given for {min(strays)!r}, which is not one of the model's features")
    features: dict[str, Any] = {}
    for name, own_name, kind, encoding in zip(names, own, kinds, encodings, strict=True):
        labels = list(given[name]) if name in given else kept.get(own_name) or read_categories(encoding, name)
        if (known := len(kept.get(own_name, ())) or count_categories(encoding)) not in (0, len(labels)):
            raise HedgerowError(f"the model has {known} categories of {name!r}, but {len(labels)} are given")
        features[name] = {"categories": labels} if len(labels) else "number"
        if kind == "c" and not len(labels):
            message = f"the model has no names for the categories of {name!r}, so it reads codes"
            message += f"; to pass labels, list them in the order of their codes with categories={{{name!r}: [...]}}"
            warnings.warn(message, HedgerowWarning, stacklevel=3)
    return features


def _target(objective: str, outputs: int, classes: Sequence[Label] | None) -> dict[str, Any]:
    if _LOSSES[objective] == "squared":
        if classes is not None:
            raise HedgerowError(f"a model of the objective {objective!r} has no classes")
        return {"target_type": "number"}
    count = max(outputs, 2)
    if classes is not None and len(classes) != count:
        raise HedgerowError(f"the model has {count} classes, but {len(classes)} are given")
    return {"classes": range(count) if classes is None else classes}
