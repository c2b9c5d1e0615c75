"""One splitter serves fits, scikit-learn and sweeps."""

import numpy as np
import pytest

from hedgerow_core.privacy.split import split_users
from hedgerow_core.privacy.store import Secret
from hedgerow_plugins.clipping.users import sample_users

USERS, SECRET = np.arange(50_000, dtype=np.uint64), Secret.from_seed(0)


def test_each_part_gets_its_share_and_another_secret_gives_other_parts():
    parts = split_users(USERS, [0.2, 0.1], SECRET)
    assert np.bincount(parts) / len(USERS) == pytest.approx([0.2, 0.1, 0.7], abs=0.006)
    assert np.mean(parts == split_users(USERS, [0.2, 0.1], Secret.from_seed(1))) == pytest.approx(0.54, abs=0.01)


def test_a_users_part_does_not_depend_on_who_else_is_there():
    some = np.random.default_rng(0).integers(len(USERS), size=1000)
    assert (split_users(USERS[some], [0.5], SECRET) == split_users(USERS, [0.5], SECRET)[some]).all()
    assert not len(split_users(USERS[:0], [0.5], SECRET))


def test_numpy_and_numba_hash_alike():
    assert ((split_users(USERS, [0.3], SECRET) == 0) == sample_users(USERS, SECRET.derive("split"), 0.3)).all()
