"""Scores that are fitted on users who are set aside, and scores that read other outputs than probabilities."""

import math

import attrs
import numpy as np
import pytest

import hedgerow
from hedgerow import HedgerowError, conformal, scores
from hedgerow_core import hookimpl


@attrs.frozen
class Remembering:
    """Keeps the rows that it is fitted on, and scores them as perfect: fatal, if they also set the threshold."""

    aside: float = 0.25
    seen: tuple[float, ...] = ()

    def nonconformity(self, prob, u):
        return (1 - prob) * ~np.isin(prob[:, :1], self.seen)

    def fit(self, sample):
        return attrs.evolve(self, seen=tuple(sample.reveal().outputs[:, 0].tolist()))


@attrs.frozen
class Chances:
    def validate(self, prob):
        if prob.max() > 1:
            raise HedgerowError("chances are at most 1")

    def nonconformity(self, prob, u):
        return 1 - prob


class Package:
    hedgerow_scores = hookimpl(lambda self: {"remembering": Remembering, "chances": Chances})


REGISTRY = hedgerow.Registry({"mine": Package()})


def sample(rows, classes, seed, tail=0.0):
    """Logits and labels. With a `tail`, the model spreads that much over classes that never occur."""
    rng = np.random.default_rng(seed)
    logits = 4 * rng.normal(size=(rows, classes))
    prob = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    y = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    weight = tail * rng.random((rows, 1))
    return logits, (1 - weight) * prob + weight / classes, y


@pytest.mark.parametrize("aside", [0.25, 0.6])
def test_users_who_fit_a_score_set_no_threshold(aside, tmp_path):
    _, prob, y = sample(2000, 3, 0)
    blank = conformal("remembering", "marginal", seed=0, aside=aside, registry=REGISTRY)
    blank.calibrate(prob, y).save(tmp_path / "sets.json")
    calibration = hedgerow.load(tmp_path / "sets.json", REGISTRY).calibration
    kept = calibration.thresholds.parts[0].scores
    assert len(calibration.scorer.score.seen) == 2000 - len(kept) == pytest.approx(2000 * aside, rel=0.1)
    assert kept.min() > 0


def test_a_fit_cannot_reveal_under_privacy():
    with pytest.raises(HedgerowError, match="raw values"):
        conformal("remembering", privacy={"epsilon": 1}, registry=REGISTRY).calibrate(*sample(100, 3, 0)[1:])


@pytest.mark.parametrize("epsilon", [math.inf, 2])
def test_raps_tunes_its_penalty(epsilon):
    calibration, test = sample(8000, 30, 0, tail=0.8)[1:], sample(4000, 30, 1, tail=0.8)[1:]
    privacy = {"epsilon": epsilon, "noise_seed": 0}
    plain, tuned = (
        conformal("raps", privacy=privacy, seed=0, penalty=0, tune=tune).calibrate(*calibration)
        for tune in (False, True)
    )
    figures = tuned.evaluate(*test)
    assert figures["coverage"] > 0.885 and figures["set_size"] < 0.7 * plain.evaluate(*test)["set_size"]
    assert tuned.calibration.scorer.score.penalty > 0 and tuned.privacy.epsilon == pytest.approx(epsilon, abs=1e-4)


def test_a_spec_sets_users_aside_from_its_holdout():
    _, prob, y = sample(6000, 3, 0)
    data = {"target": "y", "classes": [0, 1, 2], "features": {name: {"min": 0, "max": 1} for name in "abc"}}
    section = {"score": {"use": "raps", "tune": True}, "holdout": 0.4}
    pipeline = hedgerow.build({"data": data, "privacy": {"epsilon": 2, "noise_seed": 0}, "conformal": section})
    model = pipeline.fit(prob, y)
    assert pipeline.spec.holdouts == pytest.approx({"calibrate": 0.3, "tune": 0.1})
    assert {release.stage for release in model.privacy.releases} == {"train", "tune", "calibrate"}
    assert model.privacy.epsilon == pytest.approx(2, abs=1e-4) and model.evaluate(prob, y)["coverage"] > 0.88


def test_energy_gives_unfamiliar_rows_larger_sets():
    logits, _, y = sample(4000, 10, 0)
    fitted = conformal("energy", "marginal", seed=0).calibrate(logits, y)
    assert fitted.evaluate(logits, y)["coverage"] == pytest.approx(0.9, abs=0.001)
    assert fitted.predict_set(logits - 4).sum() > 1.5 * fitted.predict_set(logits).sum()
    warmer = conformal("energy", "marginal", seed=0, temperature=5).calibrate(logits, y)
    assert (warmer.predict_set(logits) != fitted.predict_set(logits)).any()
    with pytest.raises(HedgerowError, match="NaN"):
        fitted.predict_set(np.full((1, 10), np.nan))


def test_validate_replaces_the_check_that_rows_sum_to_one():
    blank = conformal("chances", "marginal", registry=REGISTRY)
    assert blank.calibrate([[0.9, 0.8]] * 9, [0] * 9).predict_set([[0.95, 0.95]]).all()
    with pytest.raises(HedgerowError, match="at most 1"):
        blank.calibrate([[2, 0]], [0])


def test_probabilities_that_were_cut_to_bfloat16_are_accepted():
    _, prob, y = sample(5000, 4, 0)
    cut = (prob.astype(np.float32).view(np.uint32) & 0xFFFF0000).view(np.float32)
    assert np.abs(cut.sum(axis=1) - 1).max() > 0.005
    assert conformal("aps", "marginal").calibrate(cut, y).evaluate(cut, y)["coverage"] >= 0.9


def test_the_plain_functions_take_any_sum_and_a_score_s_options():
    assert scores.all_class_nc_scores(np.linspace(1, 0.5, 30)[None], "aps", randomize=False)[0, -1] == pytest.approx(
        22.5
    )
    assert scores.true_class_nc_scores([[0.6, 0.4]], [1], "raps", randomize=False, penalty=1) == pytest.approx([2])
    with pytest.raises(HedgerowError, match="did you mean 'penalty'"):
        scores.all_class_nc_scores([[0.6, 0.4]], "raps", penalti=1)
