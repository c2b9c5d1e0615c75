"""XGBoost's JSON model, both ways. Neither way needs XGBoost installed."""

from hedgerow.export.xgboost.reader import read_xgboost
from hedgerow.export.xgboost.writer import to_xgboost

__all__ = ["read_xgboost", "to_xgboost"]
