"""Each score against its formula, and the private counts against their bound."""

import numpy as np
import pytest

from hedgerow import scores
from hedgerow_core import Query, Release, Rows
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.calibrators.groups import OfClass
from hedgerow_plugins.calibrators.scorer import Scorer
from hedgerow_plugins.calibrators.source import Source
from hedgerow_plugins.calibrators.statistics import GroupedScores, ScoreCounts
from hedgerow_plugins.parts import clipped_sum
from hedgerow_plugins.scores.probability import Margin, Threshold
from hedgerow_plugins.scores.ranked import Adaptive, Rank, Regularized, Sorted

PROB = np.array([[0.7, 0.2, 0.1], [0.3, 0.5, 0.2]])


@pytest.mark.parametrize(
    ("score", "expected"),
    [
        (Threshold(), [0.7, 0.5, 0.8]),
        (Margin(), [0.2, -0.2, 0.3]),
        (Adaptive(), [0.65, 0.25, 0.9]),
        (Adaptive(randomize=False), [0.8, 0.5, 1]),
        (Regularized(), [0.66, 0.25, 0.92]),
        (Regularized(penalty=1, free=2), [0.65, 0.25, 1.9]),
        (Sorted(), [0.6, 0.25, 0.8]),
        (Sorted(weight=1), [1, 0.25, 2]),
        (Rank(), [1.5, 0.5, 2.5]),
    ],
)
def test_scores_follow_their_formulas(score, expected):
    assert score.nonconformity(PROB, np.full(2, 0.5))[1] == pytest.approx(expected)


@pytest.mark.parametrize("score", [Threshold(), Adaptive(), Adaptive(False), Regularized(), Sorted(), Rank()])
@pytest.mark.parametrize("classes", [1, 2, 7, 60])
@pytest.mark.parametrize("tied", [False, True])
def test_the_fast_methods_agree_to_the_last_bit(score, classes, tied):
    rng = np.random.default_rng(0)
    prob = rng.multinomial(20, np.ones(classes) / classes, 300) / 20 if tied else rng.dirichlet(np.ones(classes), 300)
    u, labels = rng.random(300), rng.integers(classes, size=300)
    every = score.nonconformity(prob, u)
    true = every[np.arange(300), labels]
    assert (score.true_class(prob, labels, u) == true).all()
    assert (score.sets(prob, u, true) == (every <= true[:, None])).all()


@pytest.mark.parametrize("randomize", [True, False])
def test_tied_classes_are_ordered_at_random(randomize):
    values = scores.all_class_nc_scores(np.full((3000, 3), 1 / 3), "aps", np.random.default_rng(0), randomize)
    assert np.unique(values.argsort(axis=1), axis=0, return_counts=True)[1] == pytest.approx([500] * 6, abs=80)


def test_the_functions_give_pyhealths_numbers():
    def rng():
        return np.random.default_rng(0)

    every = scores.all_class_nc_scores(PROB, "aps", rng())
    assert scores.SUPPORTED_SCORE_TYPES[:2] == ("threshold", "aps")
    assert every.round(2).tolist() == [[0.42, 0.82, 0.96], [0.72, 0.36, 0.95]]
    assert (scores.all_class_conformity_scores(PROB, "aps", rng()) == 1 - every).all()
    assert scores.all_class_nc_scores(PROB, "aps", randomize=False)[0] == pytest.approx([0.7, 0.9, 1])
    for name in scores.SUPPORTED_SCORE_TYPES:
        true = scores.all_class_nc_scores(PROB, name, rng())[[0, 1], [2, 0]]
        assert (scores.true_class_nc_scores(PROB, [2, 0], name, rng()) == true).all()
        assert (scores.true_class_conformity_scores(PROB, [2, 0], name, rng()) == 1 - true).all()
    with pytest.raises(ValueError, match="score_type"):
        scores.all_class_nc_scores(PROB, "absolute")


@pytest.mark.parametrize(("rows", "whole"), [(3, False), (7, False), (100_000, False), (7, True)])
def test_a_user_weighs_exactly_one_and_stays_within_the_bound(rows, whole):
    prob = np.random.default_rng(0).dirichlet(np.ones(3), rows)
    context, starts = {"outputs": prob, "identity": prob}, np.array([0, rows])
    user = Rows(
        np.empty((rows, 0), np.float32), np.arange(rows) % 3.0, np.zeros(rows, np.uint64), context, starts=starts
    )
    grouped = GroupedScores(Source(Scorer(Threshold(), 0)), OfClass(np.arange(3)), users=True, whole=whole)
    query = Query(ScoreCounts(grouped, np.linspace(0, 1, 9)[None]), Release("counts", "calibrate", 1.0), 0)
    steps, layout = clipped_sum(user, query, Secret()), query.layout
    weights = steps[..., 0].sum(axis=1) * layout.bound / layout.resolution
    assert weights.tolist() == [1, 1, 1] if whole else weights.sum() == 1
    assert np.linalg.norm(layout.encode(steps)) <= layout.sensitivity
