"""Cut-offs with a guaranteed recall, specificity or precision."""

import math
import warnings

import numpy as np
import pytest

import hedgerow
from hedgerow import HedgerowError, HedgerowWarning, decision
from hedgerow.predictions import prediction_table

quiet = pytest.mark.filterwarnings("ignore::hedgerow_core.HedgerowWarning")

# Probabilities are uniform and true, so what a cut-off achieves is known.
TRUTH = {"recall": lambda c: 1 - c**2, "specificity": lambda c: 1 - (1 - c) ** 2, "precision": lambda c: (1 + c) / 2}


def sample(users, seed, rows=1):
    """A user's rows are all alike, and some users have more: the worst case for counting rows."""
    rng = np.random.default_rng(seed)
    prob, sizes = rng.random(users), rng.integers(1, rows + 1, users)
    user = np.arange(users).repeat(sizes)
    return prob[user], (rng.random(users) < prob)[user], None if rows == 1 else user


def reached(goal, epsilon, rows, repeats, users=1000, **options):
    def one(seed):
        blank = decision(**{goal: 0.8}, privacy={"epsilon": epsilon, "noise_seed": seed}, **options)
        return TRUTH[goal](min(blank.calibrate(*sample(users, seed, rows)).cutoff, 1))

    return np.array([one(seed) for seed in range(repeats)])


@pytest.mark.parametrize("goal", ["recall", "specificity"])
@pytest.mark.parametrize(("epsilon", "rows"), [(math.inf, 1), (math.inf, 8), (2, 1), (2, 8)])
def test_a_goal_is_met_on_average(goal, epsilon, rows):
    levels = reached(goal, epsilon, rows, 40)
    assert 0.8 - 2.5 * levels.std() / math.sqrt(40) < levels.mean() < 0.825


@pytest.mark.parametrize("goal", TRUTH)
@pytest.mark.parametrize(("epsilon", "rows"), [(math.inf, 1), (math.inf, 8), (2, 1), (2, 8)])
def test_a_goal_is_met_in_as_many_calibrations_as_the_confidence_says(goal, epsilon, rows):
    levels = reached(goal, epsilon, rows, 30, 3000, confidence=0.95)
    assert (levels < 0.8).sum() <= 3 and levels.mean() < 0.88


@quiet
def test_one_step_further_would_break_the_recall():
    """Of 14 positives the third lowest gives 0.8, and the fourth would give 0.733."""
    prob = np.linspace(0.01, 0.99, 14)
    assert decision(recall=0.8).calibrate(prob, [1] * 14).decide(prob).sum() == 12
    # 0.8^11 is below 0.1, and 0.8^10 is not.
    assert [decision(recall=0.8, confidence=0.9).calibrate(prob[:n], [1] * n).cutoff > 0 for n in (10, 11)] == [
        False,
        True,
    ]


@pytest.mark.parametrize("tie", [1e-20, 0.1, 0.3, 0.7])
def test_rows_that_tie_with_the_cut_off_fall_on_the_safe_side(tie):
    assert quietly(decision(recall=0.9), [tie] * 50, [1] * 50).decide([tie]).all()
    assert not quietly(decision(specificity=0.9), [tie] * 50, [0] * 50).decide([tie]).any()


def quietly(blank, prob, y):
    with warnings.catch_warnings(action="ignore"):
        return blank.calibrate(prob, y)


def test_precision_is_found_where_it_is_not_monotone():
    """The model is wrong about its surest rows."""
    prob, y, _ = sample(20_000, 0)
    y[prob > 0.97] = False
    flagged = decision(precision=0.7).calibrate(prob, y).decide(prob)
    assert 0.7 < y[flagged].mean() < 0.74


@pytest.mark.parametrize("epsilon", [math.inf, 1])
@pytest.mark.parametrize(("start", "width"), [(0.5, 1e-2), (0.5012, 1e-3), (0.04, 1e-5), (1e-4, 1e-5)])
def test_precision_is_found_when_all_probabilities_lie_close_together(start, width, epsilon):
    prob, y, _ = sample(20_000, 0)
    fitted = decision(precision=0.8, privacy={"epsilon": epsilon, "noise_seed": 0}).calibrate(start + width * prob, y)
    assert 0.8 < TRUTH["precision"]((fitted.cutoff - start) / width) < 0.87


@pytest.mark.parametrize(
    ("goal", "rows", "flagged", "message"),
    [
        ({"recall": 0.99}, 40, True, "recall of 0.99, so every row is flagged; the most that they can is 0.9"),
        ({"specificity": 0.99}, 40, False, "no row is flagged"),
        ({"precision": 0.999}, 2000, False, "the most that they can is 0.9"),
        ({"recall": 0.9}, 0, True, "they can show none"),
    ],
)
def test_a_goal_that_cannot_be_met_says_what_can(goal, rows, flagged, message, tmp_path):
    with pytest.warns(HedgerowWarning, match=message):
        fitted = decision(**goal).calibrate(*sample(rows, 0))
    fitted.save(tmp_path / "cutoff.json")
    assert (hedgerow.load(tmp_path / "cutoff.json").decide([0, 0.5, 1]) == flagged).all()
    if attainable := fitted.decision.attainable:
        assert decision(**{min(goal): attainable}).calibrate(*sample(rows, 0)).decision.attainable is None


def test_any_of_several_classes_can_be_the_positive_one():
    rng = np.random.default_rng(0)
    prob, classes = rng.dirichlet(np.ones(3), 8000), np.array(["a", "b", "c"])
    y = classes[(prob.cumsum(axis=1) < rng.random((8000, 1))).sum(axis=1)]
    fitted = decision(specificity=0.9, positive="a", classes=classes.tolist()).calibrate(prob, y)
    assert np.mean(fitted.decide(prob)[y != "a"]) == pytest.approx(0.1, abs=0.001)
    assert "90% of the rows that are not 'a'" in fitted.guarantee


@pytest.mark.parametrize(
    ("options", "prob", "y", "message"),
    [
        ({}, [0.5], [1], "exactly one"),
        ({"recall": 0.9, "precision": 0.9}, [0.5], [1], "exactly one"),
        ({"recall": 1e-20}, [0.5], [1], "too close"),
        ({"recall": 90}, [0.5], [1], "recall"),
        ({"recall": 0.9}, [1.5], [1], "between 0 and 1"),
        ({"recall": 0.9}, [math.nan], [1], "NaN"),
        ({"recall": 0.9}, [0.5], ["dead"], "`classes`"),
        ({"recall": 0.9}, [0.5], [1, 0], "each of the 1 rows"),
        ({"recall": 0.9, "classes": ["a", "b"]}, [0.5], ["a"], "which class"),
        ({"recall": 0.9, "positive": 7}, [0.5], [1], "not one of the classes"),
        ({"recall": 0.9, "calibrator": "marginal"}, [0.5], [1], "not a cut-off"),
    ],
)
def test_bad_input_is_named(options, prob, y, message):
    with pytest.raises(HedgerowError, match=message):
        decision(**options).calibrate(prob, y)


def table(rows, seed):
    prob, y, _ = sample(rows, seed)
    return {"x": prob, "y": np.where(y, "dead", "alive")}


def spec(epsilon=2, **sections):
    data = {"target": "y", "classes": ["alive", "dead"], "features": {"x": {"min": 0, "max": 1}}}
    goal = {"decision": {"positive": "dead", "recall": 0.9}}
    return {"data": data, "privacy": {"epsilon": epsilon, "noise_seed": 0}, **goal, **sections}


@pytest.mark.parametrize("sections", [{}, {"conformal": {}}])
def test_a_model_decides_within_its_budget(sections, tmp_path):
    hedgerow.build(spec(**sections)).fit(table(8000, 0)).save(tmp_path / "model.json")
    model, test = hedgerow.load(tmp_path / "model.json"), table(8000, 1)
    flagged = model.decide(test)
    assert 0.88 < flagged[test["y"] == "dead"].mean() < 0.94 and model.privacy.epsilon == pytest.approx(2, abs=1e-4)
    assert (flagged == (model.predict_proba(test)[:, 1] >= model.cutoff)).all()
    assert (prediction_table(model, test)["decision"].to_numpy() == flagged).all()
    assert "90% of the rows that are 'dead' are flagged" in " ".join(str(model).split())
    assert (model.calibration is None) == (not sections)


def test_a_recalibration_keeps_or_changes_the_decision():
    model, fresh = hedgerow.build(spec(math.inf, model={"trees": 10})).fit(table(3000, 0)), table(3000, 1)
    same, other = model.calibrate(fresh), model.calibrate(fresh, decision={"positive": "dead", "specificity": 0.9})
    assert model.calibrate(fresh, decision=None).calibrate(fresh).decision is None
    assert same.calibration is None and 0 < same.cutoff < 0.45 < other.cutoff


def test_the_holdout_of_a_decision():
    assert hedgerow.build(spec(conformal={})).spec.holdouts == {"calibrate": 0.7}
    assert hedgerow.build(spec(math.inf)).spec.holdouts == {"calibrate": 0.2}
    assert hedgerow.build(spec(decision={"positive": "dead", "recall": 0.9, "holdout": 0.3})).spec.holdouts == {
        "calibrate": 0.3
    }


def test_the_default_holdout_gives_way_to_an_evaluation():
    holdouts = hedgerow.build(spec(evaluation={"holdout": 0.3})).spec.holdouts
    assert holdouts == pytest.approx({"calibrate": 0.49, "evaluate": 0.3})


def test_what_cannot_decide_is_refused():
    with pytest.raises(HedgerowError, match="needs classes"):
        hedgerow.build(spec(data={"target": "y", "target_range": [0, 1], "features": {"x": "number"}}))
    with pytest.raises(HedgerowError, match=r"see \[decision\]"):
        hedgerow.build(spec(conformal={"calibrator": "recall"}))
    with pytest.raises(HedgerowError, match="no cut-off"):
        hedgerow.build(spec(decision=None)).fit(table(500, 0)).decide(table(5, 0))
