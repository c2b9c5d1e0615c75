import copy
import json
import math
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost

from hedgerow import HedgerowError
from hedgerow.tree import Node, process_xgboost_node

LARGEST = float(np.finfo(np.float32).max)


def stump(threshold=0.5, feature=0, **question):
    return Node(feature, threshold, None, Node(value=-1.0), Node(value=1.0), **question)


def through_json(root):
    return Node.from_serialized_xgboost(json.loads(json.dumps(root.to_serialized_xgboost(), allow_nan=False)))


def test_a_growing_tree_is_measured_at_every_step():
    root = Node()
    assert (root.num_nodes(), root.max_depth(), root.is_leaf(), root.training_complete()) == (0, 0, False, False)
    assert Node(feature=1).num_nodes() == 0
    root = Node(0, 1.0)
    branch = root.add_branch_node(True, 1, 0.0)
    root.add_leaf_node(False, 0.0)
    branch.add_leaf_node(False, 2.0)
    assert (root.num_nodes(), root.max_depth(), root.get_leaf_values()) == (4, 3, [2.0, 0.0])
    for refused in (lambda: root.predict([[0, 0]]), root.to_serialized_xgboost):
        with pytest.raises(HedgerowError, match="unfinished"):
            refused()
    branch.add_leaf_node(True, 3.0)
    assert root.training_complete()
    assert root.predict([[1, 0], [1, 1], [2, 0]]).tolist() == [3.0, 2.0, 0.0]


def test_an_empty_tree_adds_nothing_and_a_lone_leaf_its_value():
    assert Node().predict(np.ones((2, 1))).tolist() == [0, 0]
    assert through_json(Node(value=0.25)).predict(np.ones((2, 0))).tolist() == [0.25, 0.25]


@pytest.mark.parametrize("parent", [Node(), Node(value=1.0), Node(feature=0)])
def test_only_a_question_takes_children(parent):
    with pytest.raises(HedgerowError, match="only a branch"):
        parent.add_leaf_node(True, 1.0)


@pytest.mark.parametrize("missing_left", [True, False])
def test_missing_values_follow_the_stored_side(missing_left):
    root = stump(missing_left=missing_left)
    assert root.predict([[np.nan]]) == through_json(root).predict([[np.nan]]) == (-1 if missing_left else 1)


@pytest.mark.parametrize("threshold", [0.3, 0.0, -2.5, 2.0**24, LARGEST, math.inf, -math.inf])
def test_a_threshold_survives_a_round_trip_in_valid_json(threshold):
    back = through_json(stump(threshold))
    assert back.threshold == threshold
    assert back.predict([[threshold]]) == -1


def test_xgboosts_threshold_is_strict_in_float32_and_pfls_is_not():
    dump = stump().to_serialized_xgboost() | {"split_condition": 0.300000012}
    assert Node.from_serialized_xgboost(dump).predict([[0.3], [0.29999998]]).tolist() == [1, -1]
    del dump["missing"]
    assert Node.from_serialized_xgboost(dump | {"split": 0}).predict([[0.3], [0.30000004]]).tolist() == [-1, 1]


def test_a_dumps_node_is_read_as_written():
    assert process_xgboost_node({"split": "f12", "split_condition": 0.3}) == (12, 0.3, None)
    assert process_xgboost_node({"split": "f1_score", "split_condition": 2}) == ("f1_score", 2, None)
    assert process_xgboost_node({"leaf": 0.0}) == (None, None, 0.0)


def test_named_features_survive_and_are_matched_by_name():
    back = through_json(stump(feature="fare"))
    assert back.predict(pd.DataFrame({"age": [9, 0], "fare": [0, 9]})).tolist() == [-1, 1]
    with pytest.raises(HedgerowError, match="'fare'"):
        back.predict(np.zeros((1, 2)))


def test_real_dumps_predict_as_xgboost_does():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 9, (400, 2)) * [0.1, 1]
    y = X[:, 0] + X[:, 1] % 2
    X[rng.random(X.shape) < 0.1] = np.nan
    matrix = xgboost.DMatrix(X, y, feature_types=["q", "c"], enable_categorical=True)
    booster = xgboost.train({"base_score": 0, "nthread": 1}, matrix, 3)
    roots = [Node.from_serialized_xgboost(json.loads(tree)) for tree in booster.get_dump(dump_format="json")]
    assert any(node.categories for node, _ in roots[0].walk())
    np.testing.assert_allclose(sum(through_json(root).predict(X) for root in roots), booster.predict(matrix), atol=1e-6)


def test_vectors_and_subsets_freeze_and_thaw():
    root = Node(1, categories={0, 2}, missing_left=True)
    root.add_leaf_node(True, [1.0, 2.0])
    branch = root.add_branch_node(False, 0, 0.3)
    branch.add_leaf_node(True, [3.0, 4.0])
    branch.add_leaf_node(False, [5.0, 6.0])
    X = [[0, 2], [0, np.nan], [0.3, 1], [1, 7]]
    assert root.predict(X).tolist() == [[1, 2], [1, 2], [3, 4], [5, 6]]
    assert Node.thaw(root.freeze()).to_serialized_xgboost() == root.to_serialized_xgboost()


def test_no_tree_is_too_deep():
    root = node = Node(0, 0.0)
    for step in range(1, 5000):
        node.add_leaf_node(True, step)
        node = node.add_branch_node(False, 0, step)
    node.add_leaf_node(True, 5000)
    node.add_leaf_node(False, 5001)
    for same in (
        Node.from_serialized_xgboost(root.to_serialized_xgboost()),
        Node.thaw(root.freeze()),
        pickle.loads(pickle.dumps(root)),
        copy.deepcopy(root),
    ):
        assert (same.num_nodes(), same.max_depth()) == (10_001, 5001)
        assert same.predict([[0], [4000], [1e9]]).tolist() == [1, 4001, 5001]
    assert str(root).count("\n") == 10_000


@pytest.mark.parametrize(
    ("root", "X", "cause"),
    [
        (stump(feature=3), [[0]], "4 features"),
        (stump(feature=-1), [[0]], "position from 0"),
        (stump(categories=[-1]), [[0]], "codes"),
        (stump(), [0, 1], "shape"),
        (stump(), [["a"]], "numbers"),
        (Node(0, 0.0, None, Node(value=1.0), Node(value=[1.0, 2.0])), [[0]], "one length"),
    ],
)
def test_bad_input_is_named(root, X, cause):
    with pytest.raises(HedgerowError, match=cause):
        root.predict(X)


def test_a_loop_is_refused():
    root = stump()
    root.right_child = root
    with pytest.raises(HedgerowError, match="below itself"):
        root.num_nodes()


@pytest.mark.parametrize(
    "dump", [{}, "0:leaf=1", {"split": "b", "yes": 1, "no": 2}, {"split": 0, "split_condition": 1, "yes": 1}]
)
def test_a_broken_dump_is_refused(dump):
    with pytest.raises(HedgerowError, match="dump"):
        Node.from_serialized_xgboost(dump)


@pytest.mark.parametrize("frame", [lambda cells: pd.DataFrame(cells).convert_dtypes(), pl.DataFrame, pa.table])
def test_any_frame_gives_its_columns_by_name_and_its_empty_cells_as_missing(frame):
    root = Node("age", 30, None, Node(value=1.0), Node(value=2.0), missing_left=True)
    cells = {"member": [True, None, False], "age": [40, None, 20]}
    assert root.predict(frame(cells)).tolist() == [2, 1, 1]
