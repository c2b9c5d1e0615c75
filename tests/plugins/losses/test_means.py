"""The losses with a log link."""

import math

import attrs
import numpy as np
import pytest
from sklearn.metrics import mean_tweedie_deviance

import claims
import hedgerow
from hedgerow import HedgerowError
from hedgerow_core.losses import has_log_link
from hedgerow_plugins.losses.classes import Logistic
from hedgerow_plugins.losses.means import Gamma, Poisson, Tweedie
from hedgerow_plugins.losses.values import Squared

LOSSES = [Poisson(), Tweedie(), Tweedie(1.1), Gamma()]
MARGINS, TARGET = np.linspace(-2, 2, 9)[:, None], np.array([0, 0, 1, 0.5, 3, 0, 9, 2, 0.1])


@pytest.mark.parametrize("loss", LOSSES, ids=repr)
def test_the_deviance_is_scikit_learns_and_the_gradients_are_its_derivatives(loss):
    target = TARGET + (loss.power == 2)

    def half(shift):
        return loss.deviance(loss.link(MARGINS + shift)[:, 0], target) / 2

    assert 2 * half(0).mean() == pytest.approx(mean_tweedie_deviance(target, np.exp(MARGINS[:, 0]), power=loss.power))
    gradients, hessians = loss.gradients(MARGINS, target)
    assert gradients[:, 0] == pytest.approx((half(1e-4) - half(-1e-4)) / 2e-4, abs=1e-5)
    assert hessians[:, 0] == pytest.approx((half(1e-3) - 2 * half(0) + half(-1e-3)) / 1e-6, rel=1e-4)


def test_a_log_link_is_told_from_others():
    assert [has_log_link(loss) for loss in (Poisson(), Gamma(), Squared(), Logistic())] == [True, True, False, False]


@pytest.mark.parametrize("epsilon", [1, math.inf])
@pytest.mark.parametrize("loss", ["poisson", "tweedie", "gamma"])
def test_amounts_are_learnt_in_any_currency(loss, epsilon):
    rows = claims.table("counts", 8000)
    amounts = rows["mean"] * np.random.default_rng(1).gamma(2, 0.5, 8000)
    for unit in (1e-3, 1e6):
        model = claims.fit(rows | {"y": amounts * unit}, {"target_range": [0, 2 * unit]}, epsilon, loss=loss, trees=20)
        assert np.mean(np.abs(model.predict(rows) / unit / rows["mean"] - 1)) < 0.13


@pytest.mark.parametrize("option", [{"power": 1.1}, {"scale": 1e6}], ids=str)
def test_each_option_of_tweedie_changes_the_model(option):
    rows, data = claims.table("costs", 2000), claims.TARGETS["costs"]
    fits = [claims.fit(rows, data, math.inf, trees=3, loss={"use": "tweedie", **each}) for each in ({}, option)]
    assert not np.allclose(fits[0].predict(rows), fits[1].predict(rows), rtol=0.05)


@pytest.mark.parametrize("data", [{"target_range": [-1, 5]}, {"classes": [0, 1]}], ids=str)
def test_a_target_that_cannot_have_a_log_link_is_refused(data):
    with pytest.raises(HedgerowError, match="the loss 'poisson' needs"):
        hedgerow.build(claims.spec(data, loss="poisson"))


def test_gamma_refuses_a_target_that_is_often_zero():
    with pytest.raises(HedgerowError, match=r"about 9\d% of the targets are 0; use 'tweedie'"):
        claims.fit(claims.table("costs"), claims.TARGETS["costs"], loss="gamma")


@attrs.frozen
class Textbook:
    """A Poisson loss with no safeguards, as another package might write it."""

    def start(self, summary):
        return np.log(summary.mean)

    def scales(self, summary):
        return 3 * summary.spread, float(summary.mean[0])

    def gradients(self, margins, target):
        return np.exp(margins) - target[:, None], np.exp(margins)

    def link(self, margins):
        return np.exp(margins)


@pytest.mark.parametrize("epsilon", [2, math.inf])
@pytest.mark.parametrize(
    "model", [{"grower": "smooth"}, {"grower": "greedy", "l2": 0, "learning_rate": 1, "trees": 3}], ids=str
)
def test_newton_steps_are_bounded_for_any_loss(model, epsilon, monkeypatch):
    for name in ("start", "scales", "gradients", "link"):
        monkeypatch.setattr(Poisson, name, vars(Textbook)[name])
    rows = claims.table("counts", rate=0.02)
    rows["y"] = np.where(rows["x"] > 0.99, 9, rows["y"])
    fitted = claims.fit(rows, {"target_range": [0, 1000]}, epsilon, loss="poisson", **model)
    assert fitted.predict(rows).max() < 50
    assert fitted.predict(rows).mean() == pytest.approx(rows["y"].mean(), rel=0.15)
