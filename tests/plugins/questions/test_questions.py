import math

import numpy as np
import pytest

import hedgerow
from hedgerow_core import Column
from hedgerow_plugins.questions.grid import lay_grid
from hedgerow_plugins.questions.quantile import Quantile
from hedgerow_plugins.questions.spaced import Random, Uniform
from hedgerow_plugins.trees.grid import Grid
from samples import arrays, fit, holding, population, spec


def edges(questions, column, values=(0.0,), count=8, epsilon=math.inf, seed=0):
    opening, context = holding(values, columns=[column])
    with opening as store:
        people, ledger = population(store, context, epsilon)
        return lay_grid(questions, count, people, 0.5, np.random.default_rng(seed))[0], ledger


def test_uniform_questions_lie_evenly_inside_the_range():
    assert Uniform().generate(0, 10, 4) == [2, 4, 6, 8]


@pytest.mark.parametrize("epsilon", [1.0, math.inf])
@pytest.mark.parametrize("questions", [Uniform(), Random(), Quantile()], ids=repr)
def test_no_two_questions_split_alike(questions, epsilon):
    def asked(low, high, integer):
        values = np.resize(np.arange(low, high + 1), 5000)
        return edges(questions, Column("x", min=low, max=high, integer=integer), values, 40, epsilon)[0].tolist()

    assert asked(0, 3, True) == [0.5, 1.5, 2.5]
    assert asked(0, 1, True) == [0.5]
    assert asked(2, 2, True) == asked(2, 2, False) == []
    assert asked(0, 99, False) == sorted(set(asked(0, 99, False)))


def test_random_questions_follow_the_seed():
    first, again, other = (edges(Random(), Column("x", min=0, max=1), seed=seed)[0].tolist() for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize(("epsilon", "high", "error"), [(1.0, 200, 0.04), (math.inf, 1e12, 0.01)])
def test_quantile_questions_cut_skewed_rows_evenly(epsilon, high, error):
    values = np.random.default_rng(0).lognormal(size=50_000)
    cuts, ledger = edges(Quantile(), Column("x", min=0, max=high), values, 9, epsilon)
    assert (values[:, None] <= cuts).mean(axis=0) == pytest.approx(np.arange(1, 10) / 10, abs=error)
    assert [release.name for release in ledger.releases] == ["feature counts"] * math.isfinite(epsilon)


def test_a_value_that_most_rows_share_leaves_the_questions_to_the_rest():
    values = np.r_[np.zeros(9000), np.arange(1, 1001)]
    assert len(edges(Quantile(), Column("x", min=0, max=1e5), values, 50)[0]) >= 49


@pytest.mark.parametrize("count", [0, 1, 64, 65, 254, 1000])
def test_bins_count_the_edges_below(count):
    cuts = np.linspace(-2, 2, count, dtype=np.float32)
    values = np.r_[np.random.default_rng(0).normal(size=500), cuts, np.inf, -np.inf, np.nan].astype(np.float32)
    expected = np.where(np.isnan(values), count + 1, np.searchsorted(cuts, values))
    assert (Grid.of([cuts]).bins(values[:, None])[0] == expected).all()


def test_the_seed_changes_public_choices():
    X, y = arrays()
    other = hedgerow.build(spec(questions="random") | {"seed": 1}).fit(X, y)
    assert (fit(questions="random").predict_proba(X) != other.predict_proba(X)).any()


@pytest.mark.parametrize("starts", [[], [1, 2], [0, 3], [0, 3, 2]])
def test_a_grid_whose_starts_do_not_fit_is_refused(starts):
    with pytest.raises(hedgerow.HedgerowError, match="damaged"):
        Grid(np.zeros(2, np.float32), np.array(starts, np.int64))
