"""Conversion between our flat trees and XGBoost's.

XGBoost goes left if `x < condition` where we have `<=`, and a category in a node's set goes right where ours goes left.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from hedgerow_core import Array, Bools, Column, Floats, HedgerowError, Indices, Singles, Tree

_NO_PARENT = 2**31 - 1
_LEAST_SHARE, _LEAST_COVER = 1e-7, 1e-36  # XGBoost's SHAP values divide by a node's cover, in float32
_INFINITY = 1e39  # JSON has none, but float32 reads this as one


def write_tree(tree: Tree, features: Sequence[Column], shares: Floats) -> Iterator[dict[str, Any]]:
    """One XGBoost tree for each output that the leaves add to. Each node sends its entry of `shares` of rows left."""
    condition = np.minimum(_step(tree.threshold, np.inf).astype(np.float64), _INFINITY)
    swapped, sets = np.zeros(len(condition), np.bool_), {}
    for node in np.flatnonzero(tree.feature >= 0).tolist():
        if (question := _as_set(tree, node, features[tree.feature[node]])) is not None:
            swapped[node], sets[node] = question
            condition[node] = _INFINITY  # XGBoost takes no empty set; this sends all rows left, as that would
    order, left = _by_layer(np.where(tree.feature < 0, -1, tree.left + swapped), tree.left + ~swapped)
    branches = np.flatnonzero(left >= 0)
    listed = {at: sets[node] for at, node in enumerate(order.tolist()) if sets.get(node)}
    cover, to_left = np.ones(len(order)), np.where(swapped, 1 - shares, shares)[order]
    for at in branches:
        cover[left[at] : left[at] + 2] = cover[at] * np.maximum([to_left[at], 1 - to_left[at]], _LEAST_SHARE)
    shape = {
        "tree_param": {
            "num_deleted": "0",
            "num_feature": str(len(features)),
            "num_nodes": str(len(order)),
            "size_leaf_vector": "1",
        },
        "left_children": left.tolist(),
        "right_children": (left + (left >= 0)).tolist(),
        "parents": [_NO_PARENT, *np.repeat(branches, 2).tolist()],
        "split_indices": np.maximum(tree.feature[order], 0).tolist(),
        "split_type": [int(at in listed) for at in range(len(order))],
        "default_left": (tree.missing_left ^ swapped)[order].astype(int).tolist(),
        "categories": [code for codes in listed.values() for code in codes],
        "categories_nodes": list(listed),
        "categories_segments": [0, *accumulate(map(len, listed.values()))][:-1],
        "categories_sizes": [len(codes) for codes in listed.values()],
        "loss_changes": [0.0] * len(order),
        "sum_hessian": np.maximum(cover, _LEAST_COVER).tolist(),
    }
    for leaves in tree.value[order].T:
        yield shape | {
            "split_conditions": np.where(left < 0, leaves, condition[order]).tolist(),
            "base_weights": np.where(left < 0, leaves, 0.0).tolist(),
        }


def read_tree(data: Mapping[str, Any], output: int, weight: float) -> Tree:
    """One of XGBoost's trees, with its leaves scaled by DART's `weight`."""
    below, above = np.array(data["left_children"], np.int32), np.array(data["right_children"], np.int32)
    with np.errstate(over="ignore"):
        condition = np.array(data["split_conditions"], np.float32)
    value = condition[:, None]
    if (width := int(data["tree_param"].get("size_leaf_vector", 1))) > 1:
        value = np.array(data.get("leaf_weights", data["base_weights"]), np.float32).reshape(-1, width)
        if 2 * len(value) < len(below):
            raise HedgerowError("a tree is damaged: it has fewer values than leaves")
        if "leaf_weights" in data:  # from 3.2 on, a leaf's right child is its row there
            value = value[np.where(below < 0, above, 0)]

    subset = np.full(len(below), -1, np.int32)
    nodes = np.array(data.get("categories_nodes", []), np.int32)
    subset[nodes] = np.arange(len(nodes))
    swapped = (subset >= 0) & (below >= 0)
    order, left = _by_layer(np.where(swapped, above, below), np.where(swapped, below, above))
    branch = left >= 0
    return Tree(
        np.where(branch, np.array(data["split_indices"], np.uint32).astype(np.int32)[order], np.int32(-1)),
        np.where(branch & ~swapped[order], _step(condition, -np.inf)[order], np.float32(0)),
        left,
        (np.array(data["default_left"], np.bool_) ^ swapped)[order],
        np.where(branch[:, None], 0.0, value[order].astype(np.float64) * weight),
        np.where(branch, subset[order], np.int32(-1)),
        _read_sets(data),
        output,
    )


def _step(thresholds: Singles, towards: float) -> Singles:
    """The next float32. A split at +inf parts the missing values from all others, and stays where it is."""
    with np.errstate(over="ignore"):
        return np.where(thresholds == np.inf, thresholds, np.nextafter(thresholds, np.float32(towards)))


def _as_set(tree: Tree, node: int, column: Column) -> tuple[bool, list[int]] | None:
    """For a question about categories: whether our children trade places, and the codes that then go right."""
    subset = tree.subset[node]
    if column.categories is None:
        return None if subset < 0 else (True, np.flatnonzero(tree.subsets[subset]).tolist())
    codes = np.arange(len(column.categories))
    goes_left = codes <= tree.threshold[node] if subset < 0 else np.isin(codes, np.flatnonzero(tree.subsets[subset]))
    # XGBoost sends unknown codes left, so that is made the side of missing values.
    swapped = not tree.missing_left[node]
    return swapped, codes[goes_left == swapped].tolist()


def sets_shape(data: Mapping[str, Any]) -> tuple[int, int]:
    """A tree's splits on categories, and how many codes they span."""
    codes = data.get("categories", [])
    if min(codes, default=0) < 0:
        raise HedgerowError("a tree is damaged: a category's code is negative")
    return len(data.get("categories_sizes", [])), max(codes, default=-1) + 1


def _read_sets(data: Mapping[str, Any]) -> Bools:
    codes, starts, sizes = (data.get(key, []) for key in ("categories", "categories_segments", "categories_sizes"))
    if sum(sizes) > len(codes) or min((*starts, *sizes), default=0) < 0:
        raise HedgerowError("a tree is damaged: its sets of categories overlap")
    sets = np.zeros(sets_shape(data), np.bool_)
    for members, start, size in zip(sets, starts, sizes, strict=True):
        members[codes[start : start + size]] = True
    return sets


def _by_layer(left: Array, right: Array) -> tuple[Indices, Indices]:
    """The nodes that the root reaches, layer by layer, and the place of each one's left child in that order."""
    order, children = [0], list(zip(left.tolist(), right.tolist(), strict=True))
    for node in order:
        if children[node][0] >= 0:
            order += children[node]
            if len(order) > len(children) or order[-1] < 0:
                raise HedgerowError("a tree is damaged: its nodes form a loop, or a branch has one child")
    branch = left[order] >= 0
    return np.array(order, np.int32), np.where(branch, 2 * np.cumsum(branch) - 1, -1).astype(np.int32)
