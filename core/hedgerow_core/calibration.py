"""The contracts of calibration."""

from typing import Literal, Protocol

import attrs
from attrs.validators import gt, lt, optional

from hedgerow_core.arrays import Array, Bools, Floats, Ints, Singles
from hedgerow_core.learning import Predictor
from hedgerow_core.privacy.population import Population


class Score(Protocol):
    """How badly a label fits a prediction. Higher fits worse, and each row's result depends on that row alone.

    A score for numbers has `nonconformity(prediction, y)` and `interval(prediction, threshold)`.
    docs/conformal.md lists the optional methods.
    """

    def nonconformity(self, prob: Floats, u: Floats, /) -> Floats: ...


@attrs.frozen
class Promise:
    """Miss a random row of a new user, or any row of theirs, with chance at most `alpha`.

    That is on average over calibration sets or, with a `confidence`, for all but the rest of them.
    """

    alpha: float = attrs.field(default=0.1, validator=[gt(0), lt(1)])
    confidence: float | None = attrs.field(default=None, validator=optional([gt(0), lt(1)]))
    cover: Literal["row", "user"] = "row"


@attrs.frozen(eq=False)
class Cases:
    """What is known of rows without their labels. A row's random draws are a hash of its `identity` under `key`."""

    outputs: Floats
    identity: Array
    key: int
    context: dict[str, Array] = attrs.Factory(dict)

    def __len__(self) -> int:
        return len(self.outputs)

    def take(self, index: Array | slice) -> "Cases":
        context = {role: values[index] for role, values in self.context.items()}
        return Cases(self.outputs[index], self.identity[index], self.key, context)


class Thresholds(Protocol):
    """A fitted calibrator. Register its class with `hedgerow_fitted`."""

    def thresholds(self, cases: Cases, promise: Promise) -> Floats:
        """The highest score that is let in, shaped (N or 1, K or 1)."""

    def p_values(self, cases: Cases, scores: Floats, ties: Floats) -> Floats:
        """For (N, K) scores, the share of calibration that fits worse. An equal score counts as the (N, 1) `ties`."""


class Grouping(Protocol):
    """Groups that each get a threshold. Register its class with `hedgerow_fitted`."""

    @property
    def count(self) -> int: ...

    def assign(self, cases: Cases, labels: Ints) -> Ints:
        """The group, or -1, of each row with (N, 1) or (1, K) labels, shaped (N or 1, K or 1)."""


@attrs.frozen(eq=False)
class Scored:
    """One random row of each calibration user, in the open. `coins` are uniform, and independent of the rest."""

    scores: Floats
    labels: Floats
    coins: Floats
    context: dict[str, Array]

    def take(self, index: Array) -> "Scored":
        context = {role: values[index] for role, values in self.context.items()}
        return Scored(self.scores[index], self.labels[index], self.coins[index], context)


class CalibrationSample(Protocol):
    """The calibration users' scores, behind the gate."""

    @property
    def population(self) -> Population: ...

    @property
    def promise(self) -> Promise: ...

    def by(self, grouping: Grouping, aside: float = 0.0) -> Thresholds:
        """Calibrate each group, for all the budget that is left. Users whose coin is below `aside` are left out."""

    def reveal(self) -> Scored:
        """Refused under privacy."""


class Calibrator(Protocol):
    """Which scores set a row's threshold.

    An optional `needs` lists the context that it reads, and `check(schema, private, promise)` refuses what cannot work.
    """

    def calibrate(self, sample: CalibrationSample) -> Thresholds: ...


class Scorer(Protocol):
    """Runs a score over any number of rows, with their draws. It is the fitted plugin `scorer`."""

    @property
    def score(self) -> Score: ...

    def cases(self, outputs: Floats, identity: Array, context: dict[str, Array]) -> Cases: ...

    def cases_of(self, predictor: Predictor, outputs: Floats, features: Singles, context: dict[str, Array]) -> Cases:
        """From what a predictor gave for these features."""

    def draws(self, cases: Cases, stream: int = 0) -> Floats:
        """(N,) uniform draws. The score gets stream 0, and each stream is independent of the others."""

    def check(self, outputs: Floats) -> None:
        """Refuse outputs that the score cannot read."""

    def true_scores(self, cases: Cases, target: Floats) -> Floats: ...

    def all_scores(self, cases: Cases) -> Floats: ...

    def sets(self, cases: Cases, thresholds: Floats) -> Bools: ...

    def intervals(self, cases: Cases, thresholds: Floats) -> Floats: ...

    def sample(self, population: Population, predictor: Predictor | None, promise: Promise) -> CalibrationSample:
        """Without a predictor, the rows' context holds their "outputs" and "identity"."""
