"""What users hold: a trained model, or a calibration of any model's outputs."""

from hedgerow.model.cutoff import Cutoff, decision
from hedgerow.model.loading import from_xgboost, load
from hedgerow.model.model import Model
from hedgerow.model.standalone import Conformal, conformal

__all__ = ["Conformal", "Cutoff", "Model", "conformal", "decision", "from_xgboost", "load"]
