import json
import math
import subprocess
import sys
from types import SimpleNamespace

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost

import hedgerow
from hedgerow import HedgerowError, HedgerowWarning
from hedgerow.tree import GBDTClassifier, GBDTRegressor, Node
from hedgerow_core import Column, Schema
from hedgerow_core.privacy.history import NOT_PRIVATE

pytestmark = pytest.mark.filterwarnings("ignore:for XGBoost to predict")

TOWNS, GRADES = ["york", "bath", "leeds", "ely"], [30, 10, 20]
FEATURES = {"size": {"min": -3, "max": 3}, "town": {"categories": TOWNS}, "grade": {"categories": GRADES}}
THRESHOLDS = [-1.5, 0.0, 0.3, 1e-30, 2.0000002, math.inf]
TARGETS = {"two": {"classes": ["no", "yes"]}, "three": {"classes": [7, 8, 9]}, "value": {"target_range": [0, 12]}}


def table(rows=1500):
    """A tenth of the cells are missing, and many sizes are at a threshold or one float32 step above it."""
    rng = np.random.default_rng(0)
    edges = np.float32(THRESHOLDS[:-1])
    sizes = np.concatenate([edges, np.nextafter(edges, np.float32(9)), rng.uniform(-3, 3, 10)])
    frame = pd.DataFrame(
        {"size": rng.choice(sizes, rows), "town": rng.choice(TOWNS, rows), "grade": rng.choice(GRADES, rows)}
    )
    signal = (frame["size"] > 0) * 1 + frame.town.isin(["york", "ely"]) + (frame.grade == 10) * rng.integers(0, 2, rows)
    frame = frame.astype({"town": "category", "grade": "category"}).mask(rng.random(frame.shape) < 0.1)
    return frame, {"two": np.where(signal > 1, "yes", "no"), "three": 7 + signal % 3, "value": 3.0 * signal}


def codes(frame):
    named = [frame.town.cat.reorder_categories(TOWNS), frame.grade.cat.reorder_categories(GRADES)]
    return np.column_stack([frame["size"], *(each.cat.codes.replace(-1, np.nan) for each in named)]).astype("f4")


def random_tree(rng, width):
    """Every kind of question: thresholds on numbers and on codes, subsets that may be empty or full, and +inf."""
    root = Node()
    waiting = [(root, 0)]
    for node, layer in waiting:
        if layer == 3 or (layer and rng.random() < 0.2):
            node.value = rng.normal(size=width)
            continue
        node.feature, node.missing_left = rng.integers(3), rng.random() < 0.5
        if node.feature and rng.random() < 0.5:
            node.categories = np.flatnonzero(rng.random(3) < 0.5)
        else:
            node.threshold = rng.choice([0.5, 1.0, math.inf] if node.feature else THRESHOLDS)
        node.left_child, node.right_child = Node(), Node()
        waiting += [(node.left_child, layer + 1), (node.right_child, layer + 1)]
    return root


def by_hand(gbdt, classes, trees=20, towns=TOWNS):
    rng = np.random.default_rng(1)
    for _ in range(trees):
        gbdt.add_tree(random_tree(rng, np.size(gbdt.base_value)))
    named = [Column(name, "category", categories=tuple(each)) for name, each in [("town", towns), ("grade", GRADES)]]
    target = Column("y", "category" if classes else "number", categories=classes)
    return hedgerow.Model(Schema((Column("size"), *named), target), NOT_PRIVATE, {}, gbdt.freeze())


def exported(model, folder):
    model.to_xgboost(folder / "model.json")
    json.loads((folder / "model.json").read_text(encoding="utf-8"), parse_constant=pytest.fail)
    return xgboost.Booster({"nthread": 1}, model_file=folder / "model.json")


def assert_same_everywhere(model, folder):
    frame, booster = table()[0], exported(model, folder)
    margins = model.predictor.margins(codes(frame))
    for data in (frame, codes(frame)):
        theirs = booster.inplace_predict(data, predict_type="margin")
        np.testing.assert_allclose(theirs.reshape(margins.shape), margins, atol=1e-5, rtol=0)
    ours = model.predict_proba(frame) if model.classes else model.predict(frame)[:, None]
    theirs = booster.predict(xgboost.DMatrix(frame, enable_categorical=True)).reshape(len(frame), -1)
    theirs = theirs if model.classes else theirs.clip(*model.schema.target.limits)
    np.testing.assert_allclose(theirs, ours[:, -theirs.shape[1] :], atol=1e-5, rtol=0)

    back = hedgerow.from_xgboost(folder / "model.json")
    assert (back.classes, back.schema.target.name) == (model.classes, "y")
    np.testing.assert_allclose(back.predictor.margins(codes(frame)), margins, atol=1e-5, rtol=0)


@pytest.mark.parametrize("trees", [0, 20])
@pytest.mark.parametrize(
    ("kind", "base", "classes"),
    [(GBDTClassifier, 9.0, ("a", "b")), (GBDTClassifier, [1.0, -2.0, 0.5], (1, 2, 3)), (GBDTRegressor, -4.0, None)],
)
def test_every_kind_of_split_and_leaf_exports(kind, base, classes, trees, tmp_path):
    assert_same_everywhere(by_hand(kind(base), classes, trees), tmp_path)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("grower", "epsilon"), [("greedy", math.inf), ("greedy", 5), ("random", 5), ("smooth", 5)])
def test_every_growers_trees_export(grower, epsilon, target, tmp_path):
    frame, targets = table()
    spec = {
        "data": {"target": "y", "features": FEATURES, **TARGETS[target]},
        "privacy": {"epsilon": epsilon, "noise_seed": 0},
        "model": {"grower": grower, "trees": 5},
    }
    assert_same_everywhere(hedgerow.build(spec).fit(frame.assign(y=targets[target])), tmp_path)


@pytest.mark.parametrize(
    "further", [{"model": {"loss": {"use": "quantile", "level": 0.8}}}, {"conformal": {"score": "cqr"}}]
)
def test_a_quantile_or_a_model_with_intervals_exports_its_point_prediction(further, tmp_path):
    frame, targets = table()
    spec = {
        "data": {"target": "y", "features": FEATURES, **TARGETS["value"]},
        "privacy": {"epsilon": 5, "noise_seed": 0},
    }
    model = hedgerow.build(spec | further).fit(frame, targets["value"])
    np.testing.assert_allclose(
        exported(model, tmp_path).inplace_predict(frame).clip(0, 12), model.predict(frame), atol=1e-5
    )


@pytest.mark.parametrize(
    ("loss", "objective"),
    [("poisson", "count:poisson"), ("gamma", "reg:gamma"), ({"use": "tweedie", "power": 1.2}, "reg:tweedie")],
)
def test_a_model_of_costs_exports_with_advice_that_works_and_comes_back_whole(loss, objective, tmp_path):
    rng = np.random.default_rng(0)
    days, years = rng.integers(18_000, 20_000, 2000), rng.uniform(0.1, 3, 2000)
    frame = pd.DataFrame({"start": pd.to_datetime(days, unit="D"), "years": years, "w": rng.uniform(1, 2, 2000)})
    frame["y"] = rng.gamma(2, years * (days - 17_900) / 1000).clip(max=9)
    features = {"start": {"type": "date", "monotone": "increasing"}}
    data = {"target": "y", "target_range": [0, 9], "exposure": "years", "sample_weight": "w", "features": features}
    model = hedgerow.build({"data": data, "privacy": {"epsilon": math.inf}, "model": {"loss": loss, "trees": 9}}).fit(
        frame
    )
    with pytest.warns(HedgerowWarning, match="log of 'years' as base_margin and clip .* 0 to 9"):
        booster = exported(model, tmp_path)
    assert json.loads(booster.save_config())["learner"]["objective"]["name"] == objective
    theirs = booster.inplace_predict(days[:, None], base_margin=np.log(years))
    np.testing.assert_allclose(theirs.clip(0, 9), model.predict(frame), rtol=1e-5)
    assert (np.diff(booster.inplace_predict(np.sort(days)[:, None])) >= 0).all()

    back, frame = hedgerow.from_xgboost(booster), frame.assign(years=3 * years)
    assert back.predictor.loss == model.predictor.loss
    np.testing.assert_allclose(back.predict(frame), model.predict(frame), rtol=1e-5)


@pytest.mark.filterwarnings("error")
def test_a_range_that_the_trees_cannot_leave_needs_no_advice(tmp_path):
    model = by_hand(GBDTRegressor(), None, 2)
    attrs.evolve(model, schema=attrs.evolve(model.schema, target=Column("y", min=-9, max=9))).to_xgboost(
        tmp_path / "m.json"
    )


def test_a_frame_with_fewer_categories_is_matched_by_value(tmp_path):
    model, frame = by_hand(GBDTRegressor(), None), table()[0]
    frame = frame.assign(town=frame.town.cat.remove_categories(["bath"]))
    np.testing.assert_allclose(exported(model, tmp_path).inplace_predict(frame), model.predict(frame), atol=1e-5)


@pytest.mark.parametrize("unknown", [-1, 4, 99])
def test_an_unknown_code_counts_as_missing(unknown, tmp_path):
    booster, known = exported(by_hand(GBDTRegressor(), None), tmp_path), codes(table()[0])
    strange = known.copy()
    strange[np.isnan(known[:, 1]), 1] = unknown
    assert (booster.inplace_predict(strange) == booster.inplace_predict(known)).all()


@pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")
def test_an_unknown_category_counts_as_missing_wherever_it_sorts(tmp_path):
    model = by_hand(GBDTRegressor(), None)
    towns = ["aire", "bat", "bath", "bath spa", "batg", "derby", "elx~", "ely", "leeds", "yorj", "york", "zug", "Ely2"]
    rows = [(0.5, town, grade) for town in towns for grade in (-5, 9, 10, 11, 19, 20, 25, 30, 31, 10**12)]
    frame = pd.DataFrame(rows, columns=list(FEATURES)).astype({"town": "category", "grade": "category"})
    np.testing.assert_allclose(exported(model, tmp_path).inplace_predict(frame), model.predict(frame), atol=1e-5)


@pytest.mark.filterwarnings("ignore:.*does not know")
def test_categories_beyond_ascii_come_with_advice_that_works(tmp_path):
    towns = ["zürich", "łódź", "zugÀ", "åre"]
    model = by_hand(GBDTRegressor(), None, towns=towns)
    model = attrs.evolve(model, schema=attrs.evolve(model.schema, features=(*model.schema.features[:2], Column("n"))))
    with pytest.warns(HedgerowWarning, match="'town' are not all ASCII.*polars"):
        booster = exported(model, tmp_path)
    towns += ["zug", "zugÁ", "łódz", "ärm", "北京"]
    frame = pl.DataFrame({"size": 0.0, "town": pl.Series(towns, dtype=pl.Enum(sorted(towns))), "n": 1.0})
    np.testing.assert_allclose(booster.inplace_predict(frame), model.predict(frame), atol=1e-5)
    assert hedgerow.from_xgboost(booster).schema.features[1].categories == tuple(towns[:4])


def test_shap_values_sum_to_the_margin(tmp_path):
    booster = exported(by_hand(GBDTRegressor(2.0), None), tmp_path)
    matrix = xgboost.DMatrix(table(50)[0], enable_categorical=True)
    np.testing.assert_allclose(booster.predict(matrix, pred_contribs=True).sum(1), booster.predict(matrix), atol=1e-4)


def test_xgboosts_estimator_loads_an_export(tmp_path):
    model, frame = by_hand(GBDTClassifier([0, 0, 1]), (0, 1, 2)), table()[0]
    model.to_xgboost(tmp_path / "model.json")
    estimator = xgboost.XGBClassifier(n_jobs=1)
    estimator.load_model(tmp_path / "model.json")
    assert estimator.get_booster().num_boosted_rounds() == 20
    np.testing.assert_allclose(estimator.predict_proba(frame), model.predict_proba(frame), atol=1e-5)


def test_what_xgboost_cannot_hold_is_refused_and_leaves_no_file(tmp_path):
    class Squares:
        link = np.square

    model = by_hand(GBDTRegressor(), None, 1)
    for refused, cause in [
        (attrs.evolve(model, predictor=attrs.evolve(model.predictor, loss=Squares())), "Squares"),
        (attrs.evolve(model, predictor=Squares()), "only boosted trees"),
        (by_hand(GBDTClassifier(), ("a",), 1), "one class"),
    ]:
        with pytest.raises(HedgerowError, match=cause):
            refused.to_xgboost(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_the_command_exports_without_xgboost(tmp_path):
    model = by_hand(GBDTRegressor(), None, 2)
    model.save(tmp_path / "ours.json")
    program = "import sys; sys.modules['xgboost'] = None; from hedgerow.cli import main; main()"
    subprocess.run([sys.executable, "-c", program, "export", "ours.json", "-o", "out.json"], cwd=tmp_path, check=True)
    model.to_xgboost(tmp_path / "model.json")
    assert (tmp_path / "out.json").read_bytes() == (tmp_path / "model.json").read_bytes()


def test_a_strangers_loss_is_exported_if_xgboost_has_its_link(tmp_path):
    def linked(link):
        model = by_hand(GBDTRegressor(3.0), None, 1)
        return attrs.evolve(model, predictor=attrs.evolve(model.predictor, loss=SimpleNamespace(link=link)))

    plain, rows = linked(lambda margins: margins), table()[0]
    np.testing.assert_allclose(exported(plain, tmp_path).inplace_predict(rows), plain.predict(rows), atol=1e-5)
    np.testing.assert_allclose(
        exported(linked(np.exp), tmp_path).inplace_predict(rows), linked(np.exp).predict(rows), 1e-5
    )
    for link in (np.exp2, np.abs, lambda margins: np.minimum(margins, 1e6)):
        with pytest.raises(HedgerowError, match="no objective"):
            linked(link).to_xgboost(tmp_path / "other.json")


def test_names_that_xgboost_refuses_are_left_out_and_restored(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).random((200, 2)), columns=["dose [mg]", "age<40"])
    data = {"target": "y", "target_type": "number", "features": dict.fromkeys(frame, "number")}
    spec = {"data": data, "privacy": {"epsilon": math.inf}, "model": {"trees": 3}}
    model = hedgerow.build(spec).fit(frame.assign(y=frame.sum(axis=1)))
    booster, expected = exported(model, tmp_path), pytest.approx(model.predict(frame), rel=1e-5)
    assert booster.predict(xgboost.DMatrix(frame.to_numpy(), feature_names=booster.feature_names)) == expected
    assert booster.inplace_predict(frame) == expected
    assert hedgerow.from_xgboost(booster).predict(frame[frame.columns[::-1]]) == expected
