import math
from types import SimpleNamespace

import attrs
import numpy as np
import pytest
from scipy.special import expit

import hedgerow
from hedgerow import HedgerowError
from hedgerow.tree import (
    GBDT,
    ClippingBound,
    ComputeSecondOrderGradients,
    GBDTAdaptiveHyperparameter,
    GBDTClassifier,
    GBDTRegressor,
    Node,
    QuestionGenerator,
    TrainCohortSize,
    ValidationCohortSize,
    as_gbdt,
)

X = np.array([[0.0, 0.0], [1.0, 0.0], [1.0, 1.0]])


def filled(gbdt):
    """Two finished trees, whose margins on X are base + (-2, 0, 4), and one that is not."""
    gbdt.add_tree(Node(0, 0.5, None, Node(value=-1.0), Node(value=1.0)))
    gbdt.add_tree(Node(1, 0.5, None, Node(value=-1.0), Node(value=3.0)))
    gbdt.add_tree(Node(0, 0.5, None, Node(value=100.0)))
    return gbdt


def test_a_regressor_sums_its_finished_trees():
    assert GBDTRegressor(2).predict(X).tolist() == [2, 2, 2]
    gbdt = filled(GBDTRegressor(1))
    assert gbdt.predict(X).tolist() == [-1, 1, 5]
    assert gbdt.get_max_min_predictions() == (5, -1)
    assert len(gbdt.to_serialized_xgboost()) == 2
    assert gbdt.evaluate(X, [-1, 1, 2]) == gbdt.evaluate(X, [[-1], [1], [2]]) == {"mae": 1, "mse": 3}


def test_a_classifier_applies_the_sigmoid_and_calls_a_half_class_0():
    gbdt = filled(GBDTClassifier())
    np.testing.assert_allclose(gbdt.predict(X), expit([-2, 0, 4]))
    np.testing.assert_allclose(gbdt.get_max_min_predictions(), expit([4, -2]))
    assert gbdt.predict_classes(X).tolist() == [0, 0, 1]
    assert gbdt.evaluate(X, [[0], [1], [1]]) == {"accuracy": 2 / 3}


def test_misuse_is_named():
    with pytest.raises(HedgerowError, match="previous tree is unfinished"):
        filled(GBDTRegressor()).add_tree(Node(value=1.0))
    with pytest.raises(HedgerowError, match="each row"):
        GBDTRegressor().evaluate(X, [1.0])


def test_schedules_follow_a_gbdt_as_it_grows():
    gbdt, seen = GBDTRegressor(max_depth=2), []
    schedules = [
        TrainCohortSize(10, leaf_nodes_reduction_factor=4),
        ValidationCohortSize(7),
        ClippingBound(8.0, 0.5, 0.25),
        ComputeSecondOrderGradients(False),
    ]

    def look():
        seen.append([schedule.current_value(gbdt) for schedule in schedules])

    look()
    gbdt.add_tree(root := Node(0, 0.5))
    look()
    branches = [root.add_branch_node(side, 1, 0.5) for side in (True, False)]
    look()
    for branch in branches:
        branch.add_leaf_node(True, 0.0)
        branch.add_leaf_node(False, 1.0)
    look()
    assert seen == [[10, 7, 8, False], [20, 0, 4, False], [3, 0, 2, True], [10, 7, 2, False]]


def test_the_abstract_classes_take_plain_subclasses():
    class Margins(GBDT):
        def __init__(self):
            super().__init__(base_value=1)
            self.note = "mine"

        def evaluate(self, X, y):
            return {}

    class Halving(GBDTAdaptiveHyperparameter):
        def __init__(self, base_value, floor):
            super().__init__(base_value)
            self.floor = floor

        def current_value(self, model):
            return max(self.base_value / 2**model.current_tree, self.floor)

    class Fixed(QuestionGenerator):
        def __init__(self, at):
            self.at = at

        def generate(self, min_val, max_val, num_questions):
            return [self.at]

    for abstract, arguments in [(GBDT, []), (GBDTAdaptiveHyperparameter, [1]), (QuestionGenerator, [])]:
        with pytest.raises(TypeError, match="abstract"):
            abstract(*arguments)
    assert filled(Margins()).predict(X).tolist() == [-1, 1, 5]
    assert Halving(8, 1).current_value(filled(Margins())) == 2
    assert Fixed(0.25).generate(0, 1, 9) == [0.25]


@pytest.mark.parametrize("target", [{"classes": [0, 1]}, {"classes": [0, 1, 2]}, {"target_range": [0, 2]}])
def test_a_fitted_model_is_seen_as_a_gbdt(target):
    features = np.random.default_rng(0).integers(0, 4, (300, 2)).astype(float)
    y = features.sum(axis=1).astype(int) % len(target.get("classes", "012"))
    columns = {"a": {"min": 0, "max": 3}, "b": {"categories": [0, 1, 2, 3]}}
    spec = {
        "data": {"target": "y", "features": columns, **target},
        "privacy": {"epsilon": math.inf},
        "model": {"grower": "greedy", "trees": 3, "depth": 2},
    }
    model = hedgerow.build(spec).fit(features, y)
    gbdt = as_gbdt(model)
    expected = model.predict_proba(features) if model.classes else model.predict(features)
    np.testing.assert_allclose(gbdt.predict(features), expected[:, 1] if model.classes == [0, 1] else expected)
    assert gbdt.max_depth == 2
    assert (attrs.evolve(model, predictor=gbdt.freeze()).predict(features) == model.predict(features)).all()


@pytest.mark.parametrize(("growth", "size"), [("none", 10), ("linear", 30), ("power", 40)])
def test_a_cohort_grows_by_its_function(growth, size):
    third_layer = SimpleNamespace(current_tree=0, current_depth=2, max_depth=4)
    assert TrainCohortSize(10, growth).current_value(third_layer) == size
