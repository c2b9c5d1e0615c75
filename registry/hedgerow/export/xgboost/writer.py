"""A model as the JSON file that XGBoost loads."""

import json
import re
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import attrs
import numpy as np

from hedgerow.discovery.registry import installed
from hedgerow.export.xgboost.categories import write_categories
from hedgerow.export.xgboost.trees import write_tree
from hedgerow.files.documents import PathLike, replacing
from hedgerow.storage.contents import ModelContents
from hedgerow.tables.unnamed import positional_names
from hedgerow_core import (
    FeatureDistribution,
    Floats,
    Forest,
    HedgerowError,
    Loss,
    Schema,
    Tree,
    as_trees,
    distributions_of,
    left_shares,
)

LABELS = "hedgerow_labels"  # the attribute that keeps what XGBoost has no place for
_VERSION = [3, 1, 0]
_MARGINS = np.outer([-1, 1], np.geomspace(1e-3, 1e30, 100)).ravel()  # at which a link is tried


def to_xgboost(model: ModelContents, path: PathLike) -> None:
    """Write the model's trees. Its calibration and its privacy ledger have no place in XGBoost's format."""
    trees, schema = as_trees(model.predictor), model.schema
    if trees is None:
        raise HedgerowError(f"XGBoost can hold only boosted trees, not {model._registry.describe(model.predictor)}")
    if schema.classes is not None and len(schema.classes) < 2:
        raise HedgerowError("XGBoost cannot hold a model of one class")
    objective, parameters = _objective(trees.loss, len(trees.forest.base))
    names = [column.name for column in schema.features]
    if re.search("[\\ud800-\\udfff]", json.dumps([names, _labels(schema)], ensure_ascii=False)):
        raise HedgerowError("XGBoost cannot hold a name or label that is not valid Unicode")
    learner = {
        "attributes": {LABELS: json.dumps(_labels(schema))},
        "feature_names": [] if names == positional_names(len(names)) else names,
        "feature_types": ["c" if column.categories else "float" for column in schema.features],
        "gradient_booster": {"name": "gbtree", "model": _booster(trees.forest, schema, distributions_of(trees))},
        "learner_model_param": {"base_score": "0", "boost_from_average": "0", "num_class": "0", "num_target": "1"}
        | {"num_feature": str(len(names)), **parameters},
        "objective": objective,
    }
    text = json.dumps({"learner": learner, "version": _VERSION}, ensure_ascii=False, separators=(",", ":"))
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def _labels(schema: Schema) -> dict[str, Any]:
    categories = {column.name: column.categories for column in schema.features if column.categories}
    return {"target": schema.target.name, "classes": schema.classes, "categories": categories}


def _objective(loss: Loss, outputs: int) -> tuple[dict[str, Any], dict[str, str]]:
    """XGBoost's objective with this loss's link, and the parameters under which its margins start at zero."""
    from scipy.special import softmax

    margins = np.column_stack([np.roll(_MARGINS, output) for output in range(outputs)])

    def gives(expected: Floats) -> bool:
        with np.errstate(all="ignore"):
            linked = loss.link(margins.copy())
        return np.shape(linked) == expected.shape and np.allclose(linked, expected, rtol=1e-6, atol=1e-9)

    unweighted = {"reg_loss_param": {"scale_pos_weight": "1"}}
    if outputs == 1 and gives(softmax(np.hstack([0 * margins, margins]), axis=1)):
        return {"name": "binary:logistic", **unweighted}, {"base_score": "5E-1"}
    if outputs > 1 and gives(softmax(margins, axis=1)):
        classes = {"num_class": str(outputs)}
        return {"name": "multi:softprob", "softmax_multiclass_param": classes}, classes
    if outputs == 1 and gives(margins):
        if type(loss) is installed().find("loss", "quantile"):
            level = installed().dump(loss, Loss)["level"]
            return {"name": "reg:quantileerror", "quantile_loss_param": {"quantile_alpha": str(level)}}, {}
        return {"name": "reg:squarederror", **unweighted}, {}
    raise HedgerowError(f"XGBoost has no objective with the link of the loss {type(loss).__name__}")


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
    """Runs of trees with rising outputs. The base moves into the first, as older XGBoosts have one for all classes."""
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
