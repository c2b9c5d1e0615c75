"""A model from XGBoost's JSON."""

import json
import math
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hedgerow.discovery.defaults import IMPORTED_TREES
from hedgerow.discovery.registry import Registry
from hedgerow.export.xgboost.categories import count_categories, read_categories
from hedgerow.export.xgboost.objectives import COX, Objective, read_objective
from hedgerow.export.xgboost.trees import read_tree, sets_shape
from hedgerow.export.xgboost.writer import LABELS
from hedgerow.files.documents import read_document
from hedgerow.files.limits import SET_MEMBERS
from hedgerow.spec import DataSpec
from hedgerow.tables.names import free_name, positional_names
from hedgerow_core import Floats, Forest, HedgerowError, HedgerowWarning, Label, Predictor, Tree, limits


def read_xgboost(
    source: Any,
    target: Mapping[str, Any],
    features: Sequence[str] | None,
    categories: Mapping[str, Sequence[Label]] | None,
    registry: Registry,
) -> tuple[DataSpec, Predictor]:
    """The columns and the trees of a booster or its file. `hedgerow.from_xgboost` describes the options.

    `target` has those that are keys of a spec's [data], with None for one that is not given.
    """
    learner = _learner(source)
    try:
        objective, loss = read_objective(learner["objective"], registry)
        base = _base(learner["learner_model_param"], objective)
        kept = json.loads(learner.get("attributes", {}).get(LABELS, "{}"))
        given = {
            key: value for key in {*target, "event"} for value in (kept.get(key), target.get(key)) if value is not None
        }
        if objective is COX:
            given.setdefault("event", free_name("event", features or learner.get("feature_names") or ()))
        # XGBoost takes a base margin, here the log of the exposure, in place of its base score.
        forest = Forest(0 * base if "exposure" in given else base, _trees(learner))
        columns = _features(learner, features, categories or {}, kept)
        data = {"target": free_name("target", columns), "features": columns} | _target(objective, len(base), given)
    except HedgerowError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise HedgerowError(f"the XGBoost model is damaged: {error!r}") from None
    checked: DataSpec = registry.load(data, DataSpec)
    predictor = registry.find("fitted", IMPORTED_TREES)(forest, loss, single=True)
    predictor.predict(np.zeros((1, len(columns)), np.float32))  # A damaged tree fails here, not at first use.
    if objective is COX:  # XGBoost has no baseline, so there is one only if the model was exported from here.
        predictor = registry.load({"use": "hazards", **kept.get("hazards", {}), "inner": predictor}, Predictor)
    return checked, predictor


def _learner(source: Any) -> Any:
    if isinstance(source, str | os.PathLike):
        if os.fspath(source).endswith(".ubj"):
            raise HedgerowError(f"{source} is in UBJSON; pass xgboost.Booster(model_file=...), or save it as .json")
        document = read_document(source, "json")
    elif hasattr(source, "get_booster"):
        if not source.__sklearn_is_fitted__():
            raise HedgerowError(f"this {type(source).__name__} is not fitted")
        if source.missing is not None and not np.isnan(source.missing):
            raise HedgerowError(f"this estimator has missing={source.missing}; here only NaN can stand for missing")
        document = json.loads(source.get_booster().save_raw("json"))
    elif hasattr(source, "save_raw"):
        document = json.loads(source.save_raw("json"))
    else:
        raise HedgerowError(f"expected an XGBoost booster, estimator or JSON file, got a {type(source).__name__}")
    if not isinstance(document, dict) or "learner" not in document:
        raise HedgerowError(f"{source} is not what XGBoost's save_model writes; for dump_model's, see hedgerow.tree")
    return document["learner"]


def _base(parameters: Mapping[str, str], objective: Objective) -> Floats:
    if int(parameters.get("num_target", 1)) > 1:
        raise HedgerowError(f"a model of several targets (num_target = {parameters['num_target']}) cannot be read")
    outputs = max(int(parameters.get("num_class", 0)), 1)
    limits.check(outputs, limits.CLASSES, "classes")
    limits.check(int(parameters["num_feature"]), limits.FEATURES, "features")
    base = objective.margin_of(np.array(parameters["base_score"].strip("[]").split(","), np.float32))
    if not np.isfinite(base).all() or (outputs > 1) != (objective.link == "softmax"):
        raise ValueError(f"base_score or num_class does not fit {objective.name}")
    return np.broadcast_to(base, outputs).astype(np.float64)


def _booster(learner: Mapping[str, Any]) -> Any:
    booster = learner["gradient_booster"]
    if booster["name"] not in ("gbtree", "dart"):
        raise HedgerowError(f"the booster {booster['name']!r} has no trees, and cannot be represented")
    return booster.get("gbtree", booster)["model"]


def _trees(learner: Mapping[str, Any]) -> tuple[Tree, ...]:
    """The trees up to the best round, if training stopped early."""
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
    own = learner.get("feature_names") or kept.get("features") or positional_names(count)
    names = own if names is None else list(names)
    if not len({*names}) == len(names) == count:
        raise HedgerowError(f"the model has {count} features, and needs as many different names")
    encodings = _booster(learner).get("cats", {}).get("enc") or [{"values": []}] * count
    kinds = learner.get("feature_types") or ["float"] * count
    if strays := given.keys() - {*names}:
        raise HedgerowError(f"categories are given for {min(strays)!r}, which is not one of the model's features")
    features: dict[str, Any] = {}
    for name, own_name, kind, encoding in zip(names, own, kinds, encodings, strict=True):
        listed = kept.get("categories", {}).get(own_name, ())
        labels = list(given[name]) if name in given else listed or read_categories(encoding, name)
        if (known := len(listed) or count_categories(encoding)) not in (0, len(labels)):
            raise HedgerowError(f"the model has {known} categories of {name!r}, but {len(labels)} are given")
        features[name] = {"categories": labels} if len(labels) else "number"
        if own_name in kept.get("dates", {}):
            features[name] = {"type": "date", "day_first": kept["dates"][own_name]}
        if kind == "c" and not len(labels):
            message = f"the model has no names for the categories of {name!r}, so it reads codes"
            message += f"; to pass labels, list them in the order of their codes with categories={{{name!r}: [...]}}"
            warnings.warn(message, HedgerowWarning, stacklevel=3)
    return features


def _target(objective: Objective, outputs: int, given: Mapping[str, Any]) -> dict[str, Any]:
    """The keys of a spec's [data] about the target, from those that are `given`."""
    if "exposure" in given and objective.link != "exp":
        raise HedgerowError(f"exposure needs an objective with a log link, and this one is {objective.name!r}")
    if "event" in given and objective is not COX:
        raise HedgerowError(f"event needs the objective {COX.name!r}, and this one is {objective.name!r}")
    if objective.link in ("identity", "exp"):
        if "classes" in given:
            raise HedgerowError(f"a model of the objective {objective.name!r} has no classes")
        return {**given} if objective is COX else {"target_type": "number", **given}
    count = max(outputs, 2)
    if len(classes := given.get("classes", range(count))) != count:
        raise HedgerowError(f"the model has {count} classes, but {len(classes)} are given")
    return {**given, "classes": classes}
