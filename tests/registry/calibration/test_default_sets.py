"""Sets that cover rare classes, classes that were not found, and users of any size."""

import math
import warnings

import attrs
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.linear_model import LogisticRegression

import hedgerow
from hedgerow import HedgerowError, HedgerowWarning, conformal
from hedgerow.predictions import prediction_table
from hedgerow.sklearn import ConformalClassifier
from hedgerow_core import hookimpl
from hedgerow_plugins.mechanisms.gaussian import Gaussian

quiet = pytest.mark.filterwarnings("ignore::hedgerow_core.HedgerowWarning")
OFF, SMALL = {"epsilon": math.inf, "noise_seed": 0}, {"trees": 3, "depth": 2}


def rare(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    prob = 1 / (1 + np.exp(4 - 1.5 * x))
    return x, prob, (rng.random(rows) < prob).astype(int)


def spec(conformal, privacy=OFF, **data):
    data = {"target": "y", "target_type": "category", "features": {"x": {"min": -4, "max": 4}}, **data}
    return {"data": data, "privacy": privacy, "model": SMALL, "conformal": conformal}


def table(rows, seed=0):
    x, _, y = rare(rows, seed)
    return {"x": x, "y": y}


@pytest.mark.parametrize("privacy", [None, {"epsilon": 1, "noise_seed": 0}])
def test_a_rare_class_is_covered_by_default(privacy):
    calibration, test = rare(20_000, 0)[1:], rare(20_000, 1)[1:]
    figures = conformal(privacy=privacy).calibrate(*calibration).evaluate(*test)
    assert min(part["coverage"] for part in figures["by_class"].values()) > 0.87
    assert (
        conformal(calibrator="marginal", privacy=privacy)
        .calibrate(*calibration)
        .evaluate(*test)["by_class"][1]["coverage"]
        < 0.3
    )


def test_cv_plus_covers_a_rare_class_by_default():
    (x, _, y), (test, _, truth) = rare(4000, 0), rare(8000, 1)
    sets = ConformalClassifier(LogisticRegression(), cv=3, random_state=0).fit(x[:, None], y).predict_set(test[:, None])
    assert sets[truth == 1, 1].mean() > 0.85


def test_a_nearly_certain_row_gets_no_empty_set():
    prob, y = np.r_[np.full(100, 1e-4), np.full(100, 1 - 1e-4)], np.arange(200) // 100
    assert conformal().calibrate(prob, y).predict_set([0.006]).tolist() == [[True, False]]
    assert not conformal(non_empty=False).calibrate(prob, y).predict_set([0.006]).any()


def test_a_default_set_holds_the_likeliest_class_and_a_named_score_need_not(tmp_path):
    (_, prob, y), risky = rare(20_000, 0), [0.3]
    conformal().calibrate(prob, y).save(tmp_path / "sets.json")
    assert hedgerow.load(tmp_path / "sets.json").predict_set(risky).tolist() == [[True, True]]
    assert conformal("threshold", non_empty="likeliest").calibrate(prob, y).predict_set(risky).all()
    for other in conformal("threshold"), conformal(non_empty=True):
        assert other.calibrate(prob, y).predict_set(risky).tolist() == [[False, True]]


@quiet
def test_a_class_that_is_never_ruled_out_is_named_beside_the_promise():
    def summary(rows, seed):
        model = hedgerow.build(spec({"holdout": 0.5}, {"epsilon": 1, "noise_seed": seed}, classes=[0, 1]))
        return " ".join(str(model.fit(table(rows, seed))).split())

    assert "every set holds 1, which can never be ruled out" in summary(1000, 0)
    assert "ruled out" not in summary(30_000, 0)


@quiet
@pytest.mark.parametrize(
    ("classes", "options", "calibrator"),
    [(10, {}, "per_class"), (11, {}, "marginal"), (3, {"cover": "user"}, "marginal")],
)
def test_the_default_calibrator_follows_the_classes(classes, options, calibrator):
    assert conformal(**options).calibrate(np.eye(classes), range(classes)).calibration.calibrator == calibrator


def test_a_class_with_too_few_users_is_named_with_a_holdout_that_does():
    with pytest.warns(HedgerowWarning, match=r"1 has \d and needs 9 rows.*holdout = ") as said:
        hedgerow.build(spec({"holdout": 0.1}, classes=[0, 1])).fit(table(1000))
    holdout = float(str(said[0].message).split("holdout = ")[1].split()[0])
    with warnings.catch_warnings(action="error"):
        hedgerow.build(spec({"holdout": holdout + 0.1}, classes=[0, 1])).fit(table(1000))


def test_each_class_can_have_its_own_alpha(tmp_path):
    (_, prob, y), (_, test, truth), names = rare(60_000, 0), rare(60_000, 1), np.array(["alive", "dead"])
    for privacy in None, {"epsilon": 2, "noise_seed": 0}:
        blank = conformal("threshold", alpha={"dead": 0.02, "alive": 0.2}, classes=names.tolist(), privacy=privacy)
        blank.calibrate(prob, names[y]).save(tmp_path / "sets.json")
        loaded = hedgerow.load(tmp_path / "sets.json")
        parts = loaded.evaluate(test, names[truth])["by_class"]
        assert [part["coverage"] for part in parts.values()] == pytest.approx([0.8, 0.98], abs=0.012)
    assert "80% for 'alive', 98% for 'dead'" in loaded.guarantee


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"alpha": {0: 0.1}}, "one for each class"),
        ({"alpha": {0: 0.1, 1: 2}}, "between 0 and 1"),
        ({"alpha": {0: 0.1, 1: 0.2}, "calibrator": "marginal"}, "does not declare"),
        ({"alpha": {0: 0.1}, "score": "absolute"}, "needs classes"),
    ],
)
def test_bad_alphas_are_named(options, message):
    with pytest.raises(HedgerowError, match=message):
        conformal(**options).calibrate([0.2, 0.8], [0, 1])


def with_strays(rows, seed, share):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    y = np.where(rng.random(rows) < share, [f"stray {seed} {k}" for k in range(rows)], np.where(x > 0, "yes", "no"))
    return {"x": x + rng.normal(size=rows), "y": y}


@quiet
@pytest.mark.parametrize("calibrator", ["marginal", "per_class"])
def test_classes_that_were_not_found_count_against_the_promise(calibrator):
    model = hedgerow.build(spec({"calibrator": calibrator}, {"epsilon": 8, "noise_seed": 0})).fit(
        with_strays(20_000, 0, 0.05)
    )
    test = with_strays(10_000, 1, 0.05)
    sets = model.predict_set(test, unlisted=True)
    assert model.classes == ["no", "yes"] and not sets[:, 2].any()
    assert np.mean((sets[:, :2] & (test["y"][:, None] == model.classes)).any(axis=1)) > 0.885


@quiet
def test_a_set_holds_the_classes_that_are_not_listed_when_it_must():
    model = hedgerow.build(spec({}, {"epsilon": 8, "noise_seed": 0})).fit(with_strays(20_000, 0, 0.05))
    with pytest.warns(HedgerowWarning, match="too rare to be found"):
        model = model.calibrate(with_strays(4000, 1, 0.05), alpha=0.03, privacy={"noise_seed": 0})
    test = with_strays(500, 2, 0.05)
    assert model.predict_set(test, unlisted=True).all() and model.evaluate(test)["coverage"] == 1
    assert prediction_table(model, test)["set"][0] == "{no|yes|(not listed)}"
    assert "not listed" in " ".join(str(model).split())


def unequal_users(users, seed):
    """Most users have one hard row. The rest have 20 easy ones, and so reach every group."""
    rng = np.random.default_rng(seed)
    user = np.repeat(np.arange(users), sizes := np.where(rng.random(users) < 0.8, 1, 20))
    errors = rng.normal(size=len(user)) * np.where(sizes[user] > 1, 0.5, 1)
    return 0 * errors, errors, {"user": user, "group": rng.integers(4, size=len(user))}


def by_group(seed, epsilon, users=2500, **options):
    privacy, (outputs, y, context) = {"epsilon": epsilon, "noise_seed": seed}, unequal_users(users, seed)
    fitted = conformal("absolute", "per_group", privacy=privacy, groups=[0, 1, 2, 3], **options)
    fitted.calibrate(outputs, y, **context)
    outputs, y, context = unequal_users(4000, seed + 99)
    return fitted.evaluate(outputs, y, **context)


@pytest.mark.parametrize("epsilon", [math.inf, 4])
@pytest.mark.parametrize("cover", ["row", "user"])
def test_groups_cover_users_of_any_size_overall_too(epsilon, cover):
    figures = [by_group(seed, epsilon, cover=cover) for seed in range(8)]
    assert 0.893 < np.mean([each["coverage"] for each in figures]) < 0.93
    assert np.mean([[part["coverage"] for part in each["by_group"].values()] for each in figures], axis=0).min() > 0.885


@pytest.mark.parametrize("epsilon", [math.inf, 4])
def test_a_confidence_holds_within_groups_of_users_of_any_size(epsilon):
    parts = [part for seed in range(6) for part in by_group(seed, epsilon, confidence=0.9)["by_group"].values()]
    assert 0.9 < min(part["coverage"] for part in parts) < 0.95


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("prefix", ["", "probability_"])
def test_columns_that_are_named_for_the_classes_are_read_by_name(frame, prefix):
    (_, prob, y), classes = rare(2000, 0), ["alive", "dead"]
    fitted = conformal(classes=classes).calibrate(prob, np.array(classes)[y])
    for columns in {"dead": prob, "alive": 1 - prob}, {"alive": 1 - prob}, {"dead": prob}:
        named = frame({prefix + label: values for label, values in columns.items()})
        assert np.mean(fitted.predict_set(named) == fitted.predict_set(prob)) > 0.999


@pytest.mark.parametrize(("columns", "classes"), [(["b", "other"], ["a", "b"]), ([0, 1], [1, 0])])
def test_columns_that_could_be_read_two_ways_are_refused(columns, classes):
    with pytest.raises(HedgerowError, match="name each column"):
        conformal(classes=classes).calibrate(pd.DataFrame([[0.2, 0.8]], columns=columns), classes[:1])


@pytest.mark.parametrize("name", ["column_0", "output_0", 0])
def test_a_lone_numbered_column_is_the_second_class(name):
    _, prob, y = rare(2000, 0)
    fitted = conformal().calibrate(prob, y)
    assert (fitted.predict_set(pd.DataFrame({name: prob})) == fitted.predict_set(prob)).all()


def test_a_recalibration_keeps_what_it_does_not_change():
    rows = table(3000) | {"w": np.ones(3000)}
    model = hedgerow.build(spec({"alpha": 0.3, "score": "rank", "calibrator": "weighted", "weight": "w"})).fit(rows)
    same, other = model.calibrate(rows).calibration, model.calibrate(table(3000), calibrator="marginal").calibration
    assert (same.promise.alpha, same.score, same.calibrator) == (0.3, "rank", "weighted")
    assert (other.promise.alpha, other.score, other.calibrator) == (0.3, "rank", "marginal")
    assert hedgerow.build(spec({})).fit(rows).calibrate(rows, alpha=0.2).calibration.non_empty == "likeliest"


@attrs.frozen
class Plain:
    """A calibrator, and its thresholds, that declare nothing."""

    def calibrate(self, sample):
        return self

    def thresholds(self, cases, promise):
        return np.full((1, 1), 0.5)


@attrs.frozen
class Heavy(Gaussian):
    def tail(self, delta):
        return -math.log(2 * delta)


class Package:
    hedgerow_calibrators = hookimpl(lambda self: {"plain": Plain})
    hedgerow_fitted = hookimpl(lambda self: {"plain": Plain})
    hedgerow_mechanisms = hookimpl(lambda self: {"heavy": Heavy})


REGISTRY = hedgerow.Registry({"mine": Package()})


@pytest.mark.parametrize("option", [{"cover": "user"}, {"confidence": 0.99}])
def test_what_a_calibrator_does_not_declare_is_refused_at_build(option):
    with pytest.raises(HedgerowError, match=f"conformal.{min(option)}"):
        hedgerow.build(spec({"calibrator": "plain", **option}), REGISTRY)


def test_a_calibrator_that_states_no_guarantee_gets_none_printed():
    model = hedgerow.build(spec({"calibrator": "plain"}), REGISTRY).fit(table(500))
    assert "90%" not in str(model) and "None stated" in str(model)
    assert "No coverage is promised" in hedgerow.report.report(model, table(500))


def test_private_thresholds_refuse_heavier_noise():
    privacy = {"epsilon": 1, "mechanism": "heavy"}
    with pytest.raises(HedgerowError, match="heavier tails"):
        hedgerow.build(spec({}, privacy), REGISTRY)
    with pytest.raises(HedgerowError, match="heavier tails"):
        conformal(privacy=privacy, registry=REGISTRY).calibrate([0.2, 0.8], [0, 1])
