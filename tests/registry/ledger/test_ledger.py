import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import hedgerow
from hedgerow.cli import main
from hedgerow.ledger import Ledger, require_room
from hedgerow_core import BudgetError, HedgerowError
from hedgerow_plugins.backends.local import LocalStore

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")

ROW = np.arange(3000)
TABLE = {"x": ROW / 3000, "job": np.array(["cook", "nurse"])[ROW % 2], "id": ROW // 2, "y": ROW // 1500}
TWO_FITS = 1.4652


class Crash(Exception):
    pass


def crash(stage, done):
    if done > 0.3:
        raise Crash


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def spec(epsilon=1.0, limit=1.6, labels=False, user=None, **model):
    features = {"x": {"min": 0, "max": 1}} | ({"job": "category"} if labels else {})
    return {
        "data": {"target": "y", "classes": [0, 1], "features": features, "user": user},
        "privacy": {"epsilon": epsilon, "ledger": {"file": "people.ledger", "epsilon": limit}},
        "model": {"grower": "greedy", "trees": 2, "depth": 2, **model},
    }


def fit(*arguments, table=TABLE, checkpoint=None, progress=lambda *_: None, **options):
    return hedgerow.build(spec(*arguments, **options)).fit(table, checkpoint=checkpoint, progress=progress)


def spent():
    with Ledger.open("people.ledger") as ledger:
        return ledger.spent.epsilon


@pytest.mark.parametrize("labels", [False, True])
def test_two_fits_go_through_and_the_third_is_refused_before_a_row_is_read(labels):
    assert [fit(labels=labels).privacy.epsilon for _ in range(2)] == [1, 1]
    with pytest.raises(BudgetError, match=r"limit of epsilon 1\.6 .* 1\.46. is spent") as refusal:
        fit(labels=labels, table="no such file.csv")
    left = float(str(refusal.value).split()[-1])
    with pytest.raises(BudgetError):
        fit(left + 0.002)
    fit(left, labels=labels)
    assert 1.598 < spent() <= 1.6


@pytest.mark.parametrize("options", [{}, {"labels": True}, {"cohort": 1000}])
def test_one_fit_may_take_the_whole_limit(options):
    assert fit(1.0, 1.0, **options).privacy.epsilon == spent() == 1


def test_the_reserve_of_delta_lasts_as_long_as_the_epsilon():
    models = [fit(1.0, 4.0, labels=True, trees=1) for _ in range(11)]
    assert all(model.schema.features[1].categories == ("cook", "nurse") for model in models)
    assert 0 < sum(model.privacy.jobs[0].aside for model in models) <= 1e-7 and spent() < 4


WAITING = """
import json, sys, hedgerow, numpy as np
pipeline = hedgerow.build(json.loads(sys.argv[1]))
print(flush=True)
sys.stdin.readline()
try:
    pipeline.fit({"x": np.zeros(99), "y": np.arange(99) % 2}, progress=lambda *_: input("fitting\\n"))
except hedgerow.HedgerowError as error:
    print(type(error).__name__)
"""


def test_fits_that_start_at_once_cannot_overspend_and_a_kill_forgets_nothing():
    command, pipes = [sys.executable, "-c", WAITING, json.dumps(spec())], {"stdin": -1, "stdout": -1, "bufsize": 0}
    processes = [subprocess.Popen(command, **pipes) for _ in range(3)]
    try:
        assert all(process.stdout.readline() for process in processes)
        for process in processes:
            process.stdin.write(b"\n")
        assert sorted(process.stdout.readline().strip() for process in processes) == [b"BudgetError", *[b"fitting"] * 2]
    finally:
        for process in processes:
            process.kill()
            process.communicate()
    assert spent() == pytest.approx(TWO_FITS, abs=1e-3)


def test_a_fit_that_fails_is_charged_what_it_asked():
    for checkpoint in (None, "fit"):
        with pytest.raises(HedgerowError, match="'x'"):
            fit(table={"y": ROW % 2}, checkpoint=checkpoint)
        assert spent() == 0
    with pytest.raises(Crash):
        fit(progress=crash)
    assert 0.5 < spent() < 0.9


def test_copies_of_a_checkpoint_are_charged_once_and_get_the_same_answers(monkeypatch):
    with pytest.raises(Crash):
        fit(labels=True, checkpoint="first", progress=crash)
    assert spent() == pytest.approx(1, abs=1e-3)
    for suffix in ("", ".key"):
        shutil.copy(f"first{suffix}", f"second{suffix}")
    first = fit(labels=True, checkpoint="first")
    assert main(["budget", "people.ledger", "--limit", "30"]) == 0
    monkeypatch.setattr(LocalStore, "total", None)
    second = fit(1.0, None, labels=True, checkpoint="second")
    assert np.array_equal(first.predict_proba(TABLE), second.predict_proba(TABLE))
    assert spent() == pytest.approx(1, abs=1e-3)


def test_copies_of_an_unused_checkpoint_cannot_split_the_users_twice_for_one_charge():
    with pytest.raises(HedgerowError):
        fit(table={"y": ROW % 2}, checkpoint="first")
    shutil.copy("first", "second")
    fit(checkpoint="first")
    with pytest.raises(BudgetError, match="another copy"):
        fit(checkpoint="second")
    assert spent() == 1


def test_a_saved_model_charges_its_recalibrations_from_any_folder(tmp_path, monkeypatch):
    fit().save("model.json")
    model = hedgerow.load("model.json")
    with monkeypatch.context() as patch:
        patch.chdir(tmp_path.parent)
        model.calibrate(TABLE, new_users=True)
    assert spent() == pytest.approx(TWO_FITS, abs=1e-3)
    for privacy, refusal in [(None, "would pass"), ({"epsilon": "inf"}, "epsilon = inf")]:
        with pytest.raises(HedgerowError, match=refusal):
            model.calibrate("no such file.csv", privacy=privacy)
    Path("people.ledger").rename("moved.ledger")
    with pytest.raises(HedgerowError, match="there is no ledger"):
        model.calibrate(TABLE)
    assert not Path("people.ledger").exists()


def test_a_ledger_is_found_from_its_specs_folder():
    Path("specs").mkdir()
    Path("specs/spec.json").write_text(json.dumps(spec()))
    hedgerow.build("specs/spec.json").fit(TABLE)
    assert [str(path) for path in Path().rglob("*.ledger")] == ["specs/people.ledger"]


def test_a_spec_cannot_change_the_limit_or_the_unit():
    fit()
    for options, refusal in [({"limit": 9.0}, "a spec cannot change"), ({"user": "id"}, "protects one row")]:
        with pytest.raises(BudgetError, match=refusal):
            fit(**options)
    with pytest.raises(HedgerowError, match="epsilon = inf"):
        fit("inf")
    assert spent() == 1


def test_jobs_that_cannot_all_be_paid_for_are_refused_together():
    pipeline = hedgerow.build(spec())
    job = pipeline.spec.privacy, pipeline.spec.first_schema()
    require_room([job] * 2, pipeline.registry)
    with pytest.raises(BudgetError, match="3 of these 3 runs"):
        require_room([job] * 3, pipeline.registry)
    assert spent() == 0


def test_the_commands_run_the_cycle_and_never_write_over_the_ledger(capsys):
    Path("spec.json").write_text(json.dumps(spec()))
    pl.DataFrame(TABLE).write_csv("rows.csv")
    assert main(["fit", "spec.json", "rows.csv", "-o", "model.json"]) == 0
    for command in (["fit", "spec.json"], ["calibrate", "model.json"]):
        assert main([*command, "rows.csv", "-o", "people.ledger"]) == 1
    again = ["calibrate", "model.json", "rows.csv", "--epsilon", "0.5", "--alpha", "0.2"]
    assert main([*again, "-o", "same.json"]) == main([*again, "-o", "new.json", "--new-users"]) == 0
    same, new = hedgerow.load("same.json"), hedgerow.load("new.json")
    assert same.privacy.epsilon > 1.1 > new.privacy.epsilon and new.calibration.promise.alpha == 0.2
    capsys.readouterr()
    assert main(["budget", "people.ledger", "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert [(job["job"], job["epsilon"]) for job in facts["jobs"]] == [
        ("fit for 'y'", 1),
        *[("calibration for 'y'", 0.5)] * 2,
    ]
    assert facts["jobs"][-1]["total"] == facts["spent"] == spent() and 0.8 < facts["left"] < 1
    assert main(["budget", "people.ledger"]) == 0 and facts["jobs"][0]["time"] in capsys.readouterr().out
    assert main(["budget", "rows.csv"]) == main(["budget", "missing"]) == 1 and not Path("missing").exists()
