"""Metrics with their intervals, as a model keeps them."""

from collections.abc import Mapping
from typing import Any, Self

import attrs

from hedgerow_core import Label

_OF_DECISIONS = "recall", "precision", "specificity", "flagged"
_OF_PROMISES = "coverage", "positive_coverage", "risk", "set_size", "interval_width", *_OF_DECISIONS


@attrs.frozen
class Estimate:
    """A figure with its 95% interval, which allows for the noise and for who happened to be measured."""

    value: float
    low: float
    high: float

    def plain(self) -> dict[str, Any]:
        return {"value": self.value, "interval": [self.low, self.high]}


@attrs.frozen
class Band:
    """A share of the users with similar predictions: their mean prediction, and their mean outcome."""

    share: float
    predicted: float
    observed: Estimate


@attrs.frozen
class Evaluation:
    """A model's `metrics` by name, those of the best `constant` model, and its calibration in `bands`.

    Of two classes, ranking and calibration speak of the `positive` one.
    """

    metrics: dict[str, Estimate]
    constant: dict[str, Estimate] = attrs.Factory(dict)
    bands: tuple[Band, ...] = ()
    positive: Label | None = None

    @classmethod
    def of_figures(cls, figures: Mapping[str, Any]) -> Self:
        """The exact figures of `Model.evaluate` in the same form. Only what is promised has an interval."""

        def exact(numbers: Mapping[str, Any]) -> dict[str, Estimate]:
            return {
                name: Estimate(value, *numbers.get(f"{name}_interval", (value, value)))
                for name, value in numbers.items()
                if isinstance(value, float)
            }

        metrics, positive = exact(figures), figures.get("positive")
        if positive in figures.get("by_class", ()):
            metrics["positive_coverage"] = exact(figures["by_class"][positive])["coverage"]
        bands = [
            Band(part["rows"] / figures["rows"], part["predicted"], exact(part)["observed"])
            for part in figures.get("by_decile", {}).values()
        ]
        return cls(metrics, exact(figures.get("constant", {})), tuple(bands), positive)

    @property
    def exact(self) -> bool:
        """Whether it describes one table exactly, rather than estimates how the model does on users like them."""
        return "users" not in self.metrics

    def uncalibrated(self) -> Self:
        """What still holds once the model is calibrated anew."""
        return attrs.evolve(
            self, metrics={name: each for name, each in self.metrics.items() if name not in _OF_PROMISES}
        )

    def plain(self) -> dict[str, dict[str, Any]]:
        """The figures in the form that `Model.metrics` gives."""
        figures = {name: estimate.plain() for name, estimate in self.metrics.items()}
        for name in figures.keys() & self.constant.keys():
            figures[name]["constant"] = self.constant[name].plain()
        if "observed" in figures:
            bands = [{"share": b.share, "predicted": b.predicted, **b.observed.plain()} for b in self.bands]
            figures["observed"] |= {"bands": bands} | ({} if self.positive is None else {"positive": self.positive})
        return figures
