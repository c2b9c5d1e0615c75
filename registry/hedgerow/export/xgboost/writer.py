"""A model as the JSON file that XGBoost loads."""

import json
import re
import warnings
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import attrs
import numpy as np

from hedgerow.export.xgboost.categories import write_categories
from hedgerow.export.xgboost.objectives import COX, write_objective
from hedgerow.export.xgboost.trees import write_tree
from hedgerow.files.documents import PathLike, replacing
from hedgerow.storage.contents import ModelContents
from hedgerow.tables.names import positional_names
from hedgerow.tables.rows import has_event
from hedgerow_core import (
    EXPOSURE,
    FeatureDistribution,
    Forest,
    HedgerowError,
    HedgerowWarning,
    Loss,
    Predictor,
    Schema,
    Tree,
    traits,
)
from hedgerow_plugins.trees.shapley import left_shares

LABELS = "hedgerow_labels"  # the attribute that keeps what XGBoost has no place for
_VERSION = [3, 1, 0]


def to_xgboost(model: ModelContents, path: PathLike) -> None:
    """Write the model's trees. Its calibration and its privacy ledger have no place in XGBoost's format."""
    trees, schema = traits.Predictor.of(model.predictor), model.schema
    if trees.forest is None or trees.loss is None:
        name, learner = model._registry.describe(model.predictor), model.spec.get("model", {}).get("use")
        name += f" from the learner {learner!r}" if learner else ""
        raise HedgerowError(f"XGBoost can hold only boosted trees, not {name}; export it to ONNX instead")
    if schema.classes is not None and len(schema.classes) < 2:
        raise HedgerowError("XGBoost cannot hold a model of one class")
    outputs = len(trees.forest.base)
    objective, entry = write_objective(trees.loss, outputs, model._registry)
    labels, names = _labels(schema), [column.name for column in schema.features]
    if has_event(schema):
        objective, entry = COX, {"name": COX.name}
        hazards = model._registry.dump(model.predictor, Predictor)
        labels["hazards"] = {key: hazards[key] for key in ("baseline", "follow_up")}
    if re.search("[\\ud800-\\udfff]", json.dumps(labels, ensure_ascii=False)):
        raise HedgerowError("XGBoost cannot hold a name or label that is not valid Unicode")
    # XGBoost's DMatrix refuses these characters, so such a model goes by the order of its features.
    named = names != positional_names(len(names)) and not re.search(r"[\[\]<]", "".join(names))
    learner = {
        "attributes": {LABELS: json.dumps(labels)},
        "feature_names": names if named else [],
        "feature_types": ["c" if column.categories else "float" for column in schema.features],
        "gradient_booster": {"name": "gbtree", "model": _booster(trees.forest, schema, trees.distributions)},
        "learner_model_param": {
            "base_score": objective.zero_margin(),
            "boost_from_average": "0",
            "num_class": str(outputs if outputs > 1 else 0),
            "num_feature": str(len(names)),
            "num_target": "1",
        },
        "objective": entry,
    }
    text = json.dumps({"learner": learner, "version": _VERSION}, ensure_ascii=False, separators=(",", ":"))
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
    _warn_of_differences(trees.forest, trees.loss, schema)


def _labels(schema: Schema) -> dict[str, Any]:
    labels: dict[str, Any] = {
        "target": schema.target.name,
        "features": [column.name for column in schema.features],
        "classes": schema.classes,
        "categories": {column.name: column.categories for column in schema.features if column.categories},
        "dates": {column.name: column.day_first for column in schema.features if column.date},
    }
    if EXPOSURE in schema.context:
        labels["exposure"] = schema.context[EXPOSURE][0].name
    if has_event(schema):
        labels["event"] = {"column": schema.further[0].name, "is": (schema.further[0].categories or ())[1:]}
    if schema.classes is None and np.isfinite(schema.target.limits).all():
        labels["target_range"] = schema.target.limits
    return labels


def _warn_of_differences(forest: Forest, loss: Loss, schema: Schema) -> None:
    """Say what the caller must do for XGBoost to give the model's predictions."""
    steps = []
    if EXPOSURE in schema.context:
        steps.append(f"pass the log of {schema.context[EXPOSURE][0].name!r} as base_margin")
    if schema.classes is None and not schema.further:
        leaves = [tree.value[tree.feature < 0, 0] for tree in forest.trees]
        extremes = forest.base[0] + np.array([[sum(map(np.min, leaves))], [sum(map(np.max, leaves))]])
        (lowest, highest), (low, high) = loss.link(extremes)[:, 0], schema.target.limits
        if lowest < low or (np.inf if steps else highest) > high:
            steps.append(f"clip its predictions to the target's range, {low:g} to {high:g}")
    if steps:
        warnings.warn(
            f"for XGBoost to predict as this model does, {' and '.join(steps)}", HedgerowWarning, stacklevel=4
        )


def _booster(forest: Forest, schema: Schema, distributions: Sequence[FeatureDistribution]) -> dict[str, Any]:
    """XGBoost sums in float32, and loses least if the large terms come last: so the rounds go from last to first."""
    rounds = _rounds(forest)[::-1]
    trees = [tree for each in rounds for tree in each]
    # How many rows reached a node is private, so its cover follows from the features' noisy distributions.
    shares = [np.full(len(tree.feature), 0.5) for tree in trees]
    if distributions:
        shares = left_shares(Forest(forest.base, tuple(trees)), distributions)
    written = [
        part for each in zip(trees, shares, strict=True) for part in write_tree(each[0], schema.features, each[1])
    ]
    return {
        "cats": write_categories(schema.features),
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(written))},
        "iteration_indptr": [0, *accumulate(sum(len(_outputs(tree)) for tree in each) for each in rounds)],
        "tree_info": [output for tree in trees for output in _outputs(tree)],
        "trees": [tree | {"id": at} for at, tree in enumerate(written)],
    }


def _rounds(forest: Forest) -> list[list[Tree]]:
    """Runs of trees with rising outputs. The first absorbs the base, since older XGBoosts have one for all classes."""
    rounds: list[list[Tree]] = []
    for tree in forest.trees:
        if not rounds or tree.output < _outputs(rounds[-1][-1]).stop:
            rounds.append([])
        rounds[-1].append(tree)
    if not rounds or sum(len(_outputs(tree)) for tree in rounds[0]) < len(forest.base):
        none, nothing = np.full(1, -1, np.int32), np.zeros((1, len(forest.base)))
        rounds.insert(0, [Tree(none, np.zeros(1, np.float32), none, np.zeros(1, np.bool_), nothing)])
    rounds[0] = [attrs.evolve(tree, value=tree.value + forest.base[_outputs(tree)]) for tree in rounds[0]]
    return rounds


def _outputs(tree: Tree) -> range:
    return range(tree.output, tree.output + tree.value.shape[1])
