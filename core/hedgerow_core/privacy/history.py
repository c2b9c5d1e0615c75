"""What was released about whom. These are plain values; the accountant works out what they cost."""

import math
from enum import StrEnum
from typing import Any, TypeAlias

import attrs

Stage: TypeAlias = str  # The name of a group of users, such as "calibrate". No user is in two.
Holdouts: TypeAlias = dict[Stage, float]  # Each user's chance of being in each stage. The rest are in "train".


class Purpose(StrEnum):
    """What releases are commonly for, in the words of a report. Any other text serves too."""

    USERS = "Counting people"
    RANGES = "Finding columns' ranges"
    LABELS = "Finding categories"
    FEATURES = "How features are spread"
    TARGET = "How the outcome is spread"
    EFFECTS = "Each feature's effect"
    SPLITS = "Choosing the trees' splits"
    LEAVES = "The trees' predictions"
    CORRECTION = "Correcting the predictions"
    VALIDATION = "Measuring progress"
    INTERVALS = "How wide the intervals are"
    THRESHOLDS = "Setting the cut-off"


@attrs.frozen
class Release:
    """`count` equal noisy answers. Each takes `cost` of the mechanism's capacity, and fails with chance `delta`."""

    name: str
    stage: Stage
    noise_multiplier: float
    sample_rate: float = 1.0
    count: int = 1
    cost: float = 0.0
    delta: float = 0.0
    purpose: str = ""
    job: int = 0  # a position in `Privacy.jobs`. With `stage`, it names the group of users who were read
    shared: bool = attrs.field(default=False, metadata={"sparse": True})  # Every stage of the job pays for it.


@attrs.frozen
class Federation:
    """The `sites` of a fit. Each added 1 / `honest` of the noise, unless it `trusts_coordinator` to add all of it."""

    sites: tuple[str, ...]
    honest: int = 1
    trusts_coordinator: bool = False


@attrs.frozen
class Job:
    """One fit, calibration or evaluation, and its own cost. Each of its stages reads different users."""

    kind: str
    unit: str | None  # the column that names a row's user; None if each row is a user
    mechanism: dict[str, Any]  # as a spec gives it
    epsilon: float
    delta: float
    aside: float = 0.0  # the part of delta that went to labels and cohorts, and so not to the noise
    new_users: bool = False  # no earlier job of the history read any of its users
    federation: Federation | None = None


@attrs.frozen
class Privacy:
    """A history of jobs and their releases, and what it cost the user who is worst off.

    `private` is false without noise, and when the noise came from a known seed.
    """

    epsilon: float
    delta: float
    private: bool
    releases: tuple[Release, ...] = ()
    jobs: tuple[Job, ...] = ()


NOT_PRIVATE = Privacy(math.inf, 0.0, private=False)
