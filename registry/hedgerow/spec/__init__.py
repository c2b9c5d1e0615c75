"""The spec: its sections, their defaults, a starter for a table, and a JSON Schema."""

from hedgerow.spec.conformal import ConformalSpec
from hedgerow.spec.sections import DataSpec, FeatureSpec, PrivacySpec, Spec

__all__ = ["ConformalSpec", "DataSpec", "FeatureSpec", "PrivacySpec", "Spec"]
