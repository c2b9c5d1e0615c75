import json
import math
import sys

import attrs
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
import xgboost
from onnx.reference import ReferenceEvaluator

import hedgerow
from hedgerow import HedgerowError
from hedgerow.cli import main
from hedgerow.discovery.registry import installed
from hedgerow.tree import GBDTRegressor, Node
from hedgerow_core import Column, Schema, hookimpl, onnx_op
from hedgerow_core.privacy.history import NOT_PRIVATE

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")

TOWNS = ["york", "Köln", "leeds", "St Ives"]
FEATURES = {
    "size": {"min": -3, "max": 3},
    "town": {"categories": TOWNS},
    "grade": {"categories": [30, 10, 20]},
    "floor": {"min": 0, "max": 2, "integer": True},
}
TARGETS = {"two": {"classes": ["no", "yes"]}, "three": {"classes": [7, 8, 9]}, "value": {"target_range": [0, 40]}}


def table(rows=2500, seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "size": rng.uniform(-3, 3, rows).astype(np.float32),
            "town": rng.choice(TOWNS, rows),
            "grade": rng.choice(["30", "10", "20"], rows),
            "floor": rng.integers(0, 3, rows).astype(np.float32),
        }
    )
    signal = (frame["size"] > 0) * (1 + frame.town.isin(TOWNS[::3])) + (frame.grade == "10") + rng.integers(0, 2, rows)
    frame = frame.mask(rng.random(frame.shape) < 0.05).assign(ward=rng.choice(["a", "b"], rows))
    frame["years"] = rng.uniform(0.5, 1.5, rows)
    value = np.minimum(rng.gamma(3, 0.2 + signal), 40)
    return frame.assign(two=np.where(signal > 1, "yes", "no"), three=7 + signal.clip(0, 2), value=value)


def new_rows():
    """With unknown categories, other spellings of known ones, and values out of range."""
    frame = table(400, 1)
    frame.loc[:7, "town"] = ["bath", "YORK", "köln", "st ives", "NA", "", "zug", "Leeds"]
    frame.loc[4:9, "grade"] = ["10.0", "11", "ten", "20.0", "", "-1"]
    frame.loc[10:13, "size"] = np.float32([np.inf, -np.inf, 1e30, 0])
    frame.loc[14:15, "ward"], frame.loc[16, "floor"] = ["c", None], 7
    return frame


def fit(target, epsilon=5, registry=None, data=None, **sections):
    data = {"target": target, "features": FEATURES, **TARGETS[target], **(data or {})}
    spec = {"data": data, "privacy": {"epsilon": epsilon, "noise_seed": 0}, "model": {"trees": 4}}
    return hedgerow.build(spec | sections, registry).fit(table())


def run(path, frame):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    feed = {
        each.name: frame[[each.name]].fillna("").to_numpy(object)
        if each.type == "tensor(string)"
        else frame[[each.name]].to_numpy(np.float32)
        for each in session.get_inputs()
    }
    return dict(zip((each.name for each in session.get_outputs()), session.run(None, feed), strict=True))


def assert_same(model, folder, frame=None, tolerance=1e-7):
    frame = new_rows() if frame is None else frame
    model.to_onnx(folder / "model.onnx")
    if model.classes:
        expected = {"probabilities": model.predict_proba(frame)}
        expected |= {"set": model.predict_set(frame)} if model.calibration else {}
        expected |= {"decision": model.decide(frame)} if model.decision else {}
    else:
        expected = {"prediction": model.predict(frame)}
        expected |= zip(("lower", "upper"), model.predict_interval(frame).T, strict=True) if model.calibration else {}
    outputs = run(folder / "model.onnx", frame)
    if model.classes and model.calibration and (unlisted := model.predict_set(frame, unlisted=True)[:, -1]).any():
        expected["unlisted"] = unlisted
    assert outputs.keys() == expected.keys()
    for name, values in outputs.items():
        np.testing.assert_allclose(values, expected[name], rtol=tolerance, atol=tolerance, strict=True, err_msg=name)
    graph = onnx.load(folder / "model.onnx")
    assert len({node.name for node in graph.graph.node}) == len(graph.graph.node)
    for runtime, rows in [(onnxruntime.InferenceSession(folder / "model.onnx"), 1), (ReferenceEvaluator(graph), 18)]:
        with np.errstate(all="ignore"):
            few = runtime.run(list(outputs), model.onnx_inputs(frame[:rows]))
        for name, values in zip(outputs, few, strict=True):
            np.testing.assert_allclose(values, expected[name][:rows], tolerance, tolerance, strict=True, err_msg=name)


@pytest.mark.parametrize(
    "labels",
    [
        ["01234", "02134", "10001"],
        ["None", "Mild", "Severe"],
        ["a ", " b", "c  d"],
        ["true", "1.5", "2024-01-02T03:00:00"],
    ],
)
def test_a_file_gives_the_inputs_that_python_reads_from_it(labels, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "rows.csv"
    code, hours = rng.integers(0, 4, 600), rng.integers(0, 96, 600)
    columns = {"c": np.array([*labels, ""])[code], "when": np.datetime64("2024-01-01T00:00") + 60 * hours}
    pd.DataFrame(columns | {"y": code + hours / 24}).to_csv(path, index=False)
    data = {"target": "y", "target_type": "number", "features": {"c": "category", "when": "date"}}
    model = hedgerow.build({"data": data, "privacy": {"epsilon": math.inf}, "model": {"trees": 8}}).fit(path)
    model.to_onnx(tmp_path / "model.onnx")
    (served,) = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, model.onnx_inputs(path))
    assert len(set(model.predict(path))) > 12
    assert served == pytest.approx(model.predict(path))


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("grower", "epsilon"), [("greedy", math.inf), ("random", 5), ("smooth", 5)])
def test_each_grower_exports_with_the_default_calibration(grower, epsilon, target, tmp_path):
    assert_same(
        fit(
            target,
            epsilon,
            model={"grower": grower, "trees": 4},
            conformal={},
        ),
        tmp_path,
    )


@pytest.mark.parametrize(
    "loss", [name for name in installed().names("loss") if hasattr(installed().find("loss", name), "link")]
)
def test_each_loss_exports(loss, tmp_path):
    target = "two" if loss in ("logistic", "softmax") else "value"
    assert_same(fit(target, math.inf, model={"loss": loss, "trees": 4}), tmp_path)


@pytest.mark.parametrize("score", ["absolute", "cqr"])
def test_exposure_multiplies_and_the_range_clips(score, tmp_path):
    model = fit("value", data={"exposure": "years"}, conformal={"score": score})
    frame = new_rows().assign(years=np.float32(np.geomspace(0.01, 100, 400)))
    assert model.predict(frame).max() == 40
    assert_same(model, tmp_path, frame)
    assert np.isnan(list(run(tmp_path / "model.onnx", frame.assign(years=np.nan)).values())).all()


@pytest.fixture(scope="module")
def classifier():
    return fit("three", math.inf)


@pytest.mark.parametrize(
    "score", ["threshold", "margin", *({"use": name, "randomize": False} for name in ("aps", "raps", "saps", "rank"))]
)
def test_each_score_without_draws_exports_its_sets(classifier, score, tmp_path):
    assert_same(classifier.calibrate(table(900, 2), score=score, calibrator="marginal", alpha=0.3), tmp_path)


@pytest.mark.parametrize(
    "conformal",
    [
        {"calibrator": "marginal", "alpha": 0.6, "non_empty": True},
        {"calibrator": "marginal", "alpha": 0.6, "non_empty": False},
        {"calibrator": "per_class", "alpha": {7: 0.02, 8: 0.3, 9: 0.5}},
        {"calibrator": "online"},
        {"calibrator": "per_class"},
        {"calibrator": "per_group", "group": "ward"},
        {"calibrator": "per_group", "group": "town"},
        {"calibrator": "per_group", "group": "floor"},
        {"calibrator": {"use": "per_group", "groups": ["bath", "YORK", "leeds"]}, "group": "town"},
        {"calibrator": "cluster", "embedding": ["size", "floor"]},
    ],
)
def test_each_kind_of_group_exports(classifier, conformal, tmp_path):
    assert_same(classifier.calibrate(table(900, 2).dropna(), score="threshold", **conformal), tmp_path)


@pytest.mark.parametrize("epsilon", [5, math.inf])
@pytest.mark.parametrize("score", ["absolute", "normalized", "cqr"])
def test_each_interval_exports(score, epsilon, tmp_path):
    conformal = {"score": score, "calibrator": {"use": "per_group", "groups": ["a", "b"]}, "group": "ward"}
    assert_same(fit("value", epsilon, conformal=conformal), tmp_path)


def test_an_imported_model_keeps_the_rows_that_tie_with_its_threshold(tmp_path):
    frame = table().dropna().astype({"town": "category"})
    theirs = xgboost.XGBClassifier(n_estimators=30, n_jobs=1, enable_categorical=True)
    theirs.fit(frame[["town", "floor"]], frame.three - 7)
    model = hedgerow.from_xgboost(theirs, classes=[7, 8, 9], target="three", categories={"town": sorted(TOWNS)})
    model = model.calibrate(frame, score="threshold", alpha=0.3)
    assert_same(model, tmp_path, tolerance=1e-6)


def test_empty_and_large_sets_of_categories_and_lone_leaves_export(tmp_path):
    gbdt, rng, labels = GBDTRegressor(1.0), np.random.default_rng(0), tuple(f"c{code}" for code in range(300))
    for members in ([], [0], [31, 32, 64], range(300), rng.choice(300, 150, replace=False), None):
        root = Node(value=0.5)
        if members is not None:
            root = Node()
            root.feature, root.categories, root.missing_left = 0, list(members), rng.random() < 0.5
            root.left_child, root.right_child = Node(value=rng.normal()), Node(value=rng.normal())
        gbdt.add_tree(root)
    schema = Schema((Column("_code", "category", categories=labels),), Column("y"))
    model = hedgerow.Model(schema, NOT_PRIVATE, {}, gbdt.freeze())
    assert_same(model, tmp_path, pd.DataFrame({"_code": [*labels, "other", None]}))


@pytest.mark.parametrize("goal", [{"recall": 0.9}, {"specificity": 0.9}, {"precision": 0.7, "confidence": 0.8}])
@pytest.mark.parametrize(("target", "positive"), [("two", "no"), ("three", 9)])
def test_decisions_export(target, positive, goal, tmp_path):
    model = fit(target, math.inf, decision={"positive": positive, **goal})
    assert 0 < model.decide(new_rows()).mean() < 1
    assert_same(model, tmp_path)


def test_a_set_says_if_it_holds_the_classes_that_were_not_found(tmp_path):
    frame = table(6000)
    frame["y"] = np.where(
        (frame["size"] > 0) & (frame.index % 8 == 0), frame.index.astype(str), np.where(frame["size"] > 0, "a", "b")
    )
    data = {"target": "y", "target_type": "category", "features": FEATURES}
    spec = {"data": data, "privacy": {"epsilon": 5, "noise_seed": 0}, "conformal": {"calibrator": "per_class"}}
    model = hedgerow.build(spec).fit(frame)
    assert 0 < model.predict_set(new_rows(), unlisted=True)[:, -1].mean() < 1
    assert_same(model, tmp_path)


def test_a_default_set_holds_the_likeliest_class(tmp_path):
    model = fit("three", math.inf, conformal={"calibrator": "per_class", "alpha": 0.6})
    sets, likeliest = model.predict_set(new_rows()), model.predict_proba(new_rows()).argmax(axis=1)
    assert sets[np.arange(len(sets)), likeliest].all()
    assert_same(model, tmp_path)


def test_a_single_class_is_certain(tmp_path):
    spec = {"data": {"target": "y", "classes": ["a"], "features": FEATURES}, "privacy": {"epsilon": math.inf}}
    assert_same(hedgerow.build(spec | {"conformal": {"score": "threshold"}}).fit(table(200).assign(y="a")), tmp_path)


@pytest.mark.parametrize(
    ("conformal", "cause"),
    [
        ({"score": "aps"}, "the score 'aps': it makes a random draw"),
        ({"calibrator": "neighborhood", "embedding": "size", "score": "margin"}, "calibrator 'neighborhood'"),
    ],
)
def test_what_onnx_cannot_hold_is_refused_by_name(classifier, conformal, cause, tmp_path):
    model = classifier.calibrate(table(300, 2).dropna(), **conformal)
    with pytest.raises(HedgerowError, match=f"{cause}.*calibrated=False"):
        model.to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
    model.to_onnx(tmp_path / "model.onnx", calibrated=False)
    assert list(run(tmp_path / "model.onnx", new_rows())) == ["probabilities"]


def test_a_kind_of_target_without_the_method_is_refused_by_name(classifier, tmp_path, monkeypatch):
    monkeypatch.delattr(type(classifier.kind), "to_onnx")
    with pytest.raises(HedgerowError, match="'category': it has no to_onnx"):
        classifier.to_onnx(tmp_path / "model.onnx")


def test_a_column_with_the_name_of_an_output_is_refused(classifier, tmp_path):
    features = (Column("probabilities"), *classifier.schema.features[1:])
    with pytest.raises(HedgerowError, match="column named 'probabilities'"):
        attrs.evolve(classifier, schema=attrs.evolve(classifier.schema, features=features)).to_onnx(tmp_path / "m.onnx")


@attrs.frozen
class Surprise:
    def nonconformity(self, prob, u):
        return -np.log(prob)


@attrs.frozen
class ExportableSurprise(Surprise):
    operator: str = "Log"
    reads_logits: bool = False

    def nonconformity(self, outputs, u):
        return -outputs if self.reads_logits else -np.log(outputs)

    def to_onnx(self, prob):
        return -onnx_op(self.operator, prob)


class Hooks:
    hedgerow_scores = hookimpl(lambda self: {"surprise": Surprise, "exportable": ExportableSurprise})


def test_a_strangers_plugin_exports_once_it_has_the_method(tmp_path):
    model = fit("three", math.inf, hedgerow.Registry({"stranger": Hooks()}), conformal={"score": "exportable"})
    assert_same(model, tmp_path)
    assert_same(
        model.calibrate(table(300, 2), score={"use": "exportable", "operator": "Identity", "reads_logits": True}),
        tmp_path,
    )
    for score, cause in [
        ("surprise", "'surprise': it has no to_onnx"),
        ({"use": "exportable", "operator": "Lg"}, "Lg"),
    ]:
        with pytest.raises(HedgerowError, match=cause):
            model.calibrate(table(300, 2), score=score).to_onnx(tmp_path / "other.onnx")


def test_the_command_writes_the_classes_and_promises_into_the_file(tmp_path, monkeypatch, capsys):
    fit("two", conformal={"score": "aps"}).save(tmp_path / "model.json")
    command = ["export", str(tmp_path / "model.json"), "-o", str(tmp_path / "model.onnx")]
    assert main(command) == 1
    assert main([*command, "--uncalibrated"]) == 0
    facts = onnxruntime.InferenceSession(tmp_path / "model.onnx").get_modelmeta()
    assert json.loads(facts.custom_metadata_map["classes"]) == ["no", "yes"]
    assert "epsilon 5" in facts.description and "90%" not in facts.description

    monkeypatch.setitem(sys.modules, "onnx", None)
    assert main([*command, "--uncalibrated"]) == 1
    assert "hedgerow[onnx]" in capsys.readouterr().err
