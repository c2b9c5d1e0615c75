"""Exposure and sample weights."""

import math

import attrs
import numpy as np
import pytest

import claims
import hedgerow
from hedgerow import HedgerowError, HedgerowWarning
from hedgerow.cli import main

POLICIES = {"target_range": [0, 9], "exposure": "years"}
MODELS = [{"grower": "smooth"}, {"grower": "greedy"}, {"grower": "random"}, {"use": "hybrid"}]


def policies(rows=20_000, seed=0):
    """Risky policies run for less time, so a model that ignores exposure finds no risk."""
    table, rng = claims.table("counts", rows, seed, rate=0.5), np.random.default_rng(seed + 1)
    years = np.exp(-2 * table["x"]) * rng.uniform(0.5, 1.5, rows)
    return table | {"years": years, "y": rng.poisson(table["mean"] * years)}


def disagreeing(unit):
    """Two groups whose outcomes are opposite. One weighs nine times the other."""
    table = claims.table("rare")
    heavy = np.arange(20_000) % 2 == 0
    return table | {"y": 1 * (heavy == (table["x"] > 0.5)), "w": unit * np.where(heavy, 9, 1)}


@pytest.mark.parametrize(("model", "epsilon"), [*((each, 3) for each in MODELS), ({}, math.inf)], ids=str)
def test_the_rate_is_learnt_and_exposure_multiplies_it(model, epsilon):
    rows = policies()
    fitted = claims.fit(rows, POLICIES, epsilon, **model)
    rate = fitted.predict(rows | {"years": np.ones(20_000)})
    assert np.mean(np.abs(rate / rows["mean"] - 1)) < 0.2
    np.testing.assert_allclose(fitted.predict(rows), np.minimum(rate * rows["years"], 9))


@pytest.mark.parametrize("unit", [1e-6, 365])
def test_the_unit_of_exposure_does_not_matter(unit):
    rows = policies()
    rows["years"] *= unit
    predictions = claims.fit(rows, POLICIES).predict(rows)
    assert np.mean(np.abs(predictions / (rows["mean"] * rows["years"] / unit) - 1)) < 0.12


def test_a_saved_model_reads_exposure_from_a_file_and_needs_no_weights(tmp_path):
    model = claims.fit(policies() | {"w": np.ones(20_000)}, POLICIES | {"sample_weight": "w"})
    model.save(tmp_path / "model.json")
    (tmp_path / "new.csv").write_text("x,noise,years\n0.5,0.5,1\n0.5,0.5,2\n0.5,0.5,0\n")
    assert (
        main(["predict", *(str(tmp_path / name) for name in ("model.json", "new.csv")), "-o", f"{tmp_path}/out.csv"])
        == 0
    )
    one, two, none = np.loadtxt(tmp_path / "out.csv", skiprows=1)
    assert two == pytest.approx(2 * one) and one > 0 == none
    with pytest.raises(HedgerowError, match="years"):
        model.predict({"x": [0.5], "noise": [0.5]})


@pytest.mark.parametrize(
    ("model", "epsilon", "unit"),
    [*((each, 3, 1e-4) for each in MODELS), ({}, 3, 1e6), *(({"trees": 20}, math.inf, unit) for unit in (1e-4, 1e6))],
    ids=str,
)
def test_rows_count_in_proportion_to_their_weights(model, epsilon, unit):
    rows = disagreeing(unit)
    fits = [claims.fit(rows, {"classes": [0, 1], "sample_weight": "w"}, epsilon, seed, **model) for seed in range(3)]
    chances = np.median([claims.means(each, rows) for each in fits], axis=0)
    assert [chances[rows["x"] < 0.4].mean(), chances[rows["x"] > 0.6].mean()] == pytest.approx([0.1, 0.9], abs=0.05)


def test_without_privacy_a_whole_weight_is_that_many_copies():
    rows = claims.table("counts", 2000, rate=1) | {"w": np.arange(2000) % 3 + 1}
    copies = {name: np.repeat(values, rows["w"]) for name, values in rows.items()}
    options = {"trees": 5, "depth": 2, "questions": "uniform"}
    weighted = claims.fit(rows, claims.TARGETS["counts"] | {"sample_weight": "w"}, math.inf, **options)
    repeated = claims.fit(copies, claims.TARGETS["counts"], math.inf, **options)
    np.testing.assert_allclose(weighted.predict(rows), repeated.predict(rows), rtol=1e-3)


@pytest.mark.parametrize("role", ["exposure", "sample_weight"])
def test_one_user_with_a_huge_value_moves_little(role):
    rows = claims.table("counts") | {"huge": np.ones(20_000)}
    changed = rows | {"huge": np.r_[1e12, rows["huge"][1:]], "y": np.r_[9, rows["y"][1:]]}
    data = claims.TARGETS["counts"] | {role: "huge"}
    before, after = (
        np.array([claims.fit(each, data, seed=seed).predict(rows) for seed in range(7)]) for each in (rows, changed)
    )
    by_user, by_noise = np.abs(after / before - 1).mean(axis=1), np.abs(before[1:] / before[:-1] - 1).mean(axis=1)
    # One user can tip a noisy choice, which moves the predictions at most about as far as other noise would.
    assert np.median(by_user) < np.median(by_noise) and by_user.max() < 0.12


def weighted_level(model, rows):
    """The mean prediction over the mean target, both under the weights."""
    return float(claims.means(model, rows) @ rows["w"] / (rows["y"] @ rows["w"]))


def balanced(seed=0):
    rows = claims.table("rare", seed=seed, rate=0.01)
    return rows | {"w": 1 / np.bincount(rows["y"])[rows["y"]]}


@pytest.mark.parametrize("model", [{}, {"grower": "greedy"}, {"use": "hybrid"}], ids=str)
def test_balanced_weights_on_a_rare_class_give_balanced_probabilities(model):
    rows = balanced()
    fits = [claims.fit(rows, {"classes": [0, 1], "sample_weight": "w"}, seed=seed, **model) for seed in range(3)]
    assert [weighted_level(each, rows) for each in fits] == pytest.approx([1] * 3, abs=0.2)
    assert 1 <= fits[0].predictor.heaviest_weight / rows["w"].max() <= 2


def test_a_warm_start_keeps_the_classes_weights():
    spec = claims.spec({"classes": [0, 1], "sample_weight": "w"})
    later = hedgerow.build(spec).fit(balanced(1), warm_start=hedgerow.build(spec).fit(balanced()))
    assert weighted_level(later, balanced(1)) == pytest.approx(1, abs=0.13)


def test_weights_that_follow_a_feature_leave_the_probabilities_as_they_are():
    rows = claims.table("rare", rate=0.3)
    model = claims.fit(rows | {"w": np.exp(4 * rows["x"])}, {"classes": [0, 1], "sample_weight": "w"})
    assert np.abs(claims.means(model, rows) - rows["mean"])[rows["x"] > 0.5].mean() < 0.03


def test_a_few_heavy_weights_count_in_a_mean():
    rows = claims.table("costs", rate=0.006)
    rows |= {"y": 100.0 * (rows["y"] > 0), "w": np.where(rows["y"] > 0, 100.0, 1)}
    fits = [claims.fit(rows, {"target_range": [0, 200], "sample_weight": "w"}, seed=seed) for seed in range(5)]
    assert np.median([weighted_level(each, rows) for each in fits]) == pytest.approx(1, abs=0.15)


def test_a_class_too_rare_to_show_its_weights_is_reported():
    rows = claims.table("rare", 3000, rate=0.002)
    with pytest.warns(HedgerowWarning, match="mostly noise"):
        claims.fit(rows | {"w": 1 + 500.0 * rows["y"]}, {"classes": [0, 1], "sample_weight": "w"})


def test_a_users_rows_of_weight_zero_do_not_dilute_the_others():
    rows = claims.table("rare", 3000, rate=0.3) | {"w": np.ones(3000), "who": np.arange(3000)}
    padded = {name: np.repeat(values, 20) for name, values in rows.items()} | {"w": 1.0 * (np.arange(60_000) % 20 == 0)}
    model = claims.fit(padded, {"classes": [0, 1], "sample_weight": "w", "user": "who"})
    assert np.abs(claims.means(model, rows) - rows["mean"]).mean() < 0.08


@pytest.mark.parametrize("role", ["exposure", "sample_weight"])
@pytest.mark.parametrize(("value", "fault"), [(np.nan, "is missing"), (-1, "not negative"), (np.inf, "must be finite")])
def test_a_value_that_cannot_serve_is_refused(role, value, fault):
    rows = claims.table("counts", 100) | {"v": np.r_[np.ones(99), value]}
    with pytest.raises(HedgerowError, match=f"the {role} .*{fault}"):
        claims.fit(rows, claims.TARGETS["counts"] | {role: "v"})


def test_a_claim_without_exposure_and_weights_that_are_all_zero_are_refused():
    rows = claims.table("counts", 1000) | {"years": np.zeros(1000)}
    with pytest.raises(HedgerowError, match="the exposure is 0, but the target is not"):
        claims.fit(rows, POLICIES)
    with pytest.raises(HedgerowError, match="too few users have 'years' above zero"):
        claims.fit(rows, {"target_range": [0, 9], "sample_weight": "years"})


@attrs.frozen
class Unweighted:
    def fit(self, population, task):
        raise AssertionError


@pytest.mark.parametrize(
    ("data", "model", "fault"),
    [
        (POLICIES, {"loss": "squared"}, "a loss with a log link"),
        ({"classes": [0, 1], "exposure": "years"}, {}, "classes or an exposure"),
        ({"target_range": [-1, 9], "exposure": "years"}, {}, "from 0 up"),
        ({"exposure": "y"}, {}, "other than the target"),
        (POLICIES, Unweighted(), "data.exposure: this learner does not read it"),
    ],
)
def test_a_spec_that_cannot_work_is_refused_when_built(data, model, fault):
    with pytest.raises(HedgerowError, match=fault):
        hedgerow.build(claims.spec(data) | {"model": model})
