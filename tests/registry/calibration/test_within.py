"""Coverage within the groups of several columns at once."""

import json
import math
import pickle
from contextlib import ExitStack

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy.special import softmax

import hedgerow
from hedgerow import HedgerowError, HedgerowWarning
from hedgerow.site import Site
from hedgerow.sweep import sweep
from hedgerow_plugins.calibrators import offsets, ranking
from hedgerow_plugins.calibrators.bounds import allowed_misses
from hedgerow_plugins.calibrators.noisy import TailCounts
from hedgerow_plugins.calibrators.partitions import Marginal

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")

COLUMNS = ["sex", "band", "region"]
FEATURES = {"x": {"min": -4, "max": 4}, "age": {"min": 20, "max": 80}, "sex": {"categories": ["F", "M"]}}
TARGETS = {"value": {"target_range": [-60, 60]}, "label": {"classes": [0, 1, 2]}}


def table(rows, seed):
    """Errors grow with three correlated columns. `x` is the best prediction, and `spread` the errors' deviation."""
    rng = np.random.default_rng(seed)
    age = rng.uniform(20, 80, rows)
    male, region = rng.random(rows) < age / 100, np.digitize(rng.normal(size=rows) + age / 50, [0.6, 1.5])
    x, spread = rng.normal(size=rows), np.exp(0.6 * male + age / 50 - 0.4 * region - 1)
    logits = np.outer(x, [-3, 0, 3])
    columns = {"sex": np.where(male, "M", "F"), "band": np.digitize(age, [40, 60]), "region": region, "age": age}
    label = (logits / spread[:, None] + rng.gumbel(size=logits.shape)).argmax(axis=1)
    return pd.DataFrame(columns).assign(x=x, spread=spread, value=x + spread * rng.normal(size=rows), label=label)


TEST = table(20_000, 1000)


def outputs(rows, target):
    return rows.x.to_numpy() if target == "value" else softmax(np.outer(rows.x, [-3, 0, 3]), axis=1)


def budget(epsilon, seed=0):
    return {"epsilon": epsilon, "noise_seed": seed} if epsilon < math.inf else {"epsilon": epsilon}


def calibrated(rows, target="value", epsilon=math.inf, seed=0, columns=COLUMNS, user=None, score=None, **options):
    score = score or ("absolute" if target == "value" else "threshold")
    blank = hedgerow.conformal(score, privacy=budget(epsilon, seed), seed=seed, **options)
    return blank.calibrate(outputs(rows, target), rows[target], within=rows[columns], user=user)


def holds(answers, truth):
    if answers.dtype == bool:
        return answers[np.arange(len(truth)), truth]
    return ((answers[:, 0] <= truth) & (truth <= answers[:, 1])).to_numpy()


def answers(predictor, rows, target="value", **options):
    predict = predictor.predict_interval if target == "value" else predictor.predict_set
    return predict(outputs(rows, target), within=rows, **options)


def by_group(held, rows, columns=COLUMNS):
    return np.concatenate([pd.Series(held).groupby(rows[name].to_numpy()).mean() for name in columns])


def fit(rows, target, within, epsilon=2.0, features=FEATURES, **sections):
    data = {"target": target, "features": features, **TARGETS[target]}
    spec = {"data": data, "privacy": budget(epsilon), "model": {"trees": 20}, "conformal": {"within": within}}
    return hedgerow.build(spec | sections).fit(rows)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(
    ("users", "epsilon", "most"), [(500, math.inf, 0.96), (5000, math.inf, 0.925), (5000, 1, 0.955)]
)
def test_each_class_and_group_is_covered_and_not_by_much_more(target, users, epsilon, most):
    columns, rates = COLUMNS + ["label"] * (target == "label"), []
    for seed in range(12):
        held = holds(answers(calibrated(table(users, seed), target, epsilon, seed), TEST, target), TEST[target])
        rates.append([held.mean(), *by_group(held, TEST, columns)])
    overall, *groups = np.mean(rates, axis=0)
    assert min(groups) > 0.895 and overall < most
    plain = hedgerow.conformal("absolute").calibrate(TEST.x, TEST.value).predict_interval(TEST.x)
    assert by_group(holds(plain, TEST.value), TEST).min() < 0.83


@pytest.mark.parametrize(("users", "epsilon", "runs"), [(60, math.inf, 100), (2500, 1, 30)])
def test_the_hardest_group_is_covered_and_would_not_be_one_step_looser(users, epsilon, runs, monkeypatch):
    """Without offsets, its own threshold is the highest of its rows, so no other column adds to its coverage."""
    monkeypatch.setattr(offsets, "_PRIOR", 1e-6)
    test, fitted = TEST[TEST.band == 2], []
    for seed in range(runs):
        rows = table(users, seed)
        rows["value"] = rows.x + (rows.value - rows.x) / rows.spread * np.where(rows.band == 2, 1.0, 0.01)
        rows["region"] = rows.region % 2
        fitted.append(pickle.dumps(calibrated(rows, "value", epsilon, seed, alpha=0.2)))
    test = test.assign(value=test.x + (test.value - test.x) / test.spread, region=test.region % 2)

    def coverage():
        return np.mean([holds(answers(pickle.loads(each), test), test.value) for each in fitted])

    assert coverage() >= 0.8
    quantile = TailCounts.quantile
    monkeypatch.setattr(ranking, "allowed_misses", lambda users, *given: allowed_misses(users, *given) + bool(users))
    monkeypatch.setattr(
        TailCounts, "quantile", lambda self, *given: self.edges[self.edges < quantile(self, *given)][-1]
    )
    assert coverage() < 0.8


@pytest.mark.parametrize(("epsilon", "most"), [(math.inf, 1.08), (1, 1.2)])
def test_offsets_keep_intervals_near_the_narrowest(epsilon, most, monkeypatch):
    def width():
        fits = (calibrated(table(5000, seed), epsilon=epsilon, seed=seed) for seed in range(5))
        return np.mean([np.diff(answers(each, TEST)) for each in fits]) / (2 * 1.645 * TEST.spread.mean())

    assert width() < most
    monkeypatch.setattr(offsets, "_PRIOR", 1e-6)
    assert width() > 1.3


@pytest.mark.parametrize("cover", ["row", "user"])
@pytest.mark.parametrize("epsilon", [math.inf, 2])
def test_users_weigh_the_same_however_many_rows_they_have(cover, epsilon):
    """A few users have most of the rows, and those are easy."""

    def people(count, seed):
        rows = table(count, seed).assign(user=np.arange(count))
        easy = rows.index % 4 == 0
        rows = rows.loc[rows.index.repeat(np.where(easy, 12, 2))].reset_index(drop=True)
        noise = np.random.default_rng(seed).normal(size=len(rows)) * np.where(rows.user % 4 == 0, 0.05, 1)
        return rows.assign(value=rows.x + rows.spread * noise)

    test, rates = people(12_000, 99), []
    for seed in range(8):
        rows = people(3000, seed)
        held = holds(
            answers(calibrated(rows, epsilon=epsilon, seed=seed, user=rows.user, cover=cover), test), test.value
        )
        each = (
            test.assign(held=held)
            .groupby("user")
            .agg({"held": "mean" if cover == "row" else "all"} | dict.fromkeys(COLUMNS, "first"))
        )
        rates.append(by_group(each.held.to_numpy(), each))
    assert 0.89 < np.mean(rates, axis=0).min() < 0.95


@pytest.mark.parametrize("epsilon", [math.inf, 1])
def test_a_small_or_unseen_group_gets_full_sets_and_is_named(epsilon):
    rows, new = table(6000, 0), TEST.head(4).assign(sex=["F", "X", "Y", None])
    rows.loc[:4, "sex"] = "X"
    with pytest.warns(HedgerowWarning, match="some groups.*sex = 'X'"):
        predictor = calibrated(rows, epsilon=epsilon, within=[{"sex": ["F", "M", "X"]}])
    assert "too few users, so next to nothing is ruled out for them: sex = 'X'." in predictor.guarantee
    assert "within each group of 'sex' and of 'band' and of 'region'" in predictor.guarantee
    with pytest.warns(HedgerowWarning, match=r"3 of 4 rows.*sex \(not listed\); sex = 'X'; sex \(missing\)"):
        assert np.isinf(answers(predictor, new)[:, 1]).tolist() == [False, True, True, True]


def test_a_private_evaluation_warns_of_none_of_its_rows():
    with pytest.warns(HedgerowWarning, match="some groups") as caught:
        fit(table(4000, 0), "value", [{"age": [21]}], evaluation={})
    assert not [each for each in caught if "rows, since" in str(each.message)]


def test_evaluation_gives_the_coverage_of_each_group():
    predictor, rows = calibrated(table(2000, 0)), TEST.assign(sex=TEST.sex.mask(TEST.index < 9, "X"))
    figures = predictor.evaluate(rows.x, rows.value, within=rows)["by"]
    rates = [each["coverage"] for each in figures["band"].values()]
    assert rates == pytest.approx(by_group(holds(answers(predictor, rows), rows.value), rows, ["band"]))
    assert figures["sex"]["(not listed)"]["rows"] == 9
    assert sum(
        each["rows"] for each in fit(table(3000, 0), "value", ["sex"]).evaluate(rows)["by"]["sex"].values()
    ) == len(rows)


def test_missing_values_are_a_group_and_unknown_ones_are_not_in_it():
    rows = table(4000, 0)
    rows.loc[rows.spread > 1.5, "sex"] = None
    ends = answers(calibrated(rows, columns=["sex"]), TEST.head(3).assign(sex=["F", None, "X"], x=0.0))[:, 1]
    assert 2 * ends[0] < ends[1] < ends[2] == np.inf


@pytest.mark.parametrize("epsilon", [math.inf, 1])
def test_numbers_get_bands_and_codes_or_words_do_not(epsilon):
    rows = table(8000, 0)
    rows = rows.assign(years=rows.age.astype(int), town=[f"town {k % 400}" for k in range(len(rows))])
    found = calibrated(rows, epsilon=epsilon, columns=["age", "years", "region", "town"]).calibration.partitions
    assert [each.column.kind for each in found] == ["number", "number", "category", "category"]
    assert found[0].cuts == pytest.approx([35, 50, 65], abs=6) and found[1].cuts == pytest.approx([35, 50, 65], abs=6)
    declared = calibrated(rows, epsilon=epsilon, columns=["age"], within=[{"age": [40, 65]}])
    assert "The bands of 'age' are: under 40; 40 to under 65; 65 and over." in declared.guarantee
    ends = answers(declared, TEST.head(3).assign(age=[39.9, 40, 64.9], x=0.0))[:, 1]
    assert ends[0] < ends[1] == ends[2]


@pytest.mark.parametrize("epsilon", [math.inf, 2])
def test_p_values_agree_with_sets_at_every_alpha_and_survive_a_file(epsilon, tmp_path):
    calibrated(table(4000, 0), "label", epsilon).save(tmp_path / "sets.json")
    predictor, rows = hedgerow.load(tmp_path / "sets.json"), TEST.head(2000)
    values = predictor.p_values(outputs(rows, "label"), within=rows)
    for alpha in 0.05, 0.1, 0.3:
        assert ((values > alpha) == answers(predictor, rows, "label", alpha=alpha)).all()


@pytest.mark.parametrize(("score", "target"), [("absolute", "value"), ("signed", "value"), ("threshold", "label")])
def test_scores_that_tie_with_their_threshold_stay_covered(score, target):
    for seed in range(5):
        rows = table(1500, seed).assign(
            x=0.37, value=lambda rows: rows.band * 1.1 + rows.region, label=lambda rows: rows.band
        )
        predictor = calibrated(rows, target, seed=seed, score=score, calibrator="marginal")
        assert by_group(holds(answers(predictor, rows, target), rows[target]), rows).min() >= 0.9


@pytest.mark.parametrize("options", [{"score": "signed"}, {"score": "scaled"}, {"side": "upper"}, {"confidence": 0.9}])
def test_other_scores_and_promises_cover_each_group(options):
    rows, test = (each.assign(value=each.value + each.band) for each in (table(12_000, 0), TEST))
    rates = by_group(holds(answers(calibrated(rows, **options), test), test.value), test)
    assert rates.min() > 0.885 and rates.max() < 0.95


def test_each_class_keeps_its_own_alpha():
    predictor = calibrated(table(12_000, 0), "label", alpha={0: 0.02, 1: 0.2, 2: 0.2})
    held = holds(answers(predictor, TEST, "label"), TEST.label)
    assert by_group(held, TEST, ["label"]) == pytest.approx([0.98, 0.8, 0.8], abs=0.02)
    assert by_group(held, TEST).min() > 0.8 and "and 80% within each group of 'sex'" in predictor.guarantee


@pytest.mark.parametrize("epsilon", [math.inf, 2])
@pytest.mark.parametrize("target", TARGETS)
def test_a_fit_covers_features_and_other_columns_in_python_a_file_and_onnx(target, epsilon, tmp_path):
    fit(table(12_000, 0), target, ["sex", "age", "region", {"spread": [1]}], epsilon).save(tmp_path / "model.json")
    model = hedgerow.load(tmp_path / "model.json")
    assert "within each group of 'sex' and of 'age' and of 'region' and of 'spread'" in " ".join(repr(model).split())
    test = TEST.assign(age_band=np.digitize(TEST.age, model.calibration.partitions[1].cuts), wide=TEST.spread >= 1)
    rates = by_group(holds(model.predict_all(test)[1], test[target]), test, ["sex", "age_band", "region", "wide"])
    assert len(rates) == 11 and rates.min() > 0.875 and rates.mean() < 0.96

    rows = TEST.head(500).astype({"region": object})
    rows.loc[:2, "sex"], rows.loc[3:4, "region"], rows.loc[5:6, "spread"] = ["X", None, "m"], [7, None], [1.0, np.nan]
    model.to_onnx(tmp_path / "model.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    exported = np.column_stack(
        session.run(["lower", "upper"] if target == "value" else ["set"], model.onnx_inputs(rows))
    )
    assert exported == pytest.approx(model.predict_all(rows)[1], abs=1e-4)


@pytest.mark.parametrize("epsilon", [math.inf, 2])
def test_a_model_is_calibrated_again_within_other_columns(epsilon):
    first = fit(table(4000, 0), "value", ["sex"], epsilon, {"x": "number", "sex": "category"})
    rows = table(8000, 1)
    assert first.calibrate(rows).calibration.guarantee.columns == ("sex",)
    model = first.calibrate(rows, within=["region", "age"])
    test = TEST.assign(age_band=np.digitize(TEST.age, model.calibration.partitions[1].cuts))
    rates = by_group(holds(model.predict_interval(test), test.value), test, ["region", "age_band"])
    assert len(rates) == 7 and rates.min() > 0.88 and rates.mean() < 0.95
    assert model.calibrate(rows, within=[]).predict_interval(TEST[["x", "sex"]]).shape == (len(TEST), 2)


@pytest.mark.parametrize("within", [[], ["sex"]])
def test_a_bound_on_a_time_to_event_is_the_same_in_onnx(within, tmp_path):
    rows = table(6000, 0).assign(days=lambda rows: np.exp(rows.value / 3).clip(0, 20), ill=np.arange(6000) % 3 > 0)
    data = {"target": "days", "event": "ill", "features": FEATURES}
    model = hedgerow.build({"data": data, "privacy": budget(2), "conformal": {"within": within}}).fit(rows)
    model.to_onnx(tmp_path / "model.onnx")
    ends = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(["lower", "upper"], model.onnx_inputs(rows))
    assert np.column_stack(ends) == pytest.approx(model.predict_interval(rows), abs=1e-3) and np.std(ends[0]) > 0.1


def test_sites_cover_their_groups_together(tmp_path):
    pytest.importorskip("flwr")
    data = {"target": "value", **TARGETS["value"], "features": FEATURES | {"region": {"categories": [0, 1, 2]}}}
    with ExitStack() as stack:
        sites = []
        for seed, name in enumerate("ab"):
            table(6000, seed).to_csv(tmp_path / f"{name}.csv")
            terms = {"name": name, "table": f"{name}.csv", "ledger": f"{name}.ledger", "privacy": {"epsilon": 20}}
            (tmp_path / f"{name}.json").write_text(json.dumps(terms | {"data": data}))
            sites.append(stack.enter_context(Site.open(tmp_path / f"{name}.json")))
        backend = {"use": "flower", "sites": ["a", "b"], "rounds": 40}
        model = fit(sites, "value", ["sex", {"age": [40, 60]}, "region"], privacy={"epsilon": 8}, backend=backend)
    rates = by_group(holds(model.predict_interval(TEST), TEST.value), TEST)
    assert rates.min() > 0.85 and rates.mean() < 0.95  # A site's noise cannot be seeded, so these are wide.


def test_a_likeliest_class_that_every_set_holds_counts_as_covered():
    """The groups then add little to the sets of the classes."""
    prob, new = (outputs(rows, "label") for rows in (table(5000, 0), TEST))
    rows = table(5000, 0)
    plain = hedgerow.conformal().calibrate(prob, rows.label).predict_set(new)
    predictor = hedgerow.conformal(seed=0).calibrate(prob, rows.label, within=rows[COLUMNS])
    sets = predictor.predict_set(new, within=TEST)
    assert by_group(holds(sets, TEST.label), TEST, [*COLUMNS, "label"]).min() > 0.88
    assert sets.mean() < 1.12 * plain.mean() and ((predictor.p_values(new, within=TEST) > 0.1) == sets).all()


@pytest.mark.parametrize(
    ("conformal", "message"),
    [
        ({"within": ["value"]}, "the target is not known"),
        ({"within": ["sex", "sex"]}, "each column once"),
        ({"within": [{"age": [65, 40]}]}, "increasing numbers"),
        ({"within": [{"age": ["old"]}]}, "increasing numbers"),
        ({"within": [{"age": []}]}, "at least one"),
        ({"within": [{"age": [40], "x": [0]}]}, "a table of its own"),
        ({"within": ["sex"], "calibrator": "online"}, "cannot cover groups"),
    ],
)
def test_what_cannot_work_is_refused_before_any_row_is_read(conformal, message):
    with pytest.raises(HedgerowError, match=message):
        fit(None, "value", [], conformal=conformal)


def test_a_calibrator_that_passes_over_the_groups_is_refused(monkeypatch):
    monkeypatch.setattr(Marginal, "calibrate", lambda self, sample: ranking.Ranking(sample.reveal().scores))
    with pytest.raises(HedgerowError, match="covers no groups"):
        calibrated(table(300, 0))


def test_a_sweep_fits_offsets_for_each_list_of_columns():
    data = {"target": "value", "features": FEATURES, **TARGETS["value"]}
    spec = {"data": data, "privacy": budget(2), "model": {"trees": 5}, "conformal": {"holdout": 0.4}}
    runs = sweep(spec, table(6000, 0), {"conformal.within": [["sex"], ["age"]]}).runs
    assert [run.trained for run in runs] == [True, True]


def test_the_columns_must_be_given_by_name_and_in_every_call():
    predictor = calibrated(table(300, 0))
    with pytest.raises(HedgerowError, match="the column 'band' is missing"):
        predictor.predict_interval(TEST.x, within={"sex": TEST.sex})
    with pytest.raises(HedgerowError, match="within must name its columns"):
        predictor.predict_interval(TEST.x, within=TEST.sex.to_numpy())
    with pytest.raises(HedgerowError, match="does not cover groups"):
        hedgerow.conformal("absolute").calibrate(TEST.x, TEST.value).predict_interval(TEST.x, within={"sex": TEST.sex})
