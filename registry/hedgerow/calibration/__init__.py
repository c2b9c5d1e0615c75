"""Conformal prediction, for a spec's trees and for the outputs of any model."""

from hedgerow.calibration.fitted import Calibration
from hedgerow.calibration.spec import ConformalSpec
from hedgerow.calibration.standalone import Conformal, conformal

__all__ = ["Calibration", "Conformal", "ConformalSpec", "conformal"]
