"""Conformal prediction, for a spec's model and for the outputs of any other."""

from hedgerow.calibration.fitted import Calibration
from hedgerow_plugins.calibrators.scorer import Scorer

__all__ = ["Calibration", "Scorer"]
