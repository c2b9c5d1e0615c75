import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost

import hedgerow
from hedgerow import HedgerowError, HedgerowWarning
from hedgerow_plugins.losses.means import Gamma, Poisson, Tweedie


def table(rows=600, seed=0):
    """Few distinct values, so that many of them equal a threshold."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "fare": rng.integers(0, 9, rows) * 0.1,
            "port": pd.Categorical(rng.choice(list("abcdef"), rows), list("fbadce")),
            "deck": pd.Categorical(rng.choice([9, 5, 7], rows)),
        }
    )
    signal = (frame.fare > 0.25) * 1 + frame.port.isin(list("ace")) + (frame.deck == 7) + rng.integers(0, 2, rows)
    frame = frame.mask(rng.random(frame.shape) < 0.1)
    return frame, (signal + frame.fare.isna()).to_numpy()


def trained(classes, rounds=4, **options):
    frame, signal = table()
    frame = frame[["fare"]] if options.get("booster") == "gblinear" or "tree_method" in options else frame
    kind = xgboost.XGBClassifier if classes else xgboost.XGBRegressor
    y = signal % classes if classes else signal
    return kind(n_estimators=rounds, n_jobs=1, enable_categorical="port" in frame, **options).fit(frame, y), frame


def edited(estimator, path, edit):
    document = json.loads(estimator.get_booster().save_raw("json"))
    edit(document["learner"])
    path.write_text(json.dumps(document))
    return path


def first_tree(learner):
    return learner["gradient_booster"]["model"]["trees"][0]


def assert_same_margins(model, booster, frame):
    theirs = booster.predict(xgboost.DMatrix(frame, enable_categorical=True), output_margin=True)
    if model.classes is None:
        ours = model.predict(frame)
    else:
        logs = np.log(model.predict_proba(frame))
        ours, theirs = logs - logs[:, :1], np.column_stack([0 * theirs, theirs]) if theirs.ndim == 1 else theirs
        theirs = theirs - theirs[:, :1]
    np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=0)


@pytest.mark.parametrize(
    ("classes", "options"),
    [
        (0, {}),
        (2, {}),
        (3, {}),
        (2, {"objective": "binary:logitraw"}),
        (2, {"base_score": 0.9999}),
        (3, {"objective": "multi:softmax", "num_parallel_tree": 2, "subsample": 0.7}),
        (3, {"multi_strategy": "multi_output_tree", "tree_method": "hist"}),
        (3, {"booster": "dart", "rate_drop": 0.5}),
        (0, {"tree_method": "exact", "gamma": 3}),
        (0, {"objective": "reg:absoluteerror"}),
        (0, {"objective": "reg:pseudohubererror"}),
        (0, {"objective": "reg:squaredlogerror"}),
        (0, {"objective": "reg:quantileerror", "quantile_alpha": 0.8}),
    ],
)
def test_margins_equal_xgboosts(classes, options, tmp_path):
    estimator, frame = trained(classes, **options)
    booster = estimator.get_booster()
    booster.save_model(tmp_path / "theirs.json")
    hedgerow.from_xgboost(estimator).save(tmp_path / "ours.json")
    hedgerow.from_xgboost(booster).to_xgboost(tmp_path / "again.json")
    assert_same_margins(hedgerow.load(tmp_path / "ours.json"), booster, frame)
    model = hedgerow.from_xgboost(tmp_path / "theirs.json")
    assert_same_margins(model, booster, frame)
    assert_same_margins(model, xgboost.Booster(model_file=tmp_path / "again.json"), frame)
    assert not model.privacy.private


@pytest.mark.parametrize(
    ("options", "loss"),
    [
        ({"objective": "count:poisson"}, Poisson()),
        ({"objective": "reg:gamma"}, Gamma()),
        ({"objective": "reg:tweedie", "tweedie_variance_power": 1.25}, Tweedie(1.25)),
        ({"objective": "reg:tweedie", "tweedie_variance_power": 1}, Poisson()),
    ],
)
def test_a_log_link_is_read_with_and_without_exposure(options, loss):
    frame, signal = table()
    years = np.random.default_rng(0).uniform(0.1, 3, len(frame))
    estimator = xgboost.XGBRegressor(n_estimators=5, n_jobs=1, enable_categorical=True, **options)
    model = hedgerow.from_xgboost(estimator.fit(frame, 1 + signal, sample_weight=years))
    np.testing.assert_allclose(model.predict(frame), estimator.predict(frame), rtol=1e-5)
    assert model.predictor.loss == loss

    estimator.set_params(base_score=3.0).fit(frame, (1 + signal) * years, base_margin=np.log(years))
    model = hedgerow.from_xgboost(estimator, exposure="years", target_range=(0, 4))
    expected = estimator.predict(frame, base_margin=np.log(years))
    assert expected.max() > 4
    np.testing.assert_allclose(model.predict(frame.assign(years=years)), expected.clip(0, 4), rtol=1e-5)


def test_large_targets_round_as_in_xgboost(tmp_path):
    frame, y = table()
    estimator = xgboost.XGBRegressor(n_estimators=30, n_jobs=1, enable_categorical=True).fit(frame, 1e5 * y)
    hedgerow.from_xgboost(estimator).save(tmp_path / "ours.json")
    assert_same_margins(hedgerow.load(tmp_path / "ours.json"), estimator.get_booster(), frame)


def test_a_value_equal_to_the_threshold_in_float32_goes_right():
    booster = xgboost.train({"eta": 1, "lambda": 0}, xgboost.DMatrix([[0.1], [0.3]], [0, 1]), 1)
    assert "0.300000012" in booster.get_dump()[0]
    assert hedgerow.from_xgboost(booster).predict(np.array([[0.29999998], [0.3]])).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("classes", "base"), [(2, "5E-1"), (2, "[2E-1]"), (0, "5E-1"), (3, "5E-1"), (3, "[5E-1]"), (3, "[1E-1,2E0,-3E-1]")]
)
def test_each_form_of_the_base_score_is_read(classes, base, tmp_path):
    estimator, frame = trained(classes, 2)
    path = edited(
        estimator, tmp_path / "m.json", lambda learner: learner["learner_model_param"].update(base_score=base)
    )
    assert_same_margins(hedgerow.from_xgboost(path), xgboost.Booster(model_file=path), frame)


def test_each_tree_counts_for_its_class():
    forest = hedgerow.from_xgboost(trained(3, 2)[0]).predictor.forest
    assert [tree.output for tree in forest.trees] == [0, 1, 2, 0, 1, 2]


@pytest.mark.parametrize("best", [0, 2])
def test_an_early_stopped_model_ends_at_its_best_round(best, tmp_path):
    estimator, frame = trained(3, 5, num_parallel_tree=2)
    estimator.get_booster().best_iteration = best
    older = edited(estimator, tmp_path / "m.json", lambda it: it["gradient_booster"]["model"].pop("iteration_indptr"))
    for model in map(hedgerow.from_xgboost, (estimator, older)):
        assert len(model.predictor.forest.trees) == 6 * (best + 1)
        np.testing.assert_allclose(model.predict_proba(frame), estimator.predict_proba(frame), atol=1e-6)


def test_a_split_at_infinity_survives_in_valid_json(tmp_path):
    estimator, frame = trained(0, 1, tree_method="hist")
    path = edited(estimator, tmp_path / "m.json", lambda it: first_tree(it)["split_conditions"].__setitem__(0, np.inf))
    model = hedgerow.from_xgboost(path)
    model.to_xgboost(tmp_path / "again.json")
    json.loads((tmp_path / "again.json").read_text(), parse_constant=pytest.fail)
    for file in (path, tmp_path / "again.json"):
        assert hedgerow.from_xgboost(file).predictor.forest.trees[0].threshold[0] == np.inf
        assert_same_margins(model, xgboost.Booster(model_file=file), frame)


def test_columns_and_categories_are_matched_by_name_and_value():
    estimator, frame = trained(2)
    model = hedgerow.from_xgboost(estimator, classes=["no", "yes"])
    shuffled = frame.assign(port=frame.port.astype(object), extra=1)[["extra", "deck", "port", "fare"]]
    assert (model.predict(shuffled) == np.array(["no", "yes"])[estimator.predict(frame)]).all()


def test_a_model_trained_on_codes_reads_codes_until_it_is_given_names():
    frame, y = table()
    codes = np.column_stack([frame.fare, frame.port.cat.codes.replace(-1, np.nan)])
    booster = xgboost.train({}, xgboost.DMatrix(codes, y, feature_types=["q", "c"], enable_categorical=True), 3)
    with pytest.warns(HedgerowWarning, match="reads codes"):
        plain = hedgerow.from_xgboost(booster)
    named = hedgerow.from_xgboost(booster, features=["fare", "port"], categories={"port": list("fbadce")})
    np.testing.assert_allclose(named.predict(frame), booster.inplace_predict(codes), atol=1e-5)
    codes[:20, 1] = [-1, 40] * 10
    np.testing.assert_allclose(plain.predict(codes), booster.inplace_predict(codes), atol=1e-5)


@pytest.mark.parametrize("privacy", [None, {"epsilon": 1.0, "noise_seed": 0}])
@pytest.mark.parametrize("classes", [0, 3])
def test_an_imported_model_is_calibrated(classes, privacy):
    model = hedgerow.from_xgboost(trained(classes)[0], target="y")
    (held, held_y), (frame, y) = table(4000, 1), table(4000, 2)
    model = model.calibrate(held.assign(y=held_y % 3 if classes else held_y), alpha=0.2, privacy=privacy)
    assert 0.77 < model.evaluate(frame.assign(y=y % 3 if classes else y))["coverage"] < 0.9
    assert bool(model.privacy.releases) == bool(privacy)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"booster": "gblinear"}, "gblinear"),
        ({"objective": "binary:hinge"}, "binary:hinge"),
        ({"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}, "several targets"),
        ({"missing": 0}, "missing=0"),
    ],
)
def test_what_cannot_be_represented_is_refused_by_name(options, cause):
    with pytest.raises(HedgerowError, match=cause):
        hedgerow.from_xgboost(trained(0, 1, **options)[0])


@pytest.mark.parametrize(
    "damage",
    [
        lambda learner: learner.pop("objective"),
        lambda learner: first_tree(learner)["left_children"].__setitem__(1, 0),
        lambda learner: first_tree(learner)["right_children"].__setitem__(0, 10**6),
        lambda learner: first_tree(learner)["split_indices"].__setitem__(0, 3),
        lambda learner: first_tree(learner)["categories"].__setitem__(0, 2**31 - 1),
        lambda learner: first_tree(learner)["split_conditions"].__setitem__(-1, np.nan),
        lambda learner: learner["gradient_booster"]["model"].update(tree_info=[5]),
        lambda learner: learner["learner_model_param"].update(num_feature=str(10**12)),
    ],
)
def test_a_damaged_file_is_refused(damage, tmp_path):
    with pytest.raises(HedgerowError):
        hedgerow.from_xgboost(edited(trained(0, 1)[0], tmp_path / "m.json", damage))


def test_other_sources_and_wrong_options_are_named(tmp_path):
    estimator = trained(2, 1)[0]
    estimator.get_booster().dump_model(tmp_path / "dump.json", dump_format="json")
    for source, options, cause in [
        (tmp_path / "dump.json", {}, "dump_model"),
        (tmp_path / "model.ubj", {}, "UBJSON"),
        (xgboost.XGBRegressor(), {}, "not fitted"),
        (7, {}, "got a int"),
        (estimator, {"classes": [1, 2, 3]}, "2 classes"),
        (estimator, {"exposure": "years"}, "log link"),
        (estimator, {"features": ["a"]}, "3 features"),
        (estimator, {"categories": {"port": ["a", "b"]}}, "6 categories of 'port', but 2"),
        (estimator, {"categories": {"prot": ["a"]}}, "prot"),
    ]:
        with pytest.raises(HedgerowError, match=cause):
            hedgerow.from_xgboost(source, **options)


@pytest.mark.parametrize("towns", [["Graz", "Köln", "Wien"], ["café", "tea", "water"], ["a", "b", "zéa"]])
def test_categories_beyond_ascii_are_refused_until_they_are_given(towns):
    X = pd.DataFrame({"town": pd.Categorical.from_codes(np.arange(90) % 3, towns)})
    estimator = xgboost.XGBRegressor(n_estimators=3, n_jobs=1, enable_categorical=True).fit(X, np.arange(90) % 3)
    with pytest.raises(HedgerowError, match="cut short the categories of 'town'") as refusal:
        hedgerow.from_xgboost(estimator)
    advice = eval(str(refusal.value).partition("categories=")[2], {"X": X})
    np.testing.assert_allclose(hedgerow.from_xgboost(estimator, categories=advice).predict(X), estimator.predict(X))


def test_the_booster_may_be_passed_under_its_name_in_the_contract():
    booster = xgboost.train({"base_score": 2.0}, xgboost.DMatrix(np.zeros((2, 1)), [2.0, 2.0]), 1)
    assert hedgerow.from_xgboost(booster_or_path=booster).predict(np.zeros((1, 1))).tolist() == [2.0]


@pytest.mark.parametrize("objective", ["count:poisson", "reg:gamma", "reg:tweedie"])
def test_a_warm_start_finishes_an_imported_model_with_a_log_link(objective):
    rng = np.random.default_rng(0)
    x, years = rng.random(3000), rng.uniform(0.2, 2, 3000)
    mean = years * np.exp(2 * x)
    rows = {"x": x, "years": years, "y": rng.gamma(8, mean / 8)}
    matrix = xgboost.DMatrix(x[:, None], rows["y"], base_margin=np.log(years), feature_names=["x"])
    start = hedgerow.from_xgboost(xgboost.train({"objective": objective}, matrix, 1), target="y", exposure="years")
    data = {"target": "y", "exposure": "years", "features": {"x": {"min": 0, "max": 1}}}
    model = hedgerow.build({"data": data, "privacy": {"epsilon": "inf"}}).fit(rows, warm_start=start)
    assert np.abs(model.predict(rows) / mean - 1).mean() < 0.1 < np.abs(start.predict(rows) / mean - 1).mean()


def test_the_gaps_of_a_sparse_matrix_are_missing_as_in_xgboost(tmp_path):
    values = np.tile([0.0, 1.0, 2.0], 100)
    matrix = scipy.sparse.csr_matrix(values[:, None])
    theirs = xgboost.XGBRegressor(n_estimators=10, n_jobs=1).fit(matrix, 10 * values)
    hedgerow.from_xgboost(theirs).save(tmp_path / "model.json")
    model = hedgerow.load(tmp_path / "model.json")
    assert model.predict(matrix) == pytest.approx(theirs.predict(matrix), rel=1e-5)
    assert model.predict(matrix.toarray())[0] > model.predict(matrix)[0] + 5
