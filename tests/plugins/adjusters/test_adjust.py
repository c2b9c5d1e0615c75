"""Recalibration that moves a model's predictions."""

import functools
import json
import math
import warnings

import numpy as np
import onnxruntime
import polars as pl
import pytest
import xgboost
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression

import hedgerow
from hedgerow import HedgerowError, HedgerowWarning
from hedgerow.calibration.adjust import with_adjustment
from hedgerow.runner import Runner
from hedgerow.site import Site
from hedgerow_core.privacy.split import held_stages, split_users
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.losses.values import Quantile

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")

EXACT = {"epsilon": math.inf}
TARGETS = {
    "two": {"classes": [0, 1]},
    "three": {"classes": [0, 1, 2]},
    "level": {"target_range": [0, 200]},
    "cost": {"target_range": [0, 3000]},
    "count": {"target_range": [0, 40], "exposure": "years"},
}


def table(kind, rows, seed, moved=1.0, per_user=1):
    """The mean of the target, or the rate of class 1, is about `moved` times that of training."""
    rng = np.random.default_rng(seed)
    a, b, years = rng.uniform(-2, 2, rows), rng.uniform(-2, 2, rows), rng.uniform(0.5, 2, rows)
    z = 0.7 * a + 0.4 * b
    prob = softmax(np.column_stack([0 * z, z - 1.5 + 1.6 * math.log(moved), -z - 1]), axis=1)
    y = {
        "two": 1 * (rng.random(rows) < moved * expit(z - 1.8)),
        "three": (rng.random((rows, 1)) > prob.cumsum(axis=1)).sum(axis=1),
        "level": moved * (50 + 8 * z) + rng.normal(0, 8, rows),
        "cost": moved * np.exp(3 + z) * rng.gamma(2, 0.5, rows),
        "count": rng.poisson(moved * years * np.exp(z / 2 - 0.5)),
    }[kind]
    return {"a": a, "b": b, "years": years, "id": np.arange(rows) // per_user, "y": y}


@functools.cache
def trained(kind, score=None, **model):
    data = {"target": "y", "features": {name: {"min": -2, "max": 2} for name in "ab"}, **TARGETS[kind]}
    spec = {"data": data, "privacy": {"epsilon": 5, "noise_seed": 0}, "model": model, "conformal": {"score": score}}
    return hedgerow.build(spec).fit(table(kind, 10_000, 0))


def ratio(model, rows):
    if model.classes:
        return model.predict_proba(rows)[:, 1].mean() / (rows["y"] == 1).mean()
    return model.predict(rows).mean() / rows["y"].mean()


CASES = [*((kind, "platt") for kind in TARGETS), ("two", "venn_abers"), ("three", "venn_abers")]


@pytest.mark.parametrize(("kind", "adjust"), CASES)
def test_two_thousand_users_at_epsilon_one_close_the_gap_and_keep_the_coverage(kind, adjust):
    model, test = trained(kind), table(kind, 10_000, 1, 1 / 0.7)
    adjusted = [
        model.calibrate(table(kind, 2000, seed, 1 / 0.7), adjust=adjust, privacy={"epsilon": 1, "noise_seed": seed})
        for seed in range(2, 8)
    ]
    assert ratio(model, test) < 0.75 and np.mean([abs(ratio(each, test) - 1) for each in adjusted]) < 0.08
    assert 0.89 < np.mean([each.evaluate(test)["coverage"] for each in adjusted]) < 0.97
    assert adjusted[0].privacy.jobs[-1].epsilon == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("adjust", ["platt", "venn_abers"])
@pytest.mark.parametrize("epsilon", [2, math.inf])
def test_each_user_weighs_the_same(adjust, epsilon):
    """A few users have most of the rows, and all of theirs are positive."""
    rows, heavy = table("two", 9000, 2, 1.4, per_user=3), table("two", 9000, 3)
    heavy |= {"id": -1 - heavy["id"] % 10, "y": np.ones(9000, int)}
    rows = {name: np.r_[rows[name], heavy[name]] for name in rows}
    model = trained("two").calibrate(rows, user="id", adjust=adjust, privacy={"epsilon": epsilon, "noise_seed": 0})
    assert ratio(model, table("two", 10_000, 1, 1.4)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("adjust", ["platt", "venn_abers"])
@pytest.mark.parametrize("epsilon", [4, math.inf])
def test_sample_weights_count_where_the_table_has_them(adjust, epsilon, tmp_path):
    def weighted(seed):
        return (rows := table("two", 10_000, seed)) | {"w": 1 + 2.0 * rows["y"]}

    data = {"target": "y", "features": {name: {"min": -2, "max": 2} for name in "ab"}, "classes": [0, 1]}
    privacy = {"epsilon": epsilon, "noise_seed": 0}
    model = hedgerow.build({"data": data | {"sample_weight": "w"}, "privacy": privacy}).fit(weighted(0))
    plain, test = table("two", 10_000, 1), table("two", 10_000, 2)
    pl.DataFrame(weighted(1)).write_csv(tmp_path / "later.csv")
    assert ratio(model, test) > 1.8
    assert ratio(model.calibrate(tmp_path / "later.csv", adjust=adjust), test) == pytest.approx(ratio(model, test), 0.1)
    assert ratio(model.calibrate(plain, adjust=adjust), test) == pytest.approx(1, abs=0.1)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "on this table")
        model.calibrate(plain), model.calibrate(weighted(1))
        with pytest.raises(HedgerowWarning, match="the model predicts"):
            model.calibrate(plain | {"w": np.ones(10_000)})


def test_platt_is_logistic_regression_on_users_who_set_no_threshold():
    model, rows = trained("two"), table("two", 3000, 2, 1.4)
    adjusted = model.calibrate(rows, adjust="platt", privacy=EXACT, calibrator="marginal")
    stages = held_stages({"calibrate": 0.4, "adjust": 0.6})
    fits = split_users(np.arange(3000, dtype=np.uint64), [0.6, 0.4], Secret.from_seed(0)) == stages.index("adjust")
    margins = logit(model.predict_proba(rows)[:, 1:])
    peer = LogisticRegression(C=1e9, tol=1e-10).fit(margins[fits], rows["y"][fits])
    prob = adjusted.predict_proba(rows)
    assert prob == pytest.approx(peer.predict_proba(margins), abs=1e-4)
    scores = 1 - prob[np.arange(3000), rows["y"]]
    assert np.sort(adjusted.calibration.thresholds.parts[0].scores) == pytest.approx(np.sort(scores[~fits]))


def test_a_quantile_stays_a_quantile():
    model = trained("level", loss=Quantile(0.8))
    test = table("level", 10_000, 1, 1.3)
    for privacy in EXACT, {"epsilon": 2, "noise_seed": 0}:
        adjusted = model.calibrate(table("level", 6000, 2, 1.3), adjust="platt", privacy=privacy)
        assert (test["y"] <= adjusted.predict(test)).mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize(("kind", "adjust", "score"), [*((*each, None) for each in CASES), ("level", "platt", "cqr")])
def test_an_adjusted_model_saves_explains_and_exports(kind, adjust, score, tmp_path):
    rows, test = table(kind, 3000, 2, 1.4), table(kind, 200, 1)
    model = trained(kind, score).calibrate(rows, adjust=adjust, privacy=EXACT)
    values, regions = model.predict_all(test)
    model.save(tmp_path / "model.json")
    assert all(map(np.array_equal, hedgerow.load(tmp_path / "model.json").predict_all(test), (values, regions)))

    margins = model.explain(test).sum(axis=1)
    link = {"two": expit, "three": functools.partial(softmax, axis=1), "level": np.asarray}.get(kind, np.exp)
    assert link(margins) == pytest.approx(values if kind == "three" else values[:, 1 * (kind == "two")], rel=1e-5)

    model.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    names = ["probabilities", "set"] if model.classes else ["prediction", "upper"]
    first, second = session.run(names, model.onnx_inputs(test))
    assert first == pytest.approx(values if model.classes else values[:, 0], rel=1e-6)
    assert second == pytest.approx(regions if model.classes else regions[:, 1], rel=1e-6)


def test_xgboost_holds_platt_and_refuses_venn_abers(tmp_path):
    rows = table("two", 2000, 2, 1.4)
    model = trained("two").calibrate(rows, adjust="platt", privacy=EXACT).calibrate(rows, adjust="platt", privacy=EXACT)
    model.to_xgboost(path := tmp_path / "trees.json")
    predicted = xgboost.Booster(model_file=path).inplace_predict(np.column_stack([rows["a"], rows["b"]]))
    assert predicted == pytest.approx(model.predict_proba(rows)[:, 1], abs=1e-5)
    with pytest.raises(HedgerowError, match="venn_abers"):
        trained("two").calibrate(rows, adjust="venn_abers").to_xgboost(path)


def test_coefficients_follow_the_adjustment():
    model = trained("two", use="linear").calibrate(table("two", 3000, 2, 1.4), adjust="platt", privacy=EXACT)
    value = {name: each["value"] for name, each in model.coefficients.items()}
    margin = value["intercept"] + value["a"] - value["b"]
    assert model.predict_proba({"a": [1.0], "b": [-1.0]})[0, 1] == pytest.approx(expit(margin), abs=0.005)


@pytest.mark.parametrize("kind", TARGETS)
@pytest.mark.parametrize("privacy", [EXACT, {"epsilon": 1, "noise_seed": 0}])
def test_a_plain_calibration_tells_of_a_gap_and_of_nothing_else(kind, privacy):
    model = trained(kind)
    with pytest.warns(HedgerowWarning, match=r"(about 0\.[678]\d? times|less than|too low).*adjust"):
        plain = model.calibrate(table(kind, 5000, 2, 1 / 0.7), privacy=privacy)
    assert plain.predictor is model.predictor
    with warnings.catch_warnings(action="error"):
        model.calibrate(table(kind, 5000, 2), privacy=privacy)


@pytest.mark.parametrize("kind", TARGETS)
def test_noise_alone_hardly_moves_a_model(kind):
    test = table(kind, 2000, 1)
    for seed in range(4):
        model = trained(kind).calibrate(
            table(kind, 30, 2), adjust="platt", privacy={"epsilon": 0.1, "noise_seed": seed}
        )
        assert 0.5 < ratio(model, test) < 2


@pytest.mark.parametrize(
    ("kind", "adjust", "message"), [("two", "plat", "expected"), ("cost", "venn_abers", "classes")]
)
def test_what_cannot_work_is_refused(kind, adjust, message):
    with pytest.raises(HedgerowError, match=f"adjust: .*{message}"):
        trained(kind).calibrate(table(kind, 100, 2), adjust=adjust)


@pytest.mark.parametrize("privacy", [EXACT, {"epsilon": 1, "noise_seed": 0}])
def test_a_time_to_event_is_told_of_its_gap_and_adjusted(privacy):
    def cohort(seed, moved):
        rng = np.random.default_rng(seed)
        a, end = rng.uniform(-2, 2, 6000), rng.uniform(0, 10, 6000)
        time = rng.exponential(8 * np.exp(-a / 2) / moved)
        return {"a": a, "time": np.minimum(time, end), "died": 1 * (time < end)}

    data = {"target": "time", "event": "died", "target_range": [0, 10], "features": {"a": {"min": -2, "max": 2}}}
    model, rows = (
        hedgerow.build({"data": data, "privacy": {"epsilon": 5, "noise_seed": 0}}).fit(cohort(0, 1)),
        cohort(1, 1.6),
    )
    with pytest.warns(HedgerowWarning, match=r"(0\.[567]\d? times|less than) the observed number of events"):
        model.calibrate(rows, privacy=privacy)
    with warnings.catch_warnings(action="error"):
        model.calibrate(cohort(2, 1), privacy=privacy)
    figures = model.calibrate(rows, adjust="platt", privacy=privacy).evaluate(cohort(3, 1.6), at=4)
    assert figures["predicted"] == pytest.approx(figures["observed"], rel=0.1)


@pytest.mark.parametrize(("kind", "adjust"), [("cost", "platt"), ("three", "venn_abers")])
def test_sites_adjust_a_model_and_count_its_distribution(kind, adjust, tmp_path):
    model, rows = trained(kind), table(kind, 4000, 2, 1 / 0.7)
    pl.DataFrame(rows).write_csv(tmp_path / "rows.csv")
    terms = {"name": "north", "table": "rows.csv", "ledger": "north.ledger", "privacy": {"epsilon": 20.0}}
    (tmp_path / "site.json").write_text(json.dumps(terms | {"data": model.spec["data"]}))
    with Site.open(tmp_path / "site.json") as site:
        backend = {"use": "flower", "sites": ["north"]}
        adjusted = model.calibrate([site], adjust=adjust, backend=backend, new_users=True)
    assert ratio(adjusted, rows) == pytest.approx(1, abs=0.15)
    assert ("quantiles" in adjusted.outputs) == (kind == "cost")


def test_dask_gives_the_same_distribution_and_adjustment():
    options = {"n_workers": 1, "processes": False, "dashboard_address": None, "host": "127.0.0.1", "protocol": "tcp://"}
    rows, spec, answers = (
        table("cost", 3000, 2),
        trained("cost").spec | {"privacy": {"epsilon": 2, "noise_seed": 0}},
        [],
    )
    with pytest.importorskip("distributed").LocalCluster(**options) as cluster:
        for backend in "local", {"use": "dask", "address": cluster.scheduler_address, "partitions": 2}:
            model = (pipeline := hedgerow.build(spec | {"backend": backend})).fit(rows)
            holdouts, steps = with_adjustment("platt", model.schema, {"calibrate": 1.0}, [], model.kind)
            job = "calibration", rows, model.schema, pipeline.spec.privacy, pipeline.registry
            with Runner(*job, backend=pipeline.spec.backend, spec=model.spec) as runner:
                adjusted = runner.run(model.schema, holdouts, steps, predictor=model.predictor)["predictor"]
            answers.append(np.r_[model.predict_quantile(rows, 0.9), adjusted.shift, adjusted.stretch])
    assert np.array_equal(*answers)


@pytest.mark.parametrize("kind", ["two", "count"])
def test_a_few_rows_without_an_event_do_not_rule_events_out(kind):
    rows = table(kind, 60, 2) | {"y": np.zeros(60, int)}
    assert 0.001 < ratio(trained(kind).calibrate(rows, adjust="platt", privacy=EXACT), table(kind, 2000, 1)) < 0.5
