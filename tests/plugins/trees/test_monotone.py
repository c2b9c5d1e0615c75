import attrs
import numpy as np
import pytest
from scipy.optimize import isotonic_regression

import hedgerow
from hedgerow.tree import Node
from hedgerow_core import Column, Forest, hookimpl
from hedgerow_plugins.growers.greedy import Greedy
from hedgerow_plugins.learners.gbdt import GradientBoosting
from hedgerow_plugins.losses.values import Squared
from hedgerow_plugins.trees.monotone import Monotone
from hedgerow_plugins.trees.predictor import AdditiveModel
from samples import OFF, private

FEATURES = {
    "up": {"min": 0, "max": 1, "monotone": "increasing"},
    "down": {"type": "number", "monotone": "decreasing"},
    "free": {"min": 0, "max": 1},
    "sort": {"categories": [0, 1, 2]},
}
NUMBER, CLASSES = {"target_range": [-8, 8]}, {"classes": [0, 1]}


def table(rows=6000, seed=0):
    """Both constraints are wrong in places, and `up` matters most for one sort."""
    rng = np.random.default_rng(seed)
    X = np.c_[rng.random((rows, 3)), rng.integers(3, size=rows)]
    up, down, free, sort = X.T
    y = up * np.choose(sort.astype(int), [4, 1, -1]) + 0.4 * np.sin(12 * up) - down * (4 * free - 1) + np.sin(6 * free)
    X[:, :3][rng.random((rows, 3)) < 0.03] = np.nan
    return X, y + 0.3 * rng.normal(size=rows)


def spec(target=NUMBER, privacy=OFF, features=FEATURES, **model):
    return {"data": {"target": "y", **target, "features": features}, "privacy": privacy, "model": model}


def slopes(predict, feature):
    """For many rows, each change in the prediction as the feature rises in small steps."""
    X = table(150, 1)[0].repeat(140, axis=0)
    X[:, feature] = np.tile(np.linspace(-0.2, 1.2, 140), 150)
    return np.diff(predict(X).reshape(150, 140))


@attrs.frozen
class Unaware:
    """A grower that knows nothing of monotone features."""

    def grow(self, boosting):
        features = tuple(attrs.evolve(column, monotone=None) for column in boosting.schema.features)
        population = boosting.population.portion(boosting.share, attrs.evolve(boosting.schema, features=features))
        return Greedy().grow(attrs.evolve(boosting, population=population, share=1.0))


@attrs.frozen
class Guessing:
    """A finder that knows nothing of them either."""

    def find(self, population, typed):
        features = (c if c.declared else Column(c.name, min=0, max=1) for c in population.schema.features)
        return attrs.evolve(population.schema, features=tuple(features))


class Hooks:
    hedgerow_finders = hookimpl(lambda self: {"guessing": Guessing})
    hedgerow_growers = hookimpl(lambda self: {"unaware": Unaware})


@pytest.mark.parametrize("privacy", [OFF, private(8)], ids=["exact", "private"])
@pytest.mark.parametrize("grower", ["smooth", "greedy", "random", "unaware"])
@pytest.mark.parametrize("loss", ["squared", "logistic", "softmax"])
def test_a_monotone_feature_never_goes_the_wrong_way(loss, grower, privacy):
    (X, y), numeric = table(), loss == "squared"
    options = spec(NUMBER if numeric else CLASSES, privacy, grower=grower, loss=loss, trees=30, depth=4)
    model = hedgerow.build(options, hedgerow.Registry({"test": Hooks()})).fit(X, y if numeric else (y > 0.3) * 1)
    predict = model.predict if numeric else lambda X: model.predict_proba(X)[:, 1]
    rises, falls, free = (slopes(predict, feature) for feature in range(3))
    assert rises.min() >= -1e-15 and falls.max() <= 1e-15
    assert rises.sum(axis=1).mean() > 0.1 and falls.sum(axis=1).mean() < -0.05 and free.min() < 0 < free.max()


@pytest.mark.parametrize("grower", ["smooth", "greedy"])
def test_without_the_constraint_this_table_goes_the_wrong_way(grower):
    features = FEATURES | {"up": {"min": 0, "max": 1}}
    assert slopes(hedgerow.build(spec(features=features, grower=grower)).fit(*table()).predict, 0).min() < -0.01


def test_no_finder_can_drop_the_constraint():
    model = hedgerow.build(spec(NUMBER | {"finder": "guessing"}, trees=10), hedgerow.Registry({"test": Hooks()}))
    assert slopes(model.fit(*table()).predict, 1).max() <= 0


def test_a_monotone_feature_still_interacts():
    model = hedgerow.build(spec()).fit(*table())
    ends = model.predict(np.array([[up, 0.5, 0.5, sort] for sort in (0, 2) for up in (0.02, 0.98)]))
    assert ends[1] - ends[0] > 3 and ends[3] - ends[2] < 0.7


@pytest.mark.parametrize("grower", ["smooth", "greedy"])
def test_other_features_make_up_for_a_constraint_that_is_wrong(grower):
    X = np.random.default_rng(0).random((10_000, 1)) + np.random.default_rng(1).normal(0, 0.1, (10_000, 2))
    features = {"a": {"min": -1, "max": 2, "monotone": "decreasing"}, "b": {"min": -1, "max": 2}}
    model = hedgerow.build(spec(privacy=private(8), features=features, grower=grower)).fit(X, 4 * X[:, 0])
    assert np.std(model.predict(X) - 4 * X[:, 0]) < 0.65


def test_intervals_leave_the_point_prediction_monotone():
    model = hedgerow.build(spec(trees=20) | {"conformal": {"score": "cqr"}}).fit(*table())
    assert slopes(model.predict, 0).min() >= 0


def test_leaves_along_one_feature_get_their_isotonic_regression():
    values, weights, node = [3.0, 1, 2, 5, 4], [1.0, 2, 1, 1, 3], (root := Node(0, 0.0))
    for cut, value in enumerate(values[:-2], 1):
        node.add_leaf_node(True, value)
        node = node.add_branch_node(False, 0, cut)
    node.add_leaf_node(True, values[-2])
    node.add_leaf_node(False, values[-1])
    tree, monotone = root.freeze(), Monotone(np.array([1]), np.array([1]))
    by_node = np.ones(len(tree.feature))
    by_node[tree.feature < 0] = weights
    fitted = monotone.enforce(tree, by_node)
    assert fitted.value[tree.feature < 0, 0] == pytest.approx(isotonic_regression(values, weights=weights).x)
    assert monotone.enforce(fitted) is fitted


@pytest.mark.parametrize("seed", range(20))
def test_any_tree_is_made_monotone_and_one_that_is_stays_as_it_is(seed):
    rng = np.random.default_rng(seed)

    def grow(depth):
        if not depth:
            return Node(value=rng.normal())
        feature, sides = int(rng.integers(4)), {"missing_left": rng.random() < 0.5}
        sides["categories"] = np.flatnonzero(rng.random(3) < 0.5) if feature == 3 else None
        return Node(feature, rng.choice([0.2, 0.5, 0.8, np.inf]), None, grow(depth - 1), grow(depth - 1), **sides)

    def worst(tree):
        values = [0.1, 0.4, 0.7, 0.9, np.nan]
        X = np.stack(np.meshgrid(values, values, values, [0, 1, 2, 3, np.nan], indexing="ij"), -1).reshape(-1, 4)
        cube = AdditiveModel(Forest(np.zeros(1), (tree,)), Squared()).predict(X).reshape(5, 5, 5, 5)
        return min(np.diff(cube[:4], axis=0).min(), -np.diff(cube[:, :4], axis=1).max())

    tree, monotone = grow(1 + seed % 6).freeze(), Monotone(np.array([1, -1, 0, 0]), np.array([1]))
    assert worst(monotone.enforce(tree)) >= 0
    assert (monotone.enforce(tree) is tree) == (worst(tree) >= 0)


@attrs.frozen
class Careless(GradientBoosting):
    keeps_monotone = False


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (spec({"classes": [0, 1, 2]}), "numeric target or two classes"),
        (spec(features={"sort": {"type": "category", "monotone": "increasing"}}), "only a number can be monotone"),
        (spec(features={"x": {"monotone": "up"}}), "features.x.monotone: unknown value"),
        (spec() | {"model": Careless()}, "this learner cannot keep"),
    ],
)
def test_what_cannot_be_monotone_is_refused_at_build(options, message):
    with pytest.raises(hedgerow.HedgerowError, match=message):
        hedgerow.build(options)


def test_a_warm_start_needs_earlier_trees_that_are_monotone():
    pipeline, free = hedgerow.build(spec(trees=10)), FEATURES | {"down": "number"}
    model = pipeline.fit(*table(), warm_start=pipeline.fit(*table()))
    assert slopes(model.predict, 1).max() <= 0
    with pytest.raises(hedgerow.HedgerowError, match="earlier trees are not"):
        pipeline.fit(*table(), warm_start=hedgerow.build(spec(features=free, trees=10)).fit(*table()))
