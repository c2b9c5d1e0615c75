"""The audit passes what is sound, and catches each planted fault."""

import json
import math
import re
from types import SimpleNamespace

import attrs
import numpy as np
import pytest
from scipy.stats import norm

from hedgerow import HedgerowError, Registry
from hedgerow.audit import audit
from hedgerow.audit.verdict import lower_bound
from hedgerow.cli import main
from hedgerow.fit import pipeline
from hedgerow_core import Contribution, Layout, hookimpl
from hedgerow_core.privacy.budget import Budget
from hedgerow_plugins.backends import local
from hedgerow_plugins.clipping import sums
from hedgerow_plugins.mechanisms.gaussian import Gaussian

STUMP = {"grower": "greedy", "trees": 1, "depth": 1}
FEATURES = {"age": {"min": 0, "max": 90}, "job": {"categories": ["cook", "nurse"]}}


def spec(epsilon=1.0, model=STUMP, features=FEATURES, user=None, **sections):
    data = {"target": "ill", "classes": ["no", "yes"], "features": features, "user": user}
    return {"data": data, "privacy": {"epsilon": epsilon}, "model": model, **sections}


def found(result, words):
    return not result.passed and any(words in fault for fault in result.faults)


@pytest.mark.parametrize("epsilon", [0.5, 4.0])
def test_the_bound_is_sound_and_tight_for_one_gaussian_release(epsilon):
    rng, rate = np.random.default_rng(0), norm.cdf(math.sqrt(Gaussian().capacity(epsilon, 1e-5)) / 2)
    guesses = zip(rng.binomial(5000, rate, 300), rng.binomial(5000, 1 - rate, 300), strict=True)
    bounds = np.array([[lower_bound(*said, 5000, 1e-5, 0.05, kind) for kind in (None, Gaussian())] for said in guesses])
    assert (bounds[:, 0] <= bounds[:, 1]).all() and np.mean(bounds[:, 1] > epsilon) <= 0.05
    assert np.median(bounds[:, 1]) > 0.4 * epsilon and np.median(bounds[:, 0]) > 0


def test_perfect_guesses_give_the_clopper_pearson_limit():
    rate = 0.025 ** (1 / 100)
    assert lower_bound(100, 0, 100, 0.0, 0.05) == pytest.approx(math.log(rate / (1 - rate)))
    assert lower_bound(50, 50, 100, 1e-5, 0.05) == lower_bound(0, 100, 100, 1e-5, 0.05) == 0


def test_a_sound_fit_passes_in_every_stage_with_runs_enough_to_fail():
    stages = {"conformal": {"score": {"use": "raps", "tune": True}, "holdout": 0.6}, "evaluation": {"holdout": 0.2}}
    result = audit(spec(1.0, STUMP | {"grower": "random"}, **stages), runs=11, users=100)
    assert result.passed and result.ceiling > result.claimed
    assert {each.stage for each in result.guesses} == {"train", "calibrate", "tune", "evaluate"}


COUNTS = {"target": "n", "target_range": [0, 9], "exposure": "years", "sample_weight": "w", "features": {"day": "date"}}
CLUSTER = {"calibrator": {"use": "cluster", "reference": [[10.0], [80.0]]}, "embedding": "age"}
FOUND = {"age": "number", "job": "category"}


@pytest.mark.parametrize(
    ("audited", "release"),
    [
        (spec(8.0, {"trees": 2}, FOUND, conformal={}, decision={"positive": "yes", "recall": 0.9}), "curves"),
        (spec(8.0, STUMP | {"validation_cohort": 1e6}, FOUND, conformal=CLUSTER), "validation"),
        (spec(8.0, STUMP, FOUND, conformal={"calibrator": "per_group", "group": "job"}), "labels of job"),
        (spec(8.0, {"trees": 2, "loss": "poisson"}, conformal={}, evaluation={}) | {"data": COUNTS}, "metrics"),
        (spec(20.0, "hybrid"), "network"),
    ],
    ids=["smooth", "greedy", "per_group", "exposure", "hybrid"],
)
def test_each_learner_and_private_calibrator_shows_no_fault(audited, release):
    """One run bounds nothing, but every canary is fitted, weighed and replayed in search of a fault."""
    result = audit(audited, runs=1, users=600)
    assert not result.faults and release in result.releases


def test_a_network_whose_gradients_pass_their_bound_is_caught(monkeypatch):
    summed = sums.sum_products
    monkeypatch.setattr(sums, "sum_products", lambda *given: 3 * summed(*given))
    assert found(audit(spec(20.0, "hybrid"), runs=1, users=600), "moved 'network' by more than the bound")


def test_the_attack_has_power_against_a_sound_fit():
    result = audit(spec(20.0, user="id"), runs=60, users=100)
    assert result.passed and 5 < result.lower_bound < 20


def test_noise_ten_times_too_small_is_caught(monkeypatch):
    noise = Gaussian.noise
    monkeypatch.setattr(Gaussian, "noise", lambda self, shape, scale, key: noise(self, shape, scale / 10, key))
    result = audit(spec(), runs=40, users=100)
    assert result.lower_bound > 1 and found(result, "noise is smaller")


def test_clipping_rows_in_place_of_users_is_caught(monkeypatch):
    monkeypatch.setattr(local, "cut_blocks", lambda rows, *_: [rows])
    result = audit(spec(user="id"), runs=20, users=100)
    assert result.lower_bound > 1 and found(result, "more than the bound")


def test_bounds_read_from_the_data_are_caught(monkeypatch):
    def complete(spec, schema, holdouts, runner):
        age = attrs.evolve(schema.features[0], min=0.0, max=float(np.nanmax(runner.table["age"])))
        return attrs.evolve(schema, features=(age,))

    monkeypatch.setattr(pipeline, "_complete", complete)
    result = audit(spec(features={"age": "number"}), runs=12, users=100)
    assert result.lower_bound > 1 and found(result, "other than through the noisy answers")


@pytest.mark.parametrize(("section", "stage"), [("conformal", "calibrate"), ("evaluation", "evaluate")])
def test_a_held_out_user_who_also_trains_is_caught(monkeypatch, section, stage):
    split = local.split_stages

    def overlapping(rows, context):
        return split(rows, context) | {"train": split(rows, attrs.evolve(context, holdouts={}))["train"]}

    monkeypatch.setattr(local, "split_stages", overlapping)
    assert found(audit(spec(**{section: {}}), runs=1, users=100), f"more than one stage: train and {stage}")


def test_a_release_left_out_of_the_ledger_is_caught(monkeypatch):
    charge = Budget.charge
    monkeypatch.setattr(Budget, "charge", lambda self, paid: charge(self, [r for r in paid if r.name != "leaves"]))
    assert found(audit(spec(), runs=1, users=100), "missing from the ledger")


@attrs.frozen
class Centred:
    """A faulty score: each row's result depends on its batch."""

    def nonconformity(self, prob, u):
        return 1 - prob + 0.1 * (len(prob) % 2)


@attrs.frozen
class Peek:
    """A faulty statistic: it keeps what it saw."""

    seen: list[float] = attrs.Factory(list)

    def layout(self):
        return Layout(1.0)

    def contribute(self, rows):
        self.seen.append(len(rows))
        return Contribution(np.ones((len(rows), 1)))


@attrs.frozen
class Counted:
    users: float

    def predict(self, features):
        return np.full((len(features), 2), 0.5)


@attrs.frozen
class Counter:
    peeks: bool = False

    def fit(self, population, task):
        answer = population.ask(statistic := Peek(), 1.0)
        return Counted(statistic.seen[-1] if self.peeks else float(answer.total.sum()))


STRANGER = SimpleNamespace(
    hedgerow_scores=hookimpl(lambda: {"centred": Centred}),
    hedgerow_learners=hookimpl(lambda: {"counter": Counter}),
    hedgerow_fitted=hookimpl(lambda: {"counted": Counted}),
)


def test_a_strangers_plugins_are_audited_like_any_other():
    def attack(runs, **sections):
        return audit(spec(**sections), runs, users=100, confidence=0.999, registry=Registry({"stranger": STRANGER}))

    honest = attack(300, epsilon=8.0, model="counter")
    assert honest.passed and honest.lower_bound > 4
    assert attack(20, model={"use": "counter", "peeks": True}).lower_bound > 1
    assert found(attack(1, model="counter", conformal={"score": "centred"}), "more than the bound")


@pytest.mark.parametrize(
    ("faulty", "options", "message"),
    [
        (spec(math.inf), {}, "no claim"),
        (spec(), {"runs": 0}, "runs"),
        (spec() | {"data": {"target": "ill", "features": FEATURES}}, {"users": 5}, "try more users"),
    ],
)
def test_an_audit_that_would_show_nothing_is_refused(faulty, options, message):
    with pytest.raises(HedgerowError, match=message):
        audit(faulty, **options)


def test_the_command_needs_no_data_and_fails_with_the_audit(tmp_path, capsys, monkeypatch):
    ledger = {"file": "people.ledger", "epsilon": 1.0}
    (tmp_path / "spec.json").write_text(json.dumps(spec(backend="dask", privacy={"epsilon": 1.0, "ledger": ledger})))
    command = ["audit", str(tmp_path / "spec.json"), "--runs", "2", "--users", "50"]
    assert main(command) == 0
    assert re.search("(?s)Passed: the spec claims epsilon 1,.*raise --runs", capsys.readouterr().out)
    assert not (tmp_path / "people.ledger").exists()
    monkeypatch.setattr(Gaussian, "noise", lambda self, shape, scale, key: np.zeros(shape, np.int64))
    assert main([*command, "--json"]) == 1 and not json.loads(capsys.readouterr().out)["passed"]
