import numpy as np
import pytest

import hedgerow
from hedgerow_core.privacy.noise import Curator
from hedgerow_plugins.schedules.adaptive import AdaptiveClip
from samples import fit, private, spec

ADAPTIVE = {"use": "adaptive", "base": 2.0, "least": 0.01, "rate": 1.0}


@pytest.fixture
def observed(monkeypatch):
    """The clip, and the noisy share of unclipped rows, at each round trip."""
    seen, observe = [], AdaptiveClip.observe

    def noting(self, answer):
        seen.append((self.base, answer.total.flat[1] / answer.total.sum()))
        return observe(self, answer)

    monkeypatch.setattr(AdaptiveClip, "observe", noting)
    return seen


@pytest.mark.parametrize("model", [{"grower": "smooth"}, {}, {"grower": "random"}, {"cohort": 5000}], ids=str)
@pytest.mark.parametrize("quantile", [0.3, 0.7])
def test_the_clip_settles_at_the_quantile_within_the_budget(model, quantile, observed):
    fitted = fit(0, private(3), 10_000, trees=30, clip=ADAPTIVE | {"quantile": quantile}, **model)
    clips, unclipped = np.transpose(observed)
    assert unclipped[0] > 0.95 and clips[-1] < 0.6
    assert unclipped[-8:].mean() == pytest.approx(quantile, abs=0.08)
    assert 2.97 < fitted.privacy.epsilon <= 3


def test_observing_takes_its_share_and_no_round_trip(monkeypatch):
    monkeypatch.setattr(Curator, "rounds", 23)
    releases = fit(privacy=private(), clip={"use": "adaptive", "share": 0.2}).privacy.releases
    costs = sorted({release.cost for release in releases if release.name == "leaves"})
    assert costs[0] / (costs[0] + costs[-1]) == pytest.approx(0.2)


def test_the_clip_stops_at_its_floor(observed):
    fit(0, private(3), clip={"use": "adaptive", "quantile": 0.05, "least": 0.4, "rate": 3})
    assert AdaptiveClip(base=observed[-1][0], least=0.4).current_value(None) == 0.4


@pytest.mark.parametrize("option", ["cohort", "validation_cohort"])
def test_what_is_paid_for_in_advance_cannot_observe(option):
    with pytest.raises(hedgerow.HedgerowError, match=f"model.{option} cannot observe"):
        hedgerow.build(spec(privacy=private(), **{option: "adaptive"}))
