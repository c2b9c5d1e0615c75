"""Inputs with a known answer, and inputs that must be refused."""

import copy
import json
import math
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import hedgerow
from hedgerow import HedgerowError, HedgerowWarning, conformal
from hedgerow_core import Promise
from hedgerow_plugins.calibrators.ranking import Ranking

CALIBRATORS = ["marginal", "per_class", "per_group", "cluster", "class_cluster", "weighted", "neighborhood"]
quiet = pytest.mark.filterwarnings("ignore::hedgerow_core.HedgerowWarning")


def sample(rows=600, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    prob = rng.dirichlet(np.ones(classes), rows)
    return prob, (prob.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1)


def context_for(calibrator, rows, seed=0):
    rng = np.random.default_rng(seed)
    weight = {"weight": rng.uniform(1, 2, rows)} if calibrator == "weighted" else {}
    return {"group": rng.choice(["a", "b"], rows), "embedding": rng.normal(size=(rows, 2)), **weight}


def residuals(errors, **options):
    return conformal("absolute", **options).calibrate(np.zeros(len(errors)), errors)


def reloaded(predictor, folder):
    predictor.save(folder / "predictor.json")
    return hedgerow.load(folder / "predictor.json")


def test_nineteen_scores_give_the_eighteenth():
    assert residuals(np.arange(1, 20)).predict_interval([0]).tolist() == [[-18, 18]]


@pytest.mark.parametrize("alpha", ["0.01", "0.05", "0.1", "0.2", "0.25", "0.3", "0.7"])
def test_the_rank_is_exact_for_every_size(alpha):
    for n in range(1001):
        rank = math.ceil((n + 1) * (1 - Fraction(alpha)))
        scores, promise, expected = np.arange(1.0, n + 1), Promise(float(alpha)), rank if rank <= n else math.inf
        assert Ranking.of(scores).quantile(promise) == expected
        assert Ranking.of(scores, np.full(n, 0.1)).quantile(promise, np.array([0.1])) == expected


def test_selected_thresholds_are_the_sorted_ones_and_a_file_does_not_tell_the_rows_order(tmp_path):
    errors, alphas = np.random.default_rng(0).permutation(999) + 1.0, [0.5, 0.1, 0.2, 0.01, 0.3, 0.1]
    for name, each in (("shuffled", errors), ("sorted", np.sort(errors))):
        predictor = conformal("absolute", seed=0).calibrate(np.zeros(999), each)
        assert predictor.predict_interval([0], alphas)[0, 1].tolist() == [500, 900, 800, 990, 700, 900]
        predictor.save(tmp_path / name)
    assert (tmp_path / "shuffled").read_text() == (tmp_path / "sorted").read_text()
    assert np.array_equal(pickle.loads(pickle.dumps(Ranking.of(errors))).scores, np.sort(errors))


def test_too_few_rows_give_an_infinite_interval_and_a_warning(tmp_path):
    with pytest.warns(HedgerowWarning, match="9 rows"):
        predictor = residuals([1, 2, 3, 4, 5])
    for each in predictor, reloaded(predictor, tmp_path):
        with pytest.warns(HedgerowWarning, match="9 rows"):
            assert each.predict_interval([0]).tolist() == [[-math.inf, math.inf]]


@pytest.mark.parametrize("calibrator", CALIBRATORS)
@pytest.mark.parametrize("rows", [0, 1, 5])
def test_too_few_rows_give_full_sets(calibrator, rows, tmp_path):
    with pytest.warns(HedgerowWarning):
        predictor = conformal("aps", calibrator, seed=0).calibrate(*sample(rows), **context_for(calibrator, rows))
    with pytest.warns(HedgerowWarning):
        assert reloaded(predictor, tmp_path).predict_set(sample(4)[0], **context_for(calibrator, 4)).all()


@quiet
def test_a_class_without_calibration_rows_is_always_included():
    prob, y = sample()
    sets = conformal("threshold", "per_class").calibrate(prob, np.where(y == 1, 0, y)).predict_set(prob)
    assert sets.shape == (600, 3) and sets[:, 1].all() and not sets[:, 2].all()


@pytest.mark.parametrize("classes", [[1, 2, 3], ["cat", "dog", "eel"], ["eel", 7, "cat"]])
def test_labels_do_not_change_the_numbers(classes, tmp_path):
    prob, y = sample()
    named = conformal("aps", "per_class", classes=classes, seed=0).calibrate(prob, [classes[k] for k in y])
    named, plain = reloaded(named, tmp_path), conformal("aps", "per_class", seed=0).calibrate(prob, y)
    assert named.classes == classes
    assert (named.predict_set(prob) == plain.predict_set(prob)).all()


def test_one_column_is_the_positive_class():
    prob, y = sample(classes=2)
    predictor = conformal("threshold").calibrate(prob[:, 1], y)
    assert predictor.p_values([[0.8]]).tolist() == predictor.p_values([0.8]).tolist()
    assert predictor.p_values([0.8]).tolist() == predictor.p_values([[0.2, 0.8]]).tolist()


def test_each_of_two_classes_gets_its_own_threshold():
    prob, y = [[0.9, 0.1]] * 90 + [[0.8, 0.2]] * 9, [0] * 90 + [1] * 9
    assert conformal("threshold", "per_class").calibrate(prob, y).thresholds([0.5])[0] == pytest.approx([0.1, 0.8])
    assert conformal("aps", "per_class").calibrate(prob, y).predict_set(prob)[np.arange(99), y].all()


@pytest.mark.parametrize("row_id", [None, np.arange(50)])
def test_impossible_classes_stay_out(row_id):
    prob = [[1, 0, 0]] * 50
    assert (
        not conformal("aps", "marginal", seed=0)
        .calibrate(prob, [0] * 50, row_id=row_id)
        .predict_set(prob, row_id=row_id)[:, 1:]
        .any()
    )


def test_empty_sets_are_counted_and_can_be_ruled_out():
    top = np.linspace(0.97, 1, 500)
    prob, y = np.c_[top, 1 - top], np.zeros(500, int)
    assert 0.08 < conformal("aps", "marginal", seed=0).calibrate(prob, y).evaluate(prob, y)["empty_share"] < 0.1
    assert conformal("aps", "marginal", seed=0, non_empty=True).calibrate(prob, y).predict_set(prob)[:, 0].all()


@quiet
def test_p_values_count_ties():
    predictor = residuals([1, 2, 2, 3])
    assert predictor.p_values([0], [2]) == pytest.approx([0.8])
    assert predictor.p_values([0], [2], smooth=0.5) == pytest.approx([0.5])
    smoothed = predictor.p_values(np.arange(2000), np.arange(2000) + 2, smooth=True)
    assert 0.2 < smoothed.min() < 0.21 < 0.79 < smoothed.max() < 0.8


@quiet
@pytest.mark.parametrize("calibrator", CALIBRATORS)
@pytest.mark.parametrize("score", ["threshold", "aps", "rank"])
def test_tied_scores_are_all_covered(score, calibrator):
    prob, y, context = np.tile([0.3, 0.3, 0.4], (300, 1)), np.ones(300, int), context_for(calibrator, 300)
    assert conformal(score, calibrator).calibrate(prob, y, **context).evaluate(prob, y, **context)["coverage"] == 1


@pytest.mark.parametrize(
    ("score", "prediction"), [("absolute", 100.1), ("normalized", [100.1, 0.7]), ("cqr", [100.1, 101])]
)
def test_rounding_does_not_drop_a_tied_value(score, prediction):
    for y in np.arange(1, 30) / 10:
        low, high = conformal(score).calibrate([prediction] * 9, [y] * 9).predict_interval([prediction])[0]
        assert low <= y <= high


@pytest.mark.parametrize("tie", [0.0, 0.37, 5.0])
def test_a_private_threshold_is_finite_and_covers_when_most_scores_tie(tie):
    for seed in range(10):
        errors = np.r_[np.full(4000, tie), np.linspace(0, tie, 750), np.linspace(tie, 10, 250)]
        end = residuals(errors, privacy={"epsilon": 1, "noise_seed": seed}).predict_interval([0])[0, 1]
        assert tie <= end < 10


def test_a_test_row_counts_as_a_neighbour_of_unknown_score():
    """Nine neighbours are the fewest at alpha 0.1, with or without the row itself at their place."""
    predictor = conformal("absolute", "neighborhood", bandwidth=0.1)
    predictor.calibrate(np.zeros(17), np.arange(17), embedding=[0] * 8 + [5] * 9)
    with pytest.warns(HedgerowWarning):
        assert predictor.predict_interval([0, 0], embedding=[0, 5])[:, 1].tolist() == [math.inf, 16]


def test_one_reference_gives_the_same_centres():
    reference = context_for("cluster", 300)["embedding"]
    first, second = (
        conformal("aps", "cluster").calibrate(
            *sample(seed=seed), **context_for("cluster", 600, seed), reference=reference
        )
        for seed in (1, 2)
    )
    centres = [each.calibration.thresholds.grouping.centres for each in (first, second)]
    assert len(centres[0]) == 4 and (centres[0] == centres[1]).all()


@quiet
@pytest.mark.parametrize("calibrator", ["cluster", "class_cluster"])
@pytest.mark.parametrize(("aside", "clusters"), [(0.2, 2), (0.6, 3)])
def test_rows_that_fit_clusters_set_no_thresholds(calibrator, aside, clusters):
    predictor = conformal("threshold", calibrator, seed=0, aside=aside, clusters=clusters)
    parts = predictor.calibrate(*sample(2000, 6), **context_for(calibrator, 2000)).calibration.thresholds.parts
    assert len(parts) == clusters
    assert sum(len(part.scores) for part in parts) == pytest.approx(2000 * (1 - aside), rel=0.1)


def test_labels_in_a_series_are_read_by_position():
    prob, y = sample()
    shuffled = pd.Series(y, index=np.random.default_rng(0).permutation(600))
    expected = conformal("threshold").calibrate(prob, y).thresholds(prob)
    assert (conformal("threshold").calibrate(pd.DataFrame(prob), shuffled).thresholds(prob) == expected).all()


def test_an_unseen_group_gets_the_full_set():
    predictor = conformal("threshold", "per_group").calibrate(*sample(), **context_for("per_group", 600))
    with pytest.warns(HedgerowWarning):
        sets = predictor.predict_set([[1, 0, 0]] * 2, group=["a", "new"])
    assert sets.tolist() == [[True, False, False], [True, True, True]]


@quiet
@pytest.mark.parametrize("calibrator", CALIBRATORS)
def test_a_row_gets_the_same_set_alone_in_a_batch_and_after_loading(calibrator, tmp_path):
    predictor = conformal("aps", calibrator).calibrate(*sample(), **context_for(calibrator, 600))
    prob, context = sample(40, seed=1)[0], context_for(calibrator, 40, 1)
    sets = predictor.predict_set(prob, **context)
    for other in reloaded(predictor, tmp_path), copy.deepcopy(predictor), pickle.loads(pickle.dumps(predictor)):
        alone = [other.predict_set(prob[[i]], **{k: v[[i]] for k, v in context.items()})[0] for i in range(40)]
        assert (sets == alone).all()
    assert (sets == (predictor.p_values(prob, **context) > 0.1 + 1e-9)).all()
    assert predictor.predict_set(prob[:0], **{k: v[:0] for k, v in context.items()}).shape == (0, 3)


def test_large_batches_are_cut_into_blocks_without_effect():
    prob, y = sample(150_000)
    group = np.arange(len(y)) % 7
    predictor = conformal("aps", "per_group").calibrate(prob, y, group=group)
    assert (
        predictor.predict_set(prob, group=group)[::97] == predictor.predict_set(prob[::97], group=group[::97])
    ).all()


def test_draws_follow_the_seed_and_the_row_id():
    prob, y = sample()
    first, again, other = (conformal("aps", seed=seed).calibrate(prob, y) for seed in (1, 1, 2))
    assert (first.p_values(prob) == again.p_values(prob)).all() and (first.p_values(prob) != other.p_values(prob)).any()
    values = first.p_values([[0.8, 0.1, 0.1]] * 3, row_id=["a", "b", "a"])[:, 0]
    assert values[0] == values[2] != values[1]


def test_several_alphas_give_nested_sets():
    prob, y = sample()
    sets = conformal(seed=0).calibrate(prob, y).predict_set(prob, alpha=[0.3, 0.05])
    assert (sets[..., 0] <= sets[..., 1]).all()
    assert (sets[..., 0] == conformal(alpha=0.3, seed=0).calibrate(prob, y).predict_set(prob)).all()


def test_a_later_calibration_leaves_an_earlier_one_alone():
    base = conformal("absolute")
    first = base.calibrate(np.zeros(9), np.ones(9))
    base.calibrate(np.zeros(9), np.full(9, 2))
    assert (first.predict_interval([0])[0, 1], base.predict_interval([0])[0, 1]) == (1, 2)


def test_intervals_that_would_be_empty_shrink_to_their_midpoint():
    predictor = conformal("cqr").calibrate([[-5, 5]] * 9, np.zeros(9))
    assert predictor.predict_interval([[1, 3], [0, 20]]).tolist() == [[2, 2], [5, 15]]


def test_a_private_file_holds_no_score_count_or_seed(tmp_path):
    errors = np.abs(np.random.default_rng(0).normal(size=4321))
    predictor = residuals(errors, privacy={"epsilon": 1, "noise_seed": 987654})
    loaded, numbers = reloaded(predictor, tmp_path), []
    json.loads((tmp_path / "predictor.json").read_text(), parse_float=numbers.append, parse_int=numbers.append)
    assert not {*errors.tolist(), 4321, 987654} & set(map(float, numbers))
    assert loaded.privacy.epsilon == pytest.approx(1, abs=1e-5) and not loaded.privacy.private
    assert {release.stage for release in loaded.privacy.releases} == {"calibrate"}
    assert loaded.calibrate(0 * errors, errors).privacy.private


@quiet
def test_diagnostics_weigh_users_alike():
    predictor = conformal("threshold", "marginal").calibrate([0.7] * 9, [1] * 9)
    prob, y = [0.9, 0.9, 0.9, 0.1, 0.5], [1, 1, 1, 1, 0]
    results = predictor.evaluate(prob, y, user=[1, 1, 1, 2, 3], group=list("aaabb"))
    assert (results["rows"], results["users"], results["set_size"], results["empty_share"]) == (5, 3, 0.8, 0.2)
    assert results["coverage"] == pytest.approx(1 / 3)
    assert results["coverage_interval"] == pytest.approx([0.0615, 0.7923], abs=1e-4)
    for key, expected in ("by_class", {0: 0, 1: 0.5}), ("by_size", {0: 0, 1: 0.5}), ("by_group", {"a": 1, "b": 0}):
        assert {label: part["coverage"] for label, part in results[key].items()} == expected
    assert predictor.evaluate(prob, y)["coverage"] == 0.6


GOOD, PRIVATE = [[0.5, 0.5], [0.2, 0.8]], {"epsilon": 1}


@pytest.mark.parametrize(
    ("options", "outputs", "y", "context", "message"),
    [
        ({}, [[2.0, -1.0], [0.2, 0.8]], [0, 1], {}, "logits"),
        ({}, [[0.5, 0.5], [math.nan, 0.8]], [0, 1], {}, "NaN, first in row 1"),
        ({}, [[0.5, 0.4], [0.2, 0.8]], [0, 1], {}, "sum to 1"),
        ({}, [GOOD], [0], {}, "shape"),
        ({}, [[1], [0.5, 0.5]], [0, 1], {}, "equal length"),
        ({}, ["a", "b"], [0, 1], {}, "numbers"),
        ({}, GOOD, [0], {}, "each of the 2 rows"),
        ({}, GOOD, [0, 2], {}, "declared classes"),
        ({}, GOOD, [0, -1], {}, "declared classes"),
        ({}, GOOD, [0, math.nan], {}, "missing"),
        ({}, GOOD, [0, 1], {"grup": [0, 1]}, "did you mean 'group'"),
        ({}, GOOD, [0, 1], {"weight": [1, 1]}, "ignore weight"),
        ({}, GOOD, [0, 1], {"user": [1, None]}, "user is missing"),
        ({"classes": [1, 2, 3]}, GOOD, [1, 2], {}, "3 classes"),
        ({"classes": [1, 1]}, GOOD, [1, 1], {}, "once each"),
        ({"alpha": 1}, GOOD, [0, 1], {}, "alpha"),
        ({"score": "apps"}, GOOD, [0, 1], {}, "did you mean 'aps'"),
        ({"clusters": 3}, GOOD, [0, 1], {}, "unknown key"),
        ({"score": "absolute"}, GOOD, [0, 1], {}, r"shape \(N,\)"),
        ({"score": "absolute"}, [0, math.nan], [0, 1], {}, "NaN"),
        ({"score": "absolute"}, [0, 1], [0, math.inf], {}, "infinite"),
        ({"score": "absolute", "classes": [0, 1]}, [0, 1], [0, 1], {}, "for numbers"),
        ({"score": "absolute", "calibrator": "per_class"}, [0, 1], [0, 1], {}, "needs classes"),
        ({"score": "cqr"}, [0, 1], [0, 1], {}, r"shape \(N, 2\)"),
        ({"score": "normalized"}, [[0, 1], [0, -1]], [0, 1], {}, "positive spread"),
        ({"calibrator": "per_group"}, GOOD, [0, 1], {}, "'group' is missing"),
        ({"calibrator": "per_group", "privacy": PRIVATE}, GOOD, [0, 1], {"group": [0, 1]}, "declare"),
        ({"calibrator": "cluster", "privacy": PRIVATE}, GOOD, [0, 1], {"embedding": GOOD}, "reference"),
        ({"calibrator": "cluster", "reference": [[1, 2, 3]]}, GOOD, [0, 1], {"embedding": GOOD}, "3 columns"),
        ({"calibrator": "cluster"}, GOOD, [0, 1], {"embedding": [1, math.nan]}, "embedding holds NaN"),
        ({"calibrator": "weighted"}, GOOD, [0, 1], {"weight": [1, -1]}, "negative"),
        ({"calibrator": "weighted", "confidence": 0.9}, GOOD, [0, 1], {}, "confidence.*supports"),
        ({"calibrator": "weighted", "privacy": PRIVATE}, GOOD, [0, 1], {}, "cannot be private"),
        ({"calibrator": "neighborhood", "privacy": PRIVATE}, GOOD, [0, 1], {}, "cannot be private"),
        ({"calibrator": "class_cluster", "privacy": PRIVATE}, GOOD, [0, 1], {}, "cannot be private"),
    ],
)
def test_bad_input_is_named(options, outputs, y, context, message):
    with pytest.raises(HedgerowError, match=message):
        conformal(**options).calibrate(outputs, y, **context)


def test_misuse_after_calibration_is_named():
    predictor = conformal().calibrate(*sample())
    for call, message in [
        (lambda: conformal().predict_set(GOOD), "not calibrated"),
        (lambda: predictor.predict_set(GOOD), "3 classes"),
        (lambda: predictor.predict_set([[3, 1, -2]]), "logits"),
        (lambda: predictor.predict_set([[1, 0, 0]], alpha=2), "alpha"),
        (lambda: predictor.predict_interval([[1, 0, 0]]), "use predict_set"),
        (lambda: residuals(np.ones(9)).predict_set([0]), "use predict_interval"),
        (lambda: residuals(np.ones(9)).p_values([0]), "candidates"),
    ]:
        with pytest.raises(HedgerowError, match=message):
            call()


def test_options_given_as_keywords_reach_the_score_and_the_calibrator():
    prob, y = sample()
    embedding = context_for("cluster", len(y))["embedding"]

    def sets(*plugins, **options):
        predictor = conformal(*plugins, seed=0, **options).calibrate(prob, y, embedding=embedding)
        return predictor.predict_set(prob, embedding=embedding)

    in_tables = sets({"use": "raps", "penalty": 0.5}, {"use": "cluster", "clusters": 2})
    assert (sets("raps", "cluster", penalty=0.5, clusters=2) == in_tables).all()
    assert (sets("raps", "cluster", clusters=2) != in_tables).any()
    with pytest.raises(HedgerowError, match=r"penalti.*did you mean 'penalty'"):
        conformal("raps", "cluster", penalti=0.5)


def test_a_column_with_a_list_in_each_cell_is_a_matrix():
    prob, y = sample()
    embedding = context_for("cluster", len(y))["embedding"]
    plain = conformal("aps", "cluster", seed=0).calibrate(prob, y, embedding=embedding)
    nested, points = pd.Series(prob.tolist()), pd.Series(list(embedding))
    predictor = conformal("aps", "cluster", seed=0).calibrate(nested, y, embedding=points)
    assert (predictor.predict_set(nested, embedding=points) == plain.predict_set(prob, embedding=embedding)).all()
    with pytest.raises(HedgerowError, match="equal length"):
        predictor.predict_set(prob[:2], embedding=pd.Series([[1, 2], [3]]))


@pytest.mark.parametrize("aside", [0.2, 0.6])
def test_rows_that_estimate_weights_set_no_thresholds(aside):
    embedding = context_for("cluster", 2000)["embedding"]
    predictor = conformal("threshold", "weighted", seed=0, aside=aside, reference=embedding + 1)
    kept = predictor.calibrate(*sample(2000), embedding=embedding).calibration.thresholds.ranking.scores
    assert len(kept) == pytest.approx(2000 * (1 - aside), rel=0.1)


class Tensor:
    """Like torch's, it is no array while it has a gradient or is in bfloat16."""

    def __init__(self, values, dtype="torch.bfloat16", gradient=True):
        self.values, self.dtype, self.gradient = values, dtype, gradient
        self.shape, self.ndim = values.shape, values.ndim

    def detach(self):
        return Tensor(self.values, self.dtype, False)

    def cpu(self):
        return self

    def double(self):
        return Tensor(self.values, "torch.float64", self.gradient)

    def __array__(self, dtype=None, copy=None):
        if self.gradient or self.dtype == "torch.bfloat16":
            raise (RuntimeError if self.gradient else TypeError)("cannot be an array")
        return self.values


def test_tensors_may_have_a_gradient_or_be_in_bfloat16():
    prediction, y = np.random.default_rng(0).normal(size=(2, 100))
    fitted = conformal("absolute").calibrate(Tensor(prediction), Tensor(y))
    wanted = conformal("absolute").calibrate(prediction, y).predict_interval(prediction)
    assert (fitted.predict_interval(Tensor(prediction)) == wanted).all()
