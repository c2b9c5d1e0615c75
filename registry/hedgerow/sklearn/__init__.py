"""scikit-learn estimators: private boosted trees, and conformal prediction around any other."""

from importlib.util import find_spec

if find_spec("sklearn") is None:
    raise ImportError("hedgerow.sklearn needs scikit-learn: pip install 'hedgerow[scikit-learn]'")

from hedgerow.sklearn.boosting import HedgerowClassifier, HedgerowRegressor
from hedgerow.sklearn.conformal import ConformalClassifier, ConformalRegressor
from hedgerow.sklearn.survival import HedgerowSurvival

__all__ = ["ConformalClassifier", "ConformalRegressor", "HedgerowClassifier", "HedgerowRegressor", "HedgerowSurvival"]
