"""XGBoost's JSON model, both ways. Neither way needs XGBoost installed."""

from hedgerow.xgboost.reader import from_xgboost
from hedgerow.xgboost.writer import to_xgboost

__all__ = ["from_xgboost", "to_xgboost"]
