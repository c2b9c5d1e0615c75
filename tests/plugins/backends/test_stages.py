"""Each user is in one stage."""

import numpy as np
import pytest

from hedgerow_core import BackendContext, Column, Rows, Schema, Secret
from hedgerow_plugins.backends.stages import split_stages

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


def test_one_stage_can_take_everybody():
    assert list(users_by_stage({"evaluate": 1.0})) == ["evaluate"]
    assert list(users_by_stage({})) == ["train"]
