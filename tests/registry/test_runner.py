"""The runner, and the defaults that follow its count of the users."""

import math
import warnings
from contextlib import contextmanager

import attrs
import numpy as np
import pytest

import hedgerow
from hedgerow import runner as runner_module
from hedgerow.discovery.registry import installed
from hedgerow.ledger import Ledger
from hedgerow.runner import Runner, Step
from hedgerow.spec import PrivacySpec
from hedgerow.spec.sizing import default_delta
from hedgerow_core import Column, HedgerowError, Schema
from hedgerow_plugins.backends.local import Local
from hedgerow_plugins.mechanisms.gaussian import Gaussian
from hedgerow_plugins.statistics.counts import Count

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")

SCHEMA = Schema((Column("x", min=0, max=1),), Column("y", "category", categories=(0, 1)))
DATA = {"target": "y", "classes": [0, 1], "features": {"x": {"min": 0, "max": 1}}}


def table(rows):
    return {"x": np.arange(rows) / rows, "y": np.arange(rows) % 2, "id": np.arange(rows) // 10}


def start(rows=4000, backend=None, **privacy):
    budget = PrivacySpec.of({"epsilon": 1.0, "noise_seed": 0} | privacy, installed())
    return Runner("survey", table(rows), SCHEMA, budget, installed(), backend=backend)


def count(users, done):
    return users.ask(Count(), users.remaining).total.item()


def pipeline(privacy=(), data=(), **sections):
    privacy = {"epsilon": 1.0, "noise_seed": 0, **dict(privacy)}
    model = {"grower": "random", "trees": 1}
    return hedgerow.build({"data": DATA | dict(data), "privacy": privacy, "model": model, **sections})


@attrs.frozen
class Capped:
    rounds: int

    @contextmanager
    def open(self, table, context):
        with Local().open(table, context) as store:
            yield attrs.evolve(store, rounds=self.rounds)


def test_stages_of_any_name_each_get_their_own_users_and_a_whole_budget():
    steps = [Step(stage, stage, count) for stage in ("train", "audit")]
    steps.append(Step("all", "train", lambda users, done: done["train"] + done["audit"]))
    with start(delta=1e-5) as runner:
        done = runner.run(SCHEMA, {"audit": 0.25}, steps)
    assert done["audit"] == pytest.approx(1000, abs=100) and done["all"] == pytest.approx(4000, abs=25)
    assert runner.spent.epsilon == 1


def test_each_step_leaves_the_later_ones_their_round_trips():
    def greedy(users, done):
        trips = users.rounds_left
        for _ in range(trips):
            users.ask(Count(), 0.01)
        with pytest.raises(HedgerowError, match="more round trips"):
            users.ask(Count(), 0.01)
        return trips

    steps = [Step("a", "train", greedy), Step("b", "train", lambda *_: 0, 2), Step("c", "train", greedy, 3)]
    with start(backend=Capped(9)) as runner:
        assert runner.run(SCHEMA, {}, steps) == {"a": 4, "b": 0, "c": 5}


def test_every_stage_pays_for_the_count_of_all_users():
    with start() as runner:
        assert runner.count(SCHEMA, {}) == pytest.approx(4000, abs=250)
        runner.run(SCHEMA, {"calibrate": 0.5}, [Step("count", "calibrate", count)])
    first, second = runner.spent.releases
    assert (first.stage, second.stage, runner.spent.epsilon) == ("train", "calibrate", 1)
    assert first.noise_multiplier**-2 + second.noise_multiplier**-2 <= Gaussian().capacity(1, 1e-5)


def test_no_later_answer_shares_the_noise_of_the_count():
    with start() as runner:
        first = runner.count(SCHEMA, {})
        step = Step("again", "train", lambda users, done: users.ask(Count(), 0.005 / 0.995).total.item())
        assert abs(runner.run(SCHEMA, {}, [step])["again"] - first) > 1


def test_holdouts_fall_with_the_users_and_rise_with_what_is_asked():
    def held(users, **changes):
        return pipeline(**{"conformal": {}} | changes).spec.sized(users).holdouts["calibrate"]

    assert held(800) > held(8000) > 0.2 > held(100_000) > 0.1 > held(1_000_000) > 0.02
    for changes in (
        {"privacy": {"epsilon": 0.3}},
        {"conformal": {"alpha": 0.01}},
        {"data": {"classes": list(range(10))}},
        {"decision": {"recall": 0.9}},
    ):
        assert held(30_000, **changes) > held(30_000)
    assert held(1_000_000, conformal={"holdout": 0.3}) == 0.3
    assert pipeline(evaluation={}).spec.sized(1_000_000).holdouts["evaluate"] < 0.1


def test_a_fit_splits_by_its_count_of_users_and_reads_the_table_once(monkeypatch):
    reads, read = [], runner_module.read_rows
    monkeypatch.setattr(runner_module, "read_rows", lambda *arguments: reads.append(1) or read(*arguments))
    exact = pipeline({"epsilon": math.inf}, {"user": "id"}, conformal={})
    model = exact.fit(table(40_000))
    holdout = model.spec["conformal"]["holdout"]
    assert holdout == exact.spec.sized(4000).conformal.holdout != 0.2 and len(reads) == 1
    assert sum(users for users, _ in model.calibration.counts) == pytest.approx(4000 * holdout, rel=0.12)


@pytest.mark.parametrize(("users", "delta"), [(-5, 1e-5), (50_000, 1e-5), (60_000, 8e-6), (10**6, 5e-7), (1e20, 1e-15)])
def test_the_default_delta_is_at_most_half_of_one_in_the_users(users, delta):
    assert default_delta(users) == delta


def test_a_large_table_gets_a_lower_delta_in_its_model_and_its_new_ledger(tmp_path):
    ledger, rows = {"file": str(tmp_path / "ledger"), "epsilon": 1.0}, table(150_000)
    with warnings.catch_warnings(action="error"):
        model = pipeline({"ledger": ledger}, conformal={}).fit(rows)
        sets = hedgerow.conformal(privacy={"epsilon": 1.0}).calibrate(rows["x"], rows["y"])
    assert (model.privacy.epsilon, model.privacy.delta, sets.privacy.delta) == (1, 3e-6, 3e-6)
    assert sum(r.count / r.noise_multiplier**2 for r in sets.privacy.releases) <= Gaussian().capacity(1, 3e-6)
    with Ledger.open(ledger["file"]) as opened:
        assert (opened.spent.epsilon, opened.limit.delta) == (1, 3e-6)
    with pytest.warns(hedgerow.HedgerowWarning, match="delta 1e-05 is too large"):
        assert pipeline({"delta": 1e-5}).fit(rows).privacy.delta == 1e-5


def test_a_later_job_lowers_an_open_delta_for_a_larger_table_and_never_raises_it(tmp_path):
    def deltas(model):
        return [job.delta for job in model.privacy.jobs]

    small, large = table(2000), table(150_000)
    pipeline({}, conformal={}).fit(small).save(tmp_path / "model.json")
    model = hedgerow.load(tmp_path / "model.json")
    with warnings.catch_warnings(action="error"):
        assert deltas(model.calibrate(large).measure(large)) == [1e-5, 3e-6, 3e-6]
    assert deltas(model.calibrate(large, privacy={"delta": 1e-5})) == [1e-5, 1e-5]
    assert deltas(pipeline({}).fit(large).calibrate(small)) == [3e-6, 3e-6]


def test_a_fit_that_lowered_its_delta_resumes_for_one_charge(tmp_path):
    def crash(stage, done):
        if done > 0.3:
            raise KeyboardInterrupt

    rows = table(150_000) | {"job": np.arange(150_000) % 3}
    data = {"features": DATA["features"] | {"job": "category"}}
    charged = pipeline({"ledger": {"file": str(tmp_path / "ledger"), "epsilon": 1.0}}, data, conformal={})
    with pytest.raises(KeyboardInterrupt):
        charged.fit(rows, checkpoint=tmp_path / "fit", progress=crash)
    model = charged.fit(rows, checkpoint=tmp_path / "fit")
    with Ledger.open(tmp_path / "ledger") as opened:
        assert (opened.spent.epsilon, opened.spent.delta) == (model.privacy.epsilon, model.privacy.delta) == (1, 3e-6)
