"""The contract of the engine that runs scores."""

from typing import Protocol

from hedgerow_core.arrays import Array, Bools, Floats, Singles
from hedgerow_core.calibration.calibrators import CalibrationSample
from hedgerow_core.calibration.guarantee import Promise
from hedgerow_core.calibration.scores import Score
from hedgerow_core.calibration.thresholds import Cases
from hedgerow_core.learning import Predictor
from hedgerow_core.privacy.population import Population


class Scorer(Protocol):
    """Runs a score over any number of rows, and puts the calibration users' scores behind the gate.

    Its options are `score`, and `key`, the public key of the rows' draws. Scores and calibrators never call it.
    """

    @property
    def score(self) -> Score: ...

    @property
    def for_numbers(self) -> bool:
        """Whether the score is an `IntervalScore`."""

    def cases(self, outputs: Floats, identity: Array, context: dict[str, Array]) -> Cases:
        """From any model's outputs."""

    def cases_of(self, predictor: Predictor, outputs: Floats, features: Singles, context: dict[str, Array]) -> Cases:
        """From what a predictor gave for these features."""

    def columns(self, predictor: Predictor) -> list[int]:
        """Which of a predictor's columns an interval score reads: the point is first, and its heads follow."""

    def draws(self, cases: Cases, stream: int = 0) -> Floats:
        """(N,) uniform draws. The score gets stream 0, and each stream is independent of the others."""

    def check(self, outputs: Floats, exclusive: bool = True) -> None:
        """Refuse outputs that the score cannot read. Unless classes are `exclusive`, a row need not sum to 1."""

    def true_scores(self, cases: Cases, target: Floats) -> Floats:
        """(N,) scores of class positions or values."""

    def all_scores(self, cases: Cases) -> Floats:
        """(N, K) scores of every class."""

    def sets(self, cases: Cases, thresholds: Floats) -> Bools:
        """(N, K): the classes whose score is within the (N or 1, K or 1) thresholds."""

    def intervals(self, cases: Cases, thresholds: Floats) -> Floats:
        """(N, 2): the ends of the values whose score is within the (N or 1, 1) thresholds."""

    @property
    def ends(self) -> tuple[float, ...]:
        """The lowest and highest value at which a finite interval may end."""

    def within(self, population: Population, low: float, high: float, promise: Promise) -> "Scorer":
        """A scorer whose intervals stop at these values, except where the population has true values beyond one."""

    def sample(
        self, population: Population, predictor: Predictor | None, promise: Promise, positive: int | None = None
    ) -> CalibrationSample:
        """What a calibrator gets. With a `positive` class, all others count as one.

        Without a predictor, the rows' context holds their "outputs" and "identity", and any (N, K) "labels".
        """
