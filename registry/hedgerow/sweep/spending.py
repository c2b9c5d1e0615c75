"""What many fits of one table cost together."""

import math
from collections.abc import Sequence
from itertools import groupby

from hedgerow.spec import PrivacySpec
from hedgerow_core import NOT_PRIVATE, Mechanism, Privacy


def total(runs: Sequence[tuple[PrivacySpec, Privacy | None]]) -> Privacy:
    """The cost to a user who is in every run, each given by its budget and, unless it failed, what it spent.

    Runs under one mechanism compose in its own currency. Other mechanisms' epsilons and deltas are added to that,
    and so is the whole budget of a run that failed.
    """
    if not all(budget.on for budget, _ in runs):
        return NOT_PRIVATE
    parts = [(budget.epsilon, budget.delta) for budget, spent in runs if spent is None]
    finished = [(budget.mechanism, spent) for budget, spent in runs if spent is not None]
    for _, alike in groupby(sorted(finished, key=lambda run: repr(run[0])), key=lambda run: repr(run[0])):
        mechanisms, spendings = zip(*alike, strict=True)
        parts.append(_composed(mechanisms[0], spendings))
    epsilon, delta = map(sum, zip(*parts, strict=True))
    return Privacy(math.ceil(epsilon * 1e6) / 1e6, delta, all(budget.noise_seed is None for budget, _ in runs))


def _composed(mechanism: Mechanism, runs: Sequence[Privacy]) -> tuple[float, float]:
    """A user is in one stage of each run. The delta that a stage sets aside is spent anew each time."""
    if len(runs) == 1:
        return runs[0].epsilon, runs[0].delta
    cost, aside, delta = 0.0, 0.0, 0.0
    for run in runs:
        stages = [[each for each in run.releases if each.stage == stage] for stage in ("train", "calibrate")]
        own = max(sum(each.delta * each.count for each in releases) for releases in stages)
        cost += max(sum(each.cost * each.count for each in releases) for releases in stages)
        aside, delta = aside + own, max(delta, run.delta - own)
    return mechanism.epsilon(cost, delta), delta + aside
