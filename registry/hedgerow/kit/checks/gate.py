"""Checks of the plugins on the rows' side of the gate."""

from contextlib import nullcontext
from itertools import product
from typing import Any

import attrs
import numpy as np

from hedgerow.kit.checks.demands import require
from hedgerow.kit.checks.samples import sample_data, sample_table
from hedgerow.kit.checks.statistics import check_statistic
from hedgerow.kit.checks.trial import Trial
from hedgerow.spec import DataSpec
from hedgerow.tables import read_rows
from hedgerow_core import Backend, BackendContext, Contribution, Layout, Query, Release, Rows, Schema, traits
from hedgerow_core.privacy.store import Secret

_DRAWS = 400_000
_STEPS = 1000  # the sensitivity at which noise is tried


@attrs.frozen
class Excessive:
    """A statistic that puts every user far past its bound, so that a missing or wrong clip shows."""

    def layout(self) -> Layout:
        return Layout(bound=1.0, width=2)

    def contribute(self, rows: Rows) -> Contribution:
        return Contribution(np.stack([10 + rows.target, rows.target], axis=1))


def check_lone_statistic(trial: Trial) -> None:
    check_statistic(trial.plugin, read_rows(sample_table(0), _schema(trial)), trial.registry)


def check_mechanism(trial: Trial) -> None:
    mechanism = trial.plugin
    for epsilon, delta in product((0.1, 1.0, 8.0), (1e-9, 1e-5)):
        spent = mechanism.epsilon(mechanism.capacity(epsilon, delta), delta)
        require(abs(spent / epsilon - 1) < 1e-4, f"epsilon is not the inverse of capacity: {epsilon} gives {spent}")
    one, same, other = (mechanism.noise((3, 50), 100.0, bytes([key] * 32)) for key in (1, 1, 2))
    require(one.shape == (3, 50) and one.dtype == np.int64, "noise must be int64, in the shape that is asked for")
    require((one == same).all() and (one != other).any(), "noise must follow from the key, and differ with it")
    draws = mechanism.noise((_DRAWS,), _STEPS, bytes(32))
    require(np.mean(draws > _STEPS * mechanism.tail(0.01)) < 0.0115, "noise exceeds its tail too often")
    for releases in (1, 4):
        _check_leak(mechanism, releases)
    trial.train(privacy={"mechanism": mechanism})


def check_backend(trial: Trial) -> None:
    """Its sums must be those of `local`: to the last step, unless it adds the noise itself."""
    table, local = sample_table(0), trial.registry.load("local", Backend)
    holdouts = dict.fromkeys(("calibrate", "evaluate", "tune"), 0.2)
    context = BackendContext(
        _schema(trial), holdouts, Secret.from_seed(1), Secret.from_seed(2), read_rows, trial.registry
    )
    hold = traits.Backend.of(trial.plugin).hold or nullcontext
    with hold(table) as held, trial.plugin.open(held, context) as store, local.open(table, context) as reference:
        for index, (stage, multiplier, rate) in enumerate(product(("train", *holdouts), (0.0, 1.0), (1.0, 0.5))):
            query = Query(Excessive(), Release("check", stage, multiplier, rate), index)
            (given,), (wanted,) = store.total([query]), reference.total([query])
            require(given.steps.shape == wanted.steps.shape, "a sum must have the shape of its layout")
            noise = multiplier * query.statistic.layout().sensitivity * given.draws**0.5
            gap, what = np.abs(given.steps - wanted.steps).max(), "clipped" if multiplier else "exact"
            require(gap <= 6 * noise, f"the {what} sum of stage {stage!r} at sample rate {rate} differs from local's")
            require(gap or not noise, "a sum is said to be noisy, but is exact")
    trial.train(backend=trial.plugin)


def _check_leak(mechanism: Any, releases: int) -> None:
    """Tell a user's presence by the sum of the releases. A large delta makes a breach frequent enough to see."""
    epsilon, delta = 1.0, 0.02
    scale = _STEPS * mechanism.noise_multiplier(mechanism.capacity(epsilon, delta) / releases)
    without = np.sort(mechanism.noise((_DRAWS // releases, releases), scale, bytes(32)).sum(axis=1))
    above = 1 - np.searchsorted(without, without - releases * _STEPS) / len(without)
    leak = np.max(above - np.exp(epsilon) * (1 - np.searchsorted(without, without) / len(without)))
    require(leak < 1.25 * delta, f"too little noise for {releases} release(s): delta is {leak:.3f}, not {delta}")


def _schema(trial: Trial) -> Schema:
    data: DataSpec = trial.registry.load(sample_data("two classes"), DataSpec)
    return data.schema()
