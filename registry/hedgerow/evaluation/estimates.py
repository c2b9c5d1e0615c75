"""Metrics with their intervals, as a model keeps them."""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import attrs
import numpy as np

from hedgerow_core import Label
from hedgerow_plugins.calibrators.subgroups import Partition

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
class Breakdown:
    """The `metrics` of each group of a `partition`. A group that too few users are in has none."""

    partition: Partition
    metrics: tuple[dict[str, Estimate], ...]

    @property
    def name(self) -> str:
        return self.partition.column.name

    @property
    def groups(self) -> dict[Label, dict[str, Estimate]]:
        return dict(zip(self.partition.labels, self.metrics, strict=False))


def _curves(curves: Iterable[Mapping[str, Any]]) -> tuple[dict[str, tuple[float, ...]], ...]:
    return tuple({name: tuple(np.ravel(values).tolist()) for name, values in each.items()} for each in curves)


@attrs.frozen
class Evaluation:
    """A model's `metrics` by name, those of the best `constant` model, and its calibration in `bands`.

    Of two classes, ranking and calibration speak of the `positive` one. `by` has the metrics of subgroups,
    and `curves` are those of a time to event.
    """

    metrics: dict[str, Estimate]
    constant: dict[str, Estimate] = attrs.Factory(dict)
    bands: tuple[Band, ...] = ()
    positive: Label | None = None
    by: tuple[Breakdown, ...] = attrs.field(default=(), metadata={"sparse": True})
    curves: tuple[dict[str, tuple[float, ...]], ...] = attrs.field(
        default=(), converter=_curves, metadata={"sparse": True}
    )

    @classmethod
    def of_figures(cls, figures: Mapping[str, Any]) -> Self:
        """The exact figures of `Model.evaluate` in the same form, with the number of "rows" but without subgroups."""

        def exact(numbers: Mapping[str, Any]) -> dict[str, Estimate]:
            return {
                name: Estimate(value, *numbers.get(f"{name}_interval", (value, value)))
                for name, value in numbers.items()
                if isinstance(value, float)
            }

        metrics, positive = exact({**figures, "rows": float(figures["rows"])}), figures.get("positive")
        if positive in figures.get("by_class", ()):
            metrics["positive_coverage"] = exact(figures["by_class"][positive])["coverage"]
        bands = [
            Band(part.get("share", part["rows"] / figures["rows"]), part["predicted"], exact(part)["observed"])
            for part in figures.get("by_decile", {}).values()
        ]
        return cls(
            metrics, exact(figures.get("constant", {})), tuple(bands), positive, curves=figures.get("curves", ())
        )

    @property
    def exact(self) -> bool:
        """Whether it describes one table exactly, rather than estimates how the model does on users like them."""
        return "users" not in self.metrics

    def uncalibrated(self) -> Self:
        """What still holds once the model is calibrated anew."""

        def kept(metrics: dict[str, Estimate]) -> dict[str, Estimate]:
            return {name: each for name, each in metrics.items() if name not in _OF_PROMISES}

        by = tuple(attrs.evolve(each, metrics=tuple(map(kept, each.metrics))) for each in self.by)
        return attrs.evolve(self, metrics=kept(self.metrics), by=by)

    def plain(self) -> dict[str, dict[str, Any]]:
        """The figures in the form that `Model.metrics` gives."""
        figures = {name: estimate.plain() for name, estimate in self.metrics.items()}
        for name in figures.keys() & self.constant.keys():
            figures[name]["constant"] = self.constant[name].plain()
        if "observed" in figures and (self.bands or self.positive is not None):
            bands = [{"share": b.share, "predicted": b.predicted, **b.observed.plain()} for b in self.bands]
            figures["observed"] |= {"bands": bands} | ({} if self.positive is None else {"positive": self.positive})
        for each in self.by:
            groups = {label: type(self)(metrics).plain() for label, metrics in each.groups.items() if metrics}
            figures.setdefault("by", {})[each.name] = groups
        return figures
