"""Each user is in one stage."""

import pickle
import tracemalloc

import attrs
import numpy as np
import pytest

import hedgerow
import samples
from hedgerow_core import BackendContext, Column, Rows, Schema
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.backends.fingerprint import fingerprint
from hedgerow_plugins.clipping.users import split_stages

USERS = np.tile(np.arange(10_000, dtype=np.uint64), 2)


def users_by_stage(holdouts):
    rows = Rows(np.zeros((len(USERS), 1), np.float32), np.zeros(len(USERS)), USERS)
    context = BackendContext(Schema((Column("x"),), Column("y"), "id"), holdouts, Secret.from_seed(0), *[None] * 3)
    return {stage: set(part.user.tolist()) for stage, part in split_stages(rows, context).items() if len(part)}


def test_the_stages_share_out_whole_users():
    stages = users_by_stage({"evaluate": 0.1, "calibrate": 0.2})
    sizes = {stage: len(users) for stage, users in stages.items()}
    assert sizes == pytest.approx({"train": 7000, "calibrate": 2000, "evaluate": 1000}, abs=120)
    assert sum(sizes.values()) == len(set().union(*stages.values())) == 10_000
    assert stages["calibrate"] == users_by_stage({"calibrate": 0.2})["calibrate"]


def test_each_users_rows_lie_together_in_their_first_order():
    users = np.random.default_rng(0).choice(np.array([0, 1, 7, 2**63, 2**64 - 1], np.uint64), 5000)
    rows = Rows(np.zeros((len(users), 1), np.float32), np.arange(5000.0), users)
    context = BackendContext(Schema((Column("x"),), Column("y"), "id"), {}, Secret(), *[None] * 3)
    assert np.array_equal(split_stages(rows, context)["train"].target, np.argsort(users, kind="stable"))


def test_each_column_of_a_target_is_prepared_for_training_by_its_own_rules():
    further = Column("event", "category", categories=(0, 1), found=True), Column("free")
    schema = Schema((Column("x"),), Column("time", min=0, max=10), further=further)
    target = np.array([[12, 1, -99], [5, np.nan, 0], [-1, 0, 99]])
    rows = Rows(np.zeros((3, 1), np.float32), target, np.arange(3, dtype=np.uint64))
    train = split_stages(rows, BackendContext(schema, {}, Secret(), *[None] * 3))["train"]
    assert train.target.tolist() == [[10, 1, -99], [0, 0, 99]]
    assert fingerprint([rows], schema) != fingerprint([attrs.evolve(rows, target=target * [1, 1, 2])], schema)


def test_one_stage_can_take_everybody():
    assert list(users_by_stage({"evaluate": 1.0})) == ["evaluate"]
    assert list(users_by_stage({})) == ["train"]


def test_a_stage_reads_its_own_features_and_travels_without_the_others():
    users = np.arange(300_000, dtype=np.uint64)
    rows = Rows(np.column_stack([users, -1.0 * users]).astype(np.float32), np.zeros(len(users)), users)
    context = BackendContext(
        Schema((Column("a"), Column("b")), Column("y")), {"calibrate": 0.01}, Secret(), *[None] * 3
    )
    stages = split_stages(rows, context)
    assert len(pickle.dumps(stages["calibrate"])) < rows.features.nbytes / 10
    for part in (stages["train"], stages["train"].take(slice(5, 9)), pickle.loads(pickle.dumps(stages["calibrate"]))):
        assert np.array_equal(part.map_features(lambda features: -features[:, 1]), part.user)
        assert np.array_equal(part.features[:, 0], part.user)


@pytest.mark.parametrize("privacy", [samples.OFF, samples.private()], ids=["exact", "private"])
def test_holding_users_out_copies_no_features(privacy):
    X, y = samples.arrays(200_000, features=60)
    X, pipeline = X.astype(np.float32), hedgerow.build(samples.spec(60, privacy=privacy, trees=6) | {"conformal": {}})
    pipeline.fit(X[:60_000], y[:60_000])
    tracemalloc.start()
    pipeline.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.2 * X.nbytes


def test_a_default_private_fit_keeps_one_stages_work_and_one_copy_of_its_bins():
    X, y = samples.arrays(300_000, features=28)
    document = {"data": samples.spec(28)["data"], "privacy": samples.private() | {"delta": 1e-8}}
    document["conformal"] = {"holdout": 0.2}
    X, pipeline = X.astype(np.float32), hedgerow.build(document | {"backend": {"threads": 1}})
    pipeline.fit(X, y)
    tracemalloc.start()
    pipeline.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.55 * X.nbytes
