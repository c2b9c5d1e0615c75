"""`linear` works with all that the other learners do."""

import ast
import json
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import hedgerow
from hedgerow.report import report
from hedgerow.site import Site
from hedgerow_core import HedgerowError
from hedgerow_plugins.learners import linear
from samples import OFF

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow_core.HedgerowWarning")
FEATURES = {"age": {"min": 18, "max": 90}, "dose": {"min": 0, "max": 1}, "sex": {"categories": ["F", "M", "=1+1"]}}
TARGETS = {
    "ill": {"classes": ["no", "yes"]},
    "grade": {"classes": ["a", "b", "c"]},
    "level": {"target_range": [-20, 20]},
    "claims": {"target_range": [0, 60], "exposure": "years"},
    "days": {"target_range": [0, 400], "event": "died"},
}
PRIVATE = {"epsilon": 2.0, "delta": 1e-5, "noise_seed": 0}


def table(rows=6000, seed=0):
    rng = np.random.default_rng(seed)
    age, dose, sex = rng.uniform(18, 90, rows), rng.random(rows), rng.choice(["F", "M", "=1+1"], rows)
    margin, years = 0.03 * (age - 50) + 0.5 * (sex == "M") - dose, rng.uniform(0.2, 2, rows)
    targets = {
        "ill": np.where(margin + rng.logistic(size=rows) > 0, "yes", "no"),
        "grade": np.array(["a", "b", "c"])[np.digitize(margin + rng.logistic(size=rows), [-1, 1])],
        "level": margin + rng.normal(size=rows) * (0.2 + 2 * dose),
        "claims": rng.poisson(years * np.exp(margin)),
        "days": np.minimum(100 * rng.exponential(size=rows) / np.exp(margin), 365),
    }
    features = {"age": np.where(rng.random(rows) < 0.1, np.nan, age), "dose": dose, "sex": sex, "years": years}
    return pd.DataFrame(features | targets | {"died": (targets["days"] < 365).astype(int)})


TABLE, TEST = table(), table(2000, 1)


def spec(target, privacy=PRIVATE, data=(), **sections):
    data = {"target": target, "features": FEATURES} | TARGETS[target] | dict(data)
    return {"data": data, "privacy": privacy, "model": "linear"} | sections


def fit(*arguments, rows=TABLE, **sections):
    return hedgerow.build(spec(*arguments, **sections)).fit(rows)


@pytest.fixture(scope="module", params=TARGETS)
def model(request):
    return fit(request.param)


def values(model, rows):
    return model.predict_proba(rows) if model.classes else model.predict(rows)


def test_it_imports_only_what_another_package_may():
    allowed = "hedgerow_core", "hedgerow_plugins.parts"
    for path in Path(linear.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            names = [each.name for each in node.names] if isinstance(node, ast.Import) else []
            for name in [node.module] if isinstance(node, ast.ImportFrom) else names:
                assert name in allowed or not name.startswith("hedgerow") or name.startswith(linear.__name__), path


def test_the_file_keeps_predictions_and_coefficients(model, tmp_path):
    model.save(tmp_path / "model.json")
    loaded = hedgerow.load(tmp_path / "model.json")
    np.testing.assert_array_equal(values(loaded, TEST), values(model, TEST))
    assert loaded.coefficients == model.coefficients
    assert model.privacy.epsilon == pytest.approx(2.0, rel=0.01)


def test_a_file_with_too_few_weights_is_refused(tmp_path):
    fit("ill").save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["predictor"]["weights"] |= {"shape": [1, 1], "values": [0.0]}
    path.write_text(json.dumps(document))
    with pytest.raises(HedgerowError, match="damaged"):
        hedgerow.load(path)


def test_onnx_agrees_on_missing_unknown_and_far_values(model, tmp_path):
    rows = TEST[:50].copy()
    rows.loc[0, "sex"], rows.loc[1, "sex"], rows.loc[2, "age"], rows.loc[3, "dose"] = None, "new", 500.0, -np.inf
    model.to_onnx(path := tmp_path / "model.onnx")
    theirs = onnxruntime.InferenceSession(path).run(None, model.onnx_inputs(rows))[0]
    np.testing.assert_allclose(theirs, values(model, rows), rtol=1e-6)


def test_xgboost_refuses_it_by_name(tmp_path):
    with pytest.raises(HedgerowError, match="linear"):
        fit("ill").to_xgboost(tmp_path / "model.json")


def test_explanations_add_up_to_the_margin_and_average_zero():
    model = fit("ill")
    parts, chances = model.explain(TEST), model.predict_proba(TEST)
    np.testing.assert_allclose(parts.sum(axis=1), np.log(chances[:, 1] / chances[:, 0]), atol=1e-9)
    assert np.abs(parts[:, :3].mean(axis=0)).max() < 0.06
    np.testing.assert_allclose(model.explain(TEST, background=TEST)[:, :3].mean(axis=0), 0, atol=1e-5)
    assert next(iter(model.importance)) == "age"


def test_drift_is_found_only_where_there_is_some(model):
    assert not model.drift(TEST)["drifted"]
    assert model.drift(TEST.assign(dose=TEST["dose"] ** 2))["drifted"]


def test_the_tariff_gives_the_predictions_and_keeps_labels_as_text(tmp_path):
    model = fit("claims")
    model.to_tariff(tmp_path / "tariff.csv")
    terms = dict(list(pd.read_csv(tmp_path / "tariff.csv").set_index("feature").groupby("term")))
    assert terms["category"]["category"].tolist() == ["M", "'=1+1"]
    slopes, missing = terms["slope"]["factor"], terms["missing"].loc["age"]
    sex = TEST["sex"].map(dict(zip(["F", "M", "=1+1"], [1, *terms["category"]["factor"]], strict=True)))
    rates = terms["intercept"]["factor"].item() * sex * slopes["dose"] ** TEST["dose"]
    rates *= slopes["age"] ** TEST["age"].fillna(missing["counts_as"]) * missing["factor"] ** TEST["age"].isna()
    np.testing.assert_allclose(rates * TEST["years"], model.predict(TEST), rtol=1e-5)
    ends = terms["slope"].loc["dose", ["ratio_low", "ratio_high"]].to_numpy(float)
    np.testing.assert_allclose(np.log(ends), model.coefficients["dose"]["interval"])


def test_trees_have_no_tariff(tmp_path):
    with pytest.raises(HedgerowError, match="linear"):
        fit("ill", model={"trees": 1, "grower": "greedy"}).to_tariff(tmp_path / "tariff.csv")
    assert not list(tmp_path.iterdir())


def test_the_summary_and_card_name_the_ratio(model):
    name = {"level": "Coefficients", "claims": "Rate ratios", "days": "Hazard ratios"}
    name = name.get(model.schema.target.name, "Odds ratios")
    effect = next(each["value"] for key, each in model.coefficients.items() if key.endswith("sex=M"))
    for text in repr(model), report(model):
        assert name in text
        assert f"{effect if name == 'Coefficients' else np.exp(effect):#.3g}" in text


def test_a_label_is_text_on_the_card():
    features = FEATURES | {"sex": {"categories": ["F", "M", "<b>"]}}
    page = report(fit("ill", OFF, {"features": features}, rows=TABLE.replace("=1+1", "<b>")))
    assert "&lt;b&gt;" in page and "<b>" not in page


@pytest.mark.parametrize("privacy", [PRIVATE, OFF])
@pytest.mark.parametrize("score", ["cqr", "normalized"])
def test_scores_with_heads_give_intervals_that_follow_the_spread(score, privacy):
    low, high = fit("level", privacy, conformal={"score": score}).predict_interval(TEST).T
    assert 0.87 < ((low <= TEST["level"]) & (TEST["level"] <= high)).mean() < 0.95
    assert (high - low)[TEST["dose"] > 0.8].mean() > 1.5 * (high - low)[TEST["dose"] < 0.2].mean()


def test_sets_cover():
    sets = fit("grade", conformal={}).predict_set(TEST)
    assert 0.88 < sets[np.arange(len(TEST)), TEST["grade"].map("abc".index)].mean() < 0.96


def test_a_monotone_feature_is_kept_against_the_data():
    features = FEATURES | {"dose": FEATURES["dose"] | {"monotone": "increasing"}}
    model = fit("level", data={"features": features})
    assert (model.predict(TEST.assign(dose=1.0)) >= model.predict(TEST.assign(dose=0.0))).all()
    assert model.coefficients["dose"]["interval"][1] < 0


def test_class_weights_move_the_odds_and_no_slope():
    rows = TABLE.assign(weight=np.where(TABLE["ill"] == "yes", 8.0, 1.0))
    plain, weighted = fit("ill", OFF).coefficients, fit("ill", data={"sample_weight": "weight"}, rows=rows).coefficients
    for name, moved in ("intercept", np.log(8)), ("age", 0), ("dose", 0):
        assert weighted[name]["interval"][0] < plain[name]["value"] + moved < weighted[name]["interval"][1]


def test_a_warm_start_keeps_what_a_few_new_users_cannot_show():
    earlier, few = fit("ill"), table(150, 2)
    warm, cold = (
        hedgerow.build(spec("ill")).fit(few, **start).predict_proba(TEST) - earlier.predict_proba(TEST)
        for start in ({"warm_start": earlier, "new_users": True}, {})
    )
    assert np.abs(warm).mean() < np.abs(cold).mean() / 2
    with pytest.raises(HedgerowError, match="needs a linear model"):
        hedgerow.build(spec("ill")).fit(few, warm_start=fit("ill", model={"trees": 1, "grower": "greedy"}))


@pytest.mark.parametrize("target", ["ill", "days"])
def test_sites_need_few_round_trips(target, tmp_path):
    with ExitStack() as stack:
        sites = []
        for name, rows in ("north", TABLE), ("south", table(seed=3)):
            rows.to_csv(tmp_path / f"{name}.csv", index=False)
            terms = {"name": name, "table": f"{name}.csv", "ledger": f"{name}.ledger", "data": spec(target)["data"]}
            (tmp_path / f"{name}.json").write_text(json.dumps(terms | {"privacy": {"epsilon": 5.0}}))
            sites.append(stack.enter_context(Site.open(tmp_path / f"{name}.json")))
        backend = {"use": "flower", "sites": ["north", "south"], "rounds": 12}
        found = fit(target, {"epsilon": 2.0, "delta": 1e-5}, rows=sites, backend=backend).coefficients["sex=M"]
    assert found["value"] == pytest.approx(0.5, abs=0.3)
    assert np.ptp(found["interval"]) < 0.4


def test_a_quantile_and_too_many_terms_are_refused_before_any_row_is_read():
    with pytest.raises(HedgerowError, match="quantile"):
        hedgerow.build(spec("level", model={"use": "linear", "loss": "quantile"}))
    features = {f"c{j}": {"categories": list(range(200))} for j in range(11)}
    with pytest.raises(HedgerowError, match="at most 2,000 coefficients"):
        hedgerow.build(spec("level", data={"features": features}))
