import json
import math

import attrs
import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import hedgerow
import samples
from hedgerow import HedgerowError
from hedgerow.audit import audit
from hedgerow.sklearn import HedgerowClassifier
from hedgerow_core import HedgerowWarning
from hedgerow_plugins.backends import local
from hedgerow_plugins.learners.hybrid import stages, training

NUMBERS = {"target_range": [-30, 30]}


def draw(rows=6000, seed=0, numeric=False, effect=lambda X: X[:, 0] + 2 * (X[:, 1] + X[:, 2]) * X[:, 3]):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 4)).clip(-5, 5)
    y = effect(X) + rng.logistic(size=rows) / 2
    return pl.DataFrame({**{f"x{j}": X[:, j] for j in range(4)}, "y": y.clip(-30, 30) if numeric else (y > 0) * 1})


def spec(epsilon=2.0, data=None, use="hybrid", model=None, **sections):
    data = data or {}
    features = {f"x{j}": {"min": -5, "max": 5} for j in range(4)}
    target = {} if "target_range" in data or "classes" in data else {"classes": [0, 1]}
    privacy = samples.OFF if epsilon == math.inf else samples.private(epsilon)
    data = {"target": "y", "features": features, **target, **data}
    return {"data": data, "privacy": privacy, "model": {"use": use, **(model or {})}, **sections}


def fit(table, *arguments, **options):
    return hedgerow.build(spec(*arguments, **options)).fit(table)


def auc(model, table):
    return roc_auc_score(table["y"], model.predict_proba(table)[:, 1])


def spent(model, *names):
    return sum(release.cost * release.count for release in model.privacy.releases if release.name in names)


@pytest.fixture(scope="module")
def model():
    return fit(draw())


@pytest.fixture(autouse=True)
def few_steps(monkeypatch):
    monkeypatch.setattr(training, "_MOST_STEPS", 70)


def test_the_network_follows_an_oblique_interaction_that_trees_miss(model):
    test = draw(seed=1)
    assert len(model.predictor.networks) == 1
    assert auc(model, test) > max(auc(fit(draw(), use="gbdt"), test) + 0.03, 0.93)
    assert model.privacy.epsilon == pytest.approx(2.0, rel=1e-4)


def test_at_a_weak_signal_it_is_the_default_model():
    hybrid, default = (fit(draw(2000), 0.3, use=use) for use in ("hybrid", "gbdt"))
    assert not hybrid.predictor.networks
    assert np.array_equal(hybrid.predict_proba(draw(50)), default.predict_proba(draw(50)))


def error(model):
    test = draw(4000, 1, numeric=True, effect=lambda X: X[:, 0] / 3)
    return np.mean((model.predict(test) - test["y"].to_numpy()) ** 2) / test["y"].var()


def test_without_privacy_it_does_not_fit_chance_but_keeps_a_true_interaction():
    assert error(fit(draw(500, numeric=True, effect=lambda X: X[:, 0] / 3), math.inf, NUMBERS)) < 0.95
    assert auc(fit(draw(1000), math.inf), draw(seed=1)) > 0.9


def test_on_a_small_table_with_little_noise_it_is_no_worse_than_the_default():
    table = draw(1500, numeric=True, effect=lambda X: X[:, 0] / 3)
    assert error(fit(table, 20.0, NUMBERS)) < error(fit(table, 20.0, NUMBERS, "gbdt")) + 0.005


def test_a_network_that_finds_nothing_fades(monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr(training.NetworkFit, "_moved", lambda _, layer, weights, g: rng.normal(weights, 0.15))
    table, test = (draw(12_000, seed, effect=lambda X: X[:, 0]) for seed in (0, 1))
    faded = fit(table)
    monkeypatch.setattr(training.NetworkFit, "evidence", lambda *_: training.Evidence(1.0, 0.0, 1.0))
    assert spent(faded, "network") > 0
    assert auc(faded, test) > auc(fit(table, use="gbdt"), test) - 0.005 > auc(fit(table), test)


def test_trees_get_the_budget_for_an_interaction_that_the_network_cannot_see():
    def table(seed):
        a, b = np.random.default_rng(seed).integers(12, size=(2, 30_000))
        return pl.DataFrame({"a": a, "b": b, "y": (a + b) % 2})

    data = {"features": {name: {"categories": list(range(12))} for name in "ab"}}
    hybrid, default = (fit(table(0), 3.0, data, use) for use in ("hybrid", "gbdt"))
    assert auc(hybrid, table(1)) > auc(default, table(1)) - 0.002 > 0.9
    assert spent(hybrid, "leaves", "interactions") > spent(hybrid, "network")


def test_the_network_fades_out_for_rows_unlike_any_in_training():
    def collinear(seed):
        table = draw(seed=seed, numeric=True)
        return table.with_columns(x2=table["x1"] + 0.05 * table["x2"])

    (network,) = fit(collinear(0), 8.0, NUMBERS).predictor.networks
    usual = collinear(1).drop("y").to_numpy().astype(np.float32)
    unlike = usual[np.abs(usual[:, 1]) > 2] * np.float32([1, 1, -1, 1])
    assert np.abs(network.margins(unlike)).max() < np.abs(network.margins(usual)).max() / 2


def test_a_saved_model_predicts_the_same_and_a_damaged_network_is_refused(model, tmp_path):
    test = draw(100, 1).with_columns(x1=None)
    model.save(path := tmp_path / "model.json")
    assert np.array_equal(hedgerow.load(path).predict_proba(test), model.predict_proba(test))
    assert "whitening" in json.dumps(json.loads(path.read_text())["predictor"])
    (network,) = model.predictor.networks
    for damage in ({"bias": network.bias[1:]}, {"output": network.output * np.nan}):
        with pytest.raises(HedgerowError, match="network is damaged"):
            attrs.evolve(network, **damage)


def test_the_documented_forward_pass_gives_the_networks_margins(model):
    (network,) = model.predictor.networks
    X = draw(200, 1).drop("y").to_numpy().astype(np.float32) * 2
    w = network.inputs.lanes(X).T @ network.whitening
    out = np.maximum(w @ network.hidden + network.bias, 0) @ network.output + w @ network.skip
    assert network.margins(X) == pytest.approx(out / np.maximum((w * w).sum(axis=1, keepdims=True), 1), abs=1e-4)


def test_the_model_does_not_depend_on_how_the_rows_are_divided(monkeypatch):
    table = draw().with_columns(user=pl.int_range(6000) // 2)
    whole = fit(table, 4.0, {"user": "user"}, backend={"use": "local", "threads": 1})
    monkeypatch.setattr(local, "_ROWS_PER_THREAD", 500)
    monkeypatch.setattr(local, "_CELLS_PER_THREAD", 1)
    parts = fit(table, 4.0, {"user": "user"}, backend={"use": "local", "threads": 7})
    assert whole.predictor.networks and auc(whole, draw(seed=1)) > 0.93
    assert np.array_equal(whole.predict_proba(table), parts.predict_proba(table))


@pytest.mark.parametrize("loss", ["squared", "poisson", "tweedie", "gamma", {"use": "quantile", "level": 0.8}], ids=str)
def test_it_works_with_each_loss_for_numbers(loss):
    def positive(seed):
        table = draw(seed=seed, numeric=True)
        return table.with_columns(y=(table["y"] / 4).exp().clip(0.01, 30))

    data, test = {"target_range": [0.01, 30]}, positive(1)
    model = fit(positive(0), 4.0, data, model={"loss": loss})
    predicted, y = model.predict(test), test["y"].to_numpy()
    assert model.predictor.networks and np.corrcoef(predicted, y)[0, 1] > 0.7
    if isinstance(loss, dict):
        assert np.mean(y <= predicted) == pytest.approx(0.8, abs=0.04)
    else:
        assert predicted.mean() == pytest.approx(y.mean(), rel=0.08)


@pytest.mark.parametrize("score", ["cqr", "normalized"])
def test_heads_are_fitted_to_the_residuals_of_trees_and_network_together(score):
    test, widths = draw(seed=1, numeric=True), []
    for use in ("hybrid", "gbdt"):
        lower, upper = fit(draw(numeric=True), 4.0, NUMBERS, use, conformal={"score": score}).predict_interval(test).T
        assert np.mean((lower <= test["y"].to_numpy()) & (test["y"].to_numpy() <= upper)) > 0.87
        widths.append(np.mean(upper - lower))
    assert widths[0] < 0.85 * widths[1]


def test_sample_weights_count():
    table = draw(12_000).with_columns(w=pl.when(pl.col("y") == 1).then(4.0).otherwise(1.0))
    plain, weighted = (fit(table, 2.0, data).predict_proba(table)[:, 1] for data in ({}, {"sample_weight": "w"}))
    assert weighted.mean() > plain.mean() + 0.06


def test_a_warm_start_keeps_the_earlier_network(model):
    further = hedgerow.build(spec()).fit(draw(seed=2), warm_start=model)
    assert np.array_equal(further.predictor.networks[0].hidden, model.predictor.networks[0].hidden)
    assert auc(further, draw(seed=1)) > auc(model, draw(seed=1)) - 0.002


@pytest.mark.parametrize("classes", [0, 2, 5])
@pytest.mark.parametrize(("rows", "epsilon"), [(1, 1.0), (300, 0.001), (300, 1000.0), (300, math.inf)])
def test_any_size_and_budget_gives_finite_predictions(classes, rows, epsilon):
    X, y = samples.arrays(3000, classes=classes)
    model = hedgerow.build(spec(epsilon, {"classes": list(range(classes))} if classes else NUMBERS)).fit(
        X[:rows], y[:rows]
    )
    assert np.isfinite(model.predictor.margins(X)).all()


@pytest.mark.parametrize("column", [{"min": 0, "max": 0}, {"min": 0, "max": 9}, {"categories": [0]}], ids=str)
def test_a_constant_feature_does_no_harm(column):
    model = fit(pl.DataFrame({"x": [0] * 3000, "y": [3.0] * 3000}), 50.0, {"features": {"x": column}, **NUMBERS})
    assert model.predict(pl.DataFrame({"x": [0]})) == pytest.approx(3, abs=0.1)


@pytest.mark.parametrize("rounds", [30, 70])
def test_it_keeps_within_the_backends_round_trips_and_says_if_they_are_too_few(monkeypatch, recwarn, rounds):
    store = local.LocalStore
    monkeypatch.setattr(local, "LocalStore", lambda *a, **k: attrs.evolve(store(*a, **k), rounds=rounds))
    model = fit(draw(), 8.0)
    warned = any(w.category is HedgerowWarning and "`rounds`" in str(w.message) for w in recwarn)
    assert (warned, bool(model.predictor.networks)) == (rounds == 30, rounds == 70)
    assert model.privacy.epsilon == pytest.approx(8.0, rel=1e-4)


def test_what_it_cannot_do_is_refused_by_name(model, tmp_path):
    with pytest.raises(HedgerowError, match="monotone"):
        hedgerow.build(spec(data={"features": {"x0": {"min": 0, "max": 1, "monotone": "increasing"}}}))
    with pytest.raises(HedgerowError, match="trees"):
        hedgerow.build(spec(model={"trees": 5}))
    with pytest.raises(HedgerowError, match=r"XGBoost can hold only boosted trees"):
        model.to_xgboost(tmp_path / "model.json")


def test_it_is_a_scikit_learn_estimator():
    table, options = draw(), spec()["data"]
    estimator = HedgerowClassifier(epsilon=2.0, features=options["features"], classes=[0, 1], model={"use": "hybrid"})
    assert estimator.fit(table.drop("y").to_pandas(), table["y"]).score(table.drop("y").to_pandas(), table["y"]) > 0.84


def test_the_audit_passes_a_fit_that_trains_a_network(monkeypatch):
    monkeypatch.setattr(stages, "_LEAST_SIGNAL", 0)
    monkeypatch.setattr(stages, "_LEAST_SIGNAL_TO_NOISE", 0)
    steps, descend = [], training.NetworkFit.descend
    monkeypatch.setattr(training.NetworkFit, "descend", lambda *a: steps.append(descend(*a)))
    assert audit(spec(2.0, {"user": "who"}) | {"privacy": {"epsilon": 2.0}}, runs=4, users=200).passed and steps
