"""Without privacy, `linear` is maximum likelihood with robust errors."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import hedgerow
from samples import OFF

FEATURES = {"a": {"min": -9, "max": 9}, "b": {"min": 0, "max": 5000}, "c": {"categories": ["x", "y", "z"]}}
NAMES = ["intercept", "a", "b", "c=y", "c=z"]
LOG = sm.families.links.Log()


def table(rows=1500, seed=0):
    rng = np.random.default_rng(seed)
    a, c = rng.normal(size=rows).astype(np.float32), rng.choice(["x", "y", "z"], rows, p=[0.2, 0.5, 0.3])
    b = (2000 + 10 * (a + rng.normal(size=rows))).astype(np.float32)
    margin, chance = 0.5 * a - 0.02 * (b - 2000) + 0.4 * (c == "y"), rng.exponential(size=rows)
    columns = {
        "logistic": (margin + rng.logistic(size=rows) > 0).astype(int),
        "softmax": np.digitize(margin + rng.logistic(size=rows), [-0.5, 1]),
        "squared": margin + chance * (1 + np.abs(a)),
        "poisson": rng.poisson(np.exp(margin) * chance),
        "tweedie": rng.poisson(np.exp(margin)) * chance,
        "gamma": np.exp(margin) * chance,
        "days": np.ceil(50 * chance / np.exp(margin)),
        "died": (rng.random(rows) < 0.7).astype(int),
    }
    others = {"user": rng.integers(0, rows // 3, rows), "size": rng.uniform(0.5, 3, rows)}
    return pd.DataFrame({"a": a.astype(float), "b": b.astype(float), "c": c} | columns | others)


TABLE = table()


def design(rows):
    return np.column_stack([np.ones(len(rows)), rows["a"], rows["b"], rows["c"] == "y", rows["c"] == "z"])


def fit(loss, rows=TABLE, **data):
    kinds = {"logistic": {"classes": [0, 1]}, "softmax": {"classes": [0, 1, 2]}, "squared": {"target_range": [-99, 99]}}
    data = {"target": loss, "features": FEATURES, **kinds.get(loss, {"target_range": [0, 9999]})} | data
    model = {"use": "linear"} | ({} if "event" in data else {"loss": loss})
    return hedgerow.build({"data": data, "privacy": OFF, "model": model}).fit(rows)


def assert_equal(model, theirs, names=NAMES):
    found = model.coefficients
    assert sorted(found) == sorted(names)
    values, errors = (np.ravel(each, "F") for each in (theirs.params, theirs.bse))
    np.testing.assert_allclose([found[name]["value"] for name in names], values, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose([np.ptp(found[name]["interval"]) / 3.919928 for name in names], errors, rtol=2e-4)


FAMILIES = {
    "logistic": sm.families.Binomial(),
    "squared": sm.families.Gaussian(),
    "poisson": sm.families.Poisson(),
    "tweedie": sm.families.Tweedie(LOG, 1.5),
    "gamma": sm.families.Gamma(LOG),
}


@pytest.mark.parametrize("loss", FAMILIES)
def test_coefficients_errors_and_predictions_equal_statsmodels(loss):
    theirs, model = sm.GLM(TABLE[loss], design(TABLE), FAMILIES[loss]).fit(cov_type="HC0", tol=1e-12), fit(loss)
    assert_equal(model, theirs)
    ours = model.predict_proba(TABLE)[:, 1] if loss == "logistic" else model.predict(TABLE)
    np.testing.assert_allclose(ours, theirs.fittedvalues, rtol=1e-5, atol=1e-6)


def test_a_large_table_starts_from_a_sample_and_ends_at_the_same_answer():
    rows = table(30_000)
    assert_equal(fit("logistic", rows), sm.Logit(rows["logistic"], design(rows)).fit(disp=0, cov_type="HC0"))


def test_each_further_class_is_compared_with_the_first():
    theirs = sm.MNLogit(TABLE["softmax"].to_numpy(), design(TABLE)).fit(disp=0, cov_type="HC0")
    assert_equal(fit("softmax"), theirs, [f"{label}: {name}" for label in (1, 2) for name in NAMES])


def test_errors_are_clustered_by_user():
    theirs = sm.GLM(TABLE["poisson"], design(TABLE), FAMILIES["poisson"])
    assert_equal(fit("poisson", user="user"), theirs.fit(cov_type="cluster", cov_kwds={"groups": TABLE["user"]}))


def test_exposure_is_an_offset():
    theirs = sm.GLM(TABLE["poisson"], design(TABLE), FAMILIES["poisson"], exposure=TABLE["size"])
    assert_equal(fit("poisson", exposure="size"), theirs.fit(cov_type="HC0"))


@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
def test_the_unit_of_sample_weights_changes_no_interval(unit):
    theirs = sm.WLS(TABLE["squared"], design(TABLE), TABLE["size"]).fit(cov_type="HC0")
    assert_equal(fit("squared", TABLE.assign(size=TABLE["size"] * unit), sample_weight="size"), theirs)


def test_one_missing_value_is_seen_among_heavy_weights():
    rows = TABLE.assign(size=TABLE["size"] * 300, a=TABLE["a"].mask(TABLE.index == 0))
    assert "a is missing" in fit("squared", rows, sample_weight="size").coefficients


def test_a_constant_count_still_has_errors_where_exposure_varies():
    theirs = sm.GLM(np.full(len(TABLE), 3), design(TABLE), FAMILIES["poisson"], exposure=TABLE["size"])
    assert_equal(fit("poisson", TABLE.assign(poisson=3), exposure="size"), theirs.fit(cov_type="HC0"))


def test_hazards_equal_cox_with_tied_times():
    theirs = sm.PHReg(TABLE["days"], design(TABLE)[:, 1:], TABLE["died"]).fit()
    found = fit("days", event="died").coefficients
    assert list(found) == NAMES[1:]
    np.testing.assert_allclose([each["value"] for each in found.values()], theirs.params, rtol=1e-5)


@pytest.mark.parametrize("user", [{}, {"user": "user"}])
def test_the_errors_of_hazards_are_robust(user):
    rows = TABLE.assign(days=TABLE["days"] - np.random.default_rng(0).random(len(TABLE)))
    groups = rows["user"].to_numpy() if user else np.arange(len(rows))
    theirs = sm.PHReg(rows["days"], design(rows)[:, 1:], rows["died"]).fit(groups=groups)
    assert_equal(fit("days", rows, event="died", **user), theirs, NAMES[1:])


def test_missing_values_get_a_term():
    rows = TABLE.assign(a=TABLE["a"].mask(TABLE.index % 7 == 0), c=TABLE["c"].mask(TABLE.index % 11 == 0))
    model = fit("squared", rows)
    centre = model.predictor.terms.centres[0]
    x = np.column_stack([design(rows.fillna({"a": centre})), rows["a"].isna(), rows["c"].isna()])
    assert_equal(model, sm.OLS(rows["squared"], x).fit(cov_type="HC0"), [*NAMES, "a is missing", "c is missing"])


def test_an_empty_first_category_is_no_reference():
    model = fit("squared", features=FEATURES | {"c": {"categories": ["unused", "x", "y", "z"]}})
    assert_equal(model, sm.OLS(TABLE["squared"], design(TABLE)).fit(cov_type="HC0"))


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_an_aliased_feature_has_no_bounded_interval_and_changes_nothing_else(loss):
    rows = TABLE.assign(twice=2 * TABLE["a"], flat=3.0)
    found = fit(loss, rows, features=FEATURES | {"twice": {"min": -18, "max": 18}, "flat": {"min": 0, "max": 5}})
    found, plain = found.coefficients, fit(loss).coefficients
    assert found["twice"]["interval"] == found["flat"]["interval"] == [-np.inf, np.inf]
    for name in NAMES[1:]:
        np.testing.assert_allclose(found[name]["interval"], plain[name]["interval"], rtol=1e-4)


def test_a_separated_category_has_no_bounded_interval_and_predictions_stay_uncertain():
    rows = TABLE.assign(logistic=TABLE["logistic"] * (TABLE["c"] != "z"))
    model = fit("logistic", rows)
    assert model.coefficients["c=z"]["interval"] == [-np.inf, np.inf]
    rest = rows[rows["c"] != "z"]
    theirs = sm.Logit(rest["logistic"], design(rest)[:, :4]).fit(disp=0)
    assert model.coefficients["a"]["value"] == pytest.approx(theirs.params.iloc[1], rel=1e-3)
    assert np.isfinite(model.coefficients["c=y"]["interval"]).all()
    assert 1e-5 < model.predict_proba(rows[rows["c"] == "z"])[:, 1].mean() < 0.01


def test_complete_separation_still_classifies():
    rows = TABLE.assign(logistic=(TABLE["a"] > 0).astype(int))
    model = fit("logistic", rows)
    assert model.coefficients["a"]["interval"] == [-np.inf, np.inf]
    assert (model.predict(rows) == rows["logistic"]).mean() > 0.98


@pytest.mark.parametrize("rows", [4, 12, 30])
def test_a_few_rows_predict_about_as_well_as_their_mean(rows):
    ratios = []
    for seed in range(8):
        few = table(rows, seed + 1)
        errors = [fit("squared", few).predict(TABLE) - TABLE["squared"], few["squared"].mean() - TABLE["squared"]]
        ratios.append(np.divide(*np.mean(np.square(errors), axis=1)))
    assert np.mean(ratios) < 1.15


def test_a_monotone_feature_gives_the_best_fit_without_it_and_keeps_its_coefficient():
    model = fit("logistic", features=FEATURES | {"a": FEATURES["a"] | {"monotone": "decreasing"}})
    theirs = sm.Logit(TABLE["logistic"], np.delete(design(TABLE), 1, axis=1)).fit(disp=0)
    np.testing.assert_allclose(model.predict_proba(TABLE)[:, 1], theirs.predict(), atol=1e-5)
    assert model.coefficients["a"]["interval"][0] > 0
