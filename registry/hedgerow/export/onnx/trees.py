"""A forest as the attributes of ONNX's TreeEnsemble operator."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow_core import Array, Floats, Forest, Tree

_AT_MOST, _BELOW, _MEMBER = 0, 1, 6  # the operator's codes for a node's comparison


def tree_ensemble(forest: Forest, shifted: Sequence[int]) -> dict[str, Any]:
    """The operator's input has the `shifted` features, plus 1, and then all the features.

    An ONNX leaf adds to one output, so a tree is written once for each of its outputs.
    """
    arrays: dict[str, list[Array]] = defaultdict(list)
    branches = leaves = 0
    trees = (tree if tree.feature[0] >= 0 else _constant(tree.value[0], tree.output) for tree in forest.trees)
    for tree in (_constant(forest.base, 0), *trees):
        questions, children, is_leaf = _branches(tree, shifted)
        for output, values in enumerate(tree.value[tree.feature < 0].T, tree.output):
            places = children + np.where(is_leaf, leaves, branches)
            part = questions | {
                "tree_roots": np.array([branches]),
                "nodes_truenodeids": places[0],
                "nodes_falsenodeids": places[1],
                "nodes_trueleafs": is_leaf[0],
                "nodes_falseleafs": is_leaf[1],
                "leaf_targetids": np.full(len(values), output),
                "leaf_weights": values,
            }
            for name, array in part.items():
                arrays[name].append(array)
            branches, leaves = branches + children.shape[1], leaves + len(values)
    joined = {name: np.concatenate(parts) for name, parts in arrays.items()}
    # Numbers and modes are tensors. The operator takes the rest as lists of whole numbers.
    attributes = {
        name: array if array.dtype in (np.float64, np.uint8) else array.astype(np.int64).tolist()
        for name, array in joined.items()
        if len(array)
    }
    return attributes | {"n_targets": len(forest.base)}


def _constant(values: Floats, output: int) -> Tree:
    """A split with two equal leaves, since onnxruntime 1.24 misreads a tree that is a lone leaf."""
    feature, left = np.array([[0, -1, -1], [1, -1, -1]], np.int32)
    return Tree(feature, np.zeros(3, np.float32), left, np.zeros(3, np.bool_), np.tile(values, (3, 1)), output=output)


def _branches(tree: Tree, shifted: Sequence[int]) -> tuple[dict[str, Array], Array, Array]:
    """Each branch's question, its two children's places among the branches or the leaves, and which are leaves."""
    leaf, nodes = tree.feature < 0, _depth_first(tree)
    children, features = tree.left[nodes] + np.arange(2)[:, None], tree.feature[nodes] + len(shifted)
    modes, splits, members = np.full(len(nodes), _AT_MOST, np.uint8), tree.threshold[nodes].astype(np.float64), []
    for at in np.flatnonzero(tree.subset[nodes] >= 0):
        if codes := (1 + np.flatnonzero(tree.subsets[tree.subset[nodes[at]]])).tolist():
            modes[at], features[at] = _MEMBER, shifted.index(tree.feature[nodes[at]])
            members += [*codes, np.nan]
        else:
            modes[at], splits[at] = _BELOW, -np.inf
    questions: dict[str, Array] = {
        "nodes_featureids": features,
        "nodes_modes": modes,
        "nodes_splits": splits,
        "nodes_missing_value_tracks_true": tree.missing_left[nodes],
        "membership_values": np.array(members, np.float64),
    }
    places = np.cumsum(leaf) - 1
    places[nodes] = np.arange(len(nodes))
    return questions, places[children], leaf[children]


def _depth_first(tree: Tree) -> Array:
    """The branches in the order in which onnx's reference evaluator reads their sets. Other runtimes take any order."""
    order, waiting, features, left = [], [0], tree.feature.tolist(), tree.left.tolist()
    while waiting:
        if features[node := waiting.pop()] >= 0:
            order.append(node)
            waiting += left[node] + 1, left[node]
    return np.array(order)
