"""Which rows train, and which calibrate."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, check_cv
from sklearn.utils.metadata_routing import get_routing_for_object

from hedgerow.sklearn.inputs import as_our_errors
from hedgerow.spec import PrivacySpec
from hedgerow_core import Array, HedgerowError
from hedgerow_core.privacy.split import split_users
from hedgerow_core.privacy.store import Secret


def hold_out(users: Array, share: float, budget: PrivacySpec, seed: int | None) -> tuple[Array, Array]:
    """The rows that train and those that calibrate, with each user on one side.

    Under privacy each user is assigned by a secret key, so that nobody's side depends on who else is there.
    """
    ids, owner = (users, slice(None)) if (users[1:] > users[:-1]).all() else np.unique(users, return_inverse=True)
    if len(ids) < 2:
        raise HedgerowError(f"{len(ids)} sample or user is too few to both train and calibrate")
    if budget.on:
        held = split_users(ids, [share], Secret.from_seed(budget.noise_seed)) == 0
    else:
        held = np.random.default_rng(seed).permutation(len(ids)) < min(math.ceil(share * len(ids)), len(ids) - 1)
    return np.flatnonzero(~held[owner]), np.flatnonzero(held[owner])


def folds(
    cv: Any, X: Any, y: Array, users: Array | None, seed: int | None, **arguments: Any
) -> list[tuple[Array, Array]]:
    """For each fold of CV+, the rows that train and those that calibrate. `arguments` go to the splitter.

    `users` stand in for the splitter's groups. One random row of each calibrates, since their rows are not independent.
    """
    if users is not None:
        arguments = {"groups": users} | arguments
    if "groups" not in arguments and get_routing_for_object(cv).consumes("split", ["groups"]):
        raise HedgerowError(f"{type(cv).__name__} needs each row's group: fit(X, y, groups=...)")
    with as_our_errors():
        if isinstance(cv, Integral):
            cv = (GroupKFold if "groups" in arguments else KFold)(cv, shuffle=True, random_state=seed)
        splits = list(check_cv(cv).split(X, y, **arguments))
    left_out = np.sort(np.concatenate([[], *(held for _, held in splits)]))
    if not np.array_equal(left_out, np.arange(len(y))) or any(np.isin(held, train).any() for train, held in splits):
        raise HedgerowError("CV+ needs a cv that leaves each row out exactly once, such as KFold or LeaveOneOut")
    if users is None:
        return splits
    if any(np.isin(users[held], users[train]).any() for train, held in splits):
        raise HedgerowError("this cv parts the rows of a user; use a number of folds, or a splitter such as GroupKFold")
    order = np.random.default_rng(seed).permutation(len(y))
    chosen = order[np.unique(users[order], return_index=True)[1]]
    return [(train, np.intersect1d(held, chosen)) for train, held in splits]
