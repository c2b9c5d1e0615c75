import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import attrs
import numpy as np
import pytest

import hedgerow
from hedgerow.checkpoint import spent
from hedgerow_core import HedgerowError
from hedgerow_core.privacy.noise import Curator
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.backends.local import LocalStore
from samples import OFF, arrays, private, spec

X, Y = arrays(3000)
UNSEEDED = {"epsilon": 1.0}


class Crash(Exception):
    pass


def calibrated(privacy, **model):
    return hedgerow.build(spec(4, 2, privacy, **model) | {"conformal": {}})


def crash(pipeline, path, after=5, table=(X, Y)):
    trips = []

    def progress(stage, done):
        trips.append(done)
        if len(trips) == after:
            raise Crash

    with pytest.raises(Crash):
        pipeline.fit(*table, checkpoint=path, progress=progress)


def saved(model, path):
    model.save(path)
    return path.read_text()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.checkpoint"


@pytest.fixture
def computed(monkeypatch):
    """The stage and index of each sum that is computed from the rows."""
    seen, total = [], LocalStore.total

    def counting(self, queries):
        seen.extend((query.release.stage, query.index) for query in queries)
        return total(self, queries)

    monkeypatch.setattr(LocalStore, "total", counting)
    return seen


@pytest.mark.parametrize(
    ("privacy", "model"), [(private(), {}), (OFF | {"noise_seed": 0}, {}), (private(), {"cohort": 1500})]
)
def test_a_resumed_fit_gives_the_model_of_an_unbroken_one(path, tmp_path, privacy, model):
    pipeline = calibrated(privacy, **model)
    for after in (2, 9):
        crash(pipeline, path, after)
    resumed = pipeline.fit(X, Y, checkpoint=path)
    assert saved(resumed, tmp_path / "a.json") == saved(pipeline.fit(X, Y), tmp_path / "b.json")


def test_no_release_is_computed_twice_and_none_is_forgotten(path, computed):
    pipeline = calibrated(UNSEEDED)
    crash(pipeline, path)
    assert 0 < spent(path).epsilon < 0.9
    assert sum(release.count for release in spent(path).releases) == len(computed)
    model = pipeline.fit(X, Y, checkpoint=path)
    assert len(set(computed)) == len(computed) == sum(release.count for release in model.privacy.releases)
    assert spent(path) == model.privacy


def test_a_finished_checkpoint_gives_its_model_again_for_nothing(path, tmp_path, computed):
    document = spec(4, 2, UNSEEDED) | {"conformal": {}}
    document["data"]["features"] |= {"x0": "number", "x1": "category"}
    table = {"x0": X[:, 0], "x1": np.where(X[:, 1] > 0, "up", "down"), "x2": X[:, 2], "x3": X[:, 3], "y": Y}
    pipeline = hedgerow.build(document | {"privacy": {"epsilon": 20.0}})
    first = saved(pipeline.fit(table, checkpoint=path), tmp_path / "a.json")
    computed.clear()
    assert saved(pipeline.fit(table, checkpoint=path), tmp_path / "b.json") == first
    assert not computed


def test_a_release_is_on_record_before_it_is_computed_and_is_charged_once(path, monkeypatch):
    pipeline = calibrated(UNSEEDED)
    with monkeypatch.context() as patch:
        patch.setattr(LocalStore, "total", lambda self, queries: (_ for _ in ()).throw(Crash))
        with pytest.raises(Crash):
            pipeline.fit(X, Y, checkpoint=path)
    assert spent(path).epsilon > 0
    assert pipeline.fit(X, Y, checkpoint=path).privacy == spent(path)


def test_a_resumed_fit_keeps_its_split_but_draws_new_noise(path, monkeypatch):
    seen, total = set(), Curator.total

    def watching(self, queries):
        if blocks := self.store.blocks.get("calibrate"):
            seen.add((np.concatenate([rows.user for rows in blocks]).tobytes(), self.noise_key.key))
        return total(self, queries)

    monkeypatch.setattr(Curator, "total", watching)
    pipeline = calibrated(UNSEEDED)
    crash(pipeline, path)
    pipeline.fit(X, Y, checkpoint=path)
    splits, noises = map(set, zip(*seen, strict=True))
    assert (len(splits), len(noises)) == (1, 2)


def test_a_checkpoint_holds_no_secret_and_no_exact_sum(path, monkeypatch):
    exact, total = [], LocalStore.total

    def watching(self, queries):
        sums = total(self, queries)
        exact.extend(each.steps.ravel().tolist() for each in sums)
        return sums

    monkeypatch.setattr(LocalStore, "total", watching)
    calibrated(private(seed=987654321)).fit(X, Y, checkpoint=path)
    key_path = path.with_name(f"{path.name}.key")
    key, held = json.loads(key_path.read_text()), path.read_bytes()
    noise = Secret.from_seed(987654321).key
    for secret in (key["split"], key["fingerprint"], noise.hex(), 'noise_seed": 987654321'):
        assert str(secret).encode() not in held
    assert noise.hex() not in key_path.read_text()
    assert key_path.stat().st_mode & 0o077 == 0
    with closing(sqlite3.connect(path)) as journal:
        answers = [each for (text,) in journal.execute("SELECT answers FROM trips") for each in json.loads(text)]
    assert len(answers) == len(exact)
    assert all(answer["draws"] == 1 and answer["steps"]["values"] not in exact for answer in answers)


@pytest.mark.parametrize(
    ("pipeline", "table", "reason"),
    [
        (lambda: calibrated(UNSEEDED, depth=2), (X, Y), "differs in model"),
        (lambda: calibrated({"epsilon": 2.0}), (X, Y), "differs in privacy"),
        (lambda: calibrated(private()), (X, Y), "privacy.noise_seed"),
        (lambda: calibrated(UNSEEDED), (X[:-1], Y[:-1]), "its rows"),
        (lambda: calibrated(UNSEEDED), (X[::-1], Y[::-1]), "its rows"),
        (lambda: calibrated(UNSEEDED), (X, np.r_[1 - Y[0], Y[1:]]), "its rows"),
    ],
)
def test_another_spec_or_table_is_refused_before_anything_is_spent(path, computed, pipeline, table, reason):
    crash(calibrated(UNSEEDED), path)
    before = spent(path)
    computed.clear()
    with pytest.raises(HedgerowError, match=reason):
        pipeline().fit(*table, checkpoint=path)
    assert not computed
    assert spent(path) == before


def test_answers_are_never_replayed_to_other_questions(path):
    pipeline = calibrated(private())
    crash(pipeline, path)
    earlier = attrs.evolve(pipeline, spec=attrs.evolve(pipeline.spec, conformal=None)).fit(X, Y)
    with pytest.raises(HedgerowError, match="other questions"):
        pipeline.fit(X, Y, checkpoint=path, warm_start=earlier, new_users=True)


def test_a_missing_or_foreign_key_is_refused(path, tmp_path):
    pipeline = calibrated(UNSEEDED)
    crash(pipeline, path)
    crash(pipeline, tmp_path / "other")
    (tmp_path / "other.key").replace(f"{path}.key")
    for each in (path, tmp_path / "other"):
        with pytest.raises(HedgerowError, match="is missing or not its own"):
            pipeline.fit(X, Y, checkpoint=each)


@pytest.mark.parametrize("content", ["somebody's own file", "", '{"split": "00", "fingerprint": 1}'])
def test_a_key_file_of_something_else_is_left_alone(path, computed, content):
    (key := path.with_name(f"{path.name}.key")).write_text(content)
    with pytest.raises(HedgerowError, match="belongs to something else"):
        calibrated(UNSEEDED).fit(X, Y, checkpoint=path)
    assert key.read_text() == content and not computed


def test_a_fit_that_spent_nothing_leaves_its_checkpoint_free(path):
    with pytest.raises(HedgerowError, match="declared classes"):
        calibrated(UNSEEDED).fit(X, Y + 1, checkpoint=path)
    assert spent(path).epsilon == 0
    calibrated(UNSEEDED, depth=2).fit(X, Y, checkpoint=path)


def test_another_file_is_refused_and_left_whole(path):
    path.write_text("age,income\n" * 100)
    with pytest.raises(HedgerowError, match="cannot use"):
        calibrated(UNSEEDED).fit(X, Y, checkpoint=path)
    assert path.read_text() == "age,income\n" * 100
    with pytest.raises(HedgerowError, match="cannot write"):
        calibrated(UNSEEDED).fit(X, Y, checkpoint=path / "below")


STALLING = """
import json, sys, hedgerow, numpy as np
def progress(stage, done):
    if done > 0.3:
        print(flush=True)
        sys.stdin.read()
rows = np.load(sys.argv[2])
hedgerow.build(json.loads(sys.argv[1])).fit(rows["X"], rows["Y"], checkpoint=sys.argv[3], progress=progress)
"""


def test_a_checkpoint_serves_one_process_at_a_time_and_outlives_a_kill(path, tmp_path):
    document = spec(4, 2, private())
    np.savez(tmp_path / "rows.npz", X=X, Y=Y)
    command = [sys.executable, "-c", STALLING, json.dumps(document), tmp_path / "rows.npz", path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        assert other.stdout.readline()
        with pytest.raises(HedgerowError, match="in use by another process"):
            hedgerow.build(document).fit(X, Y, checkpoint=path)
        other.kill()
    assert 0.3 < spent(path).epsilon < 0.9
    resumed, unbroken = (hedgerow.build(document).fit(X, Y, checkpoint=each) for each in (path, None))
    assert saved(resumed, tmp_path / "a.json") == saved(unbroken, tmp_path / "b.json")
