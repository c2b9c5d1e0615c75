"""The contracts of calibration."""

from typing import Protocol

from hedgerow_core.arrays import Floats


class Score(Protocol):
    """How badly a label fits a prediction. Higher fits worse."""

    def nonconformity(self, prob: Floats, u: Floats, /) -> Floats: ...


class Thresholds(Protocol):
    """A fitted calibrator. Register its class with `hedgerow_fitted`."""


class Calibrator(Protocol):
    """Which scores set a row's threshold."""
