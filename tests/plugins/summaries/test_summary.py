"""The target's summary, and the loss that follows from it."""

import math

import numpy as np
import pytest

import claims
import samples
from hedgerow_plugins.losses.means import Poisson, Tweedie
from hedgerow_plugins.losses.values import Squared
from hedgerow_plugins.summaries.tails import best_clip, cut_off, denoise
from hedgerow_plugins.summaries.target import summarize_number

ROWS, RNG = 20_000, np.random.default_rng(0)
TARGETS = {
    "rare counts": (RNG.poisson(0.06, ROWS), Poisson),
    "visits": (RNG.negative_binomial(1, 0.5, ROWS).clip(0, 10), Poisson),
    "rare costs": ((RNG.random(ROWS) < 0.1) * RNG.lognormal(-1, 1, ROWS).clip(0, 10), Tweedie),
    "positive costs": (RNG.lognormal(-1, 1.2, ROWS).clip(0, 10), Tweedie),
    "a rating": (RNG.binomial(10, 0.3, ROWS), Squared),
    "a bell": (RNG.normal(5, 1, ROWS), Squared),
}


@pytest.mark.parametrize("rows_each", [1, 4])
@pytest.mark.parametrize("name", TARGETS)
def test_the_mean_is_the_mean(name, rows_each):
    target = TARGETS[name][0]
    store, context = samples.holding(np.zeros(ROWS), target, np.arange(ROWS) // rows_each if rows_each > 1 else None)
    with store as opened:
        summary = summarize_number(samples.population(opened, context, 5.0)[0], 0.02)
    assert summary.mean[0] == pytest.approx(target.mean(), rel=0.15)
    assert summary.median == pytest.approx(np.median(target), abs=0.5 if summary.is_count else 0.1)
    assert summary.zeros == pytest.approx(np.mean(target == 0), abs=0.03)


@pytest.mark.parametrize("epsilon", [1, math.inf])
@pytest.mark.parametrize("name", TARGETS)
def test_the_default_loss_follows_the_target(name, epsilon):
    target, loss = TARGETS[name]
    model = claims.fit(claims.table("counts") | {"y": target}, {"target_range": [0, 10]}, epsilon, trees=1)
    assert type(model.predictor.loss) is loss


def test_a_target_that_may_be_negative_keeps_the_squared_loss():
    assert claims.fit(claims.table("costs"), {"target_range": [-1, 50_000]}, trees=1).predictor.loss == Squared()


def test_a_tail_is_extended_past_the_noise_but_noise_alone_is_nothing():
    true = 1000 * np.exp(-0.5 * ((np.arange(20) - 6) / 1.5) ** 2)
    noise = np.random.default_rng(0).normal(0, 30, (100, 20))
    sizes = 2.0 ** np.arange(20)
    assert np.median([denoise(true + each, 30) @ sizes for each in noise]) == pytest.approx(true @ sizes, rel=0.15)
    assert not any(denoise(each, 30).any() for each in noise)


def test_a_power_law_is_extended_about_as_far_as_it_goes():
    true, sizes = 20_000 * 2 ** (-1.5 * np.arange(20)), 2.0 ** np.arange(20)
    noise = np.random.default_rng(0).normal(0, 30, (100, 20))
    unseen = [denoise(true + each, 30)[7:] @ sizes[7:] for each in noise]
    assert np.median(unseen) == pytest.approx(true[7:] @ sizes[7:], rel=0.4)


def test_the_clip_loosens_as_the_noise_falls():
    totals = np.array([[1, 1000], [10, 100], [100, 10], [1000, 1]], float)
    assert cut_off(totals, 100) == 900
    assert best_clip(totals, 300, 1) < best_clip(totals, 10, 1) < best_clip(totals, 0.01, 1) == pytest.approx(1000)
