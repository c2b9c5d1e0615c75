"""Export to XGBoost's JSON model, and import from it. Neither needs XGBoost installed."""

from hedgerow.export.xgboost.reader import read_xgboost
from hedgerow.export.xgboost.writer import to_xgboost

__all__ = ["read_xgboost", "to_xgboost"]
