"""Losses for numbers."""

import attrs
import numpy as np

from hedgerow_core import Array, Census, Floats, HedgerowError, Schema


@attrs.frozen
class Squared:
    """Half the squared error. A clip of 1 lets through residuals of up to three mean absolute deviations."""

    def check(self, schema: Schema, private: bool) -> None:
        if schema.target.kind != "number":
            raise HedgerowError("the loss 'squared' needs a numeric target")

    def start(self, census: Census) -> Floats:
        return census.mean

    def scales(self, census: Census) -> tuple[float, float]:
        return 3 * census.spread, 1.0

    def gradients(self, margins: Floats, target: Floats) -> tuple[Array, Array]:
        return margins - target[:, None], np.ones_like(margins)

    def link(self, margins: Floats) -> Floats:
        return margins
