"""Conformal prediction, for a spec's model and for the outputs of any other."""

from hedgerow.calibration.fitted import Calibration

__all__ = ["Calibration"]
