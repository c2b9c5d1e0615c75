"""Which rows train, and which calibrate."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import KFold, check_cv

from hedgerow.sklearn.inputs import as_our_errors
from hedgerow.spec import PrivacySpec
from hedgerow_core import Array, HedgerowError, Secret, split_users


def hold_out(users: Array, share: float, budget: PrivacySpec, seed: int | None) -> tuple[Array, Array]:
    """The rows that train and those that calibrate, with each user on one side.

    Under privacy each user tosses a secret coin, so that nobody's side depends on who else is there.
    """
    ids, owner = (users, slice(None)) if (users[1:] > users[:-1]).all() else np.unique(users, return_inverse=True)
    if len(ids) < 2:
        raise HedgerowError(f"{len(ids)} sample or user is too few to both train and calibrate")
    if budget.on:
        held = split_users(ids, [share], Secret.from_seed(budget.noise_seed)) == 0
    else:
        held = np.random.default_rng(seed).permutation(len(ids)) < min(math.ceil(share * len(ids)), len(ids) - 1)
    return np.flatnonzero(~held[owner]), np.flatnonzero(held[owner])


def folds(cv: Any, X: Any, y: Array, seed: int | None) -> list[tuple[Array, Array]]:
    with as_our_errors():
        splitter = KFold(cv, shuffle=True, random_state=seed) if isinstance(cv, Integral) else check_cv(cv)
        splits = list(splitter.split(X, y))
    left_out = np.sort(np.concatenate([[], *(held for _, held in splits)]))
    if not np.array_equal(left_out, np.arange(len(y))) or any(np.isin(held, train).any() for train, held in splits):
        raise HedgerowError("CV+ needs a cv that leaves each row out exactly once, such as KFold or LeaveOneOut")
    return splits
