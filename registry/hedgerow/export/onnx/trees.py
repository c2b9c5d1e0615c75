"""A forest as the attributes of ONNX's TreeEnsemble operator."""

from collections import defaultdict
from typing import Any

import numpy as np

from hedgerow_core import Array, Floats, Forest, Tree

_AT_MOST, _BELOW, _MEMBER = 0, 1, 6  # the operator's codes for a node's comparison


def tree_ensemble(forest: Forest) -> dict[str, Any]:
    """An ONNX leaf adds to one output, so a tree is written once for each of its outputs."""
    arrays: dict[str, list[Array]] = defaultdict(list)
    branches = leaves = 0
    trees = (tree if tree.feature[0] >= 0 else _constant(tree.value[0], tree.output) for tree in forest.trees)
    for tree in (_constant(forest.base, 0), *trees):
        questions, children, is_leaf = _branches(tree)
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


def _branches(tree: Tree) -> tuple[dict[str, Array], Array, Array]:
    """Each branch's question, its two children's places among the branches or the leaves, and which are leaves."""
    leaf = tree.feature < 0
    nodes = np.flatnonzero(~leaf)
    children = tree.left[nodes] + np.arange(2)[:, None]
    modes, splits, members = np.full(len(nodes), _AT_MOST, np.uint8), tree.threshold[nodes].astype(np.float64), []
    for at in np.flatnonzero(tree.subset[nodes] >= 0):
        if codes := np.flatnonzero(tree.subsets[tree.subset[nodes[at]]]).tolist():
            modes[at] = _MEMBER
            members += [*codes, np.nan]
        else:
            modes[at], splits[at] = _BELOW, -np.inf
    questions: dict[str, Array] = {
        "nodes_featureids": tree.feature[nodes],
        "nodes_modes": modes,
        "nodes_splits": splits,
        "nodes_missing_value_tracks_true": tree.missing_left[nodes],
        "membership_values": np.array(members, np.float64),
    }
    places = np.where(leaf, np.cumsum(leaf), np.cumsum(~leaf)) - 1
    return questions, places[children], leaf[children]
