"""A model's margins, split among its features."""

import functools
from typing import Any

import attrs
import numpy as np

from hedgerow.storage.contents import ModelContents
from hedgerow.tables import read_context, read_features
from hedgerow.tables.names import free_name
from hedgerow.tables.rows import read_frame
from hedgerow_core import EXPOSURE, FeatureDistribution, Floats, HedgerowError, Singles, traits

_DRAWS = 2048  # random rows behind the importances, which are then good to about 2% of their value
_LARGEST = np.float32(1e38)


class Explainer:
    """Explains a `model` against the distributions that it keeps, or else against those of a `background` table."""

    def __init__(self, model: ModelContents, background: Any = None) -> None:
        exposure = model.schema.context.get(EXPOSURE, ())
        self._schema = attrs.evolve(model.schema, context={EXPOSURE: exposure} if exposure else {})
        self.columns = [*model.schema.features, *exposure]
        offered = traits.Predictor.of(model.predictor)
        if model.schema.further and len(offered.forest.base if offered.forest else ()) > 1:
            raise HedgerowError(f"{model._registry.describe(model.kind)} cannot be explained: it has several margins")
        if not offered.explainer:
            raise HedgerowError(
                f"{model._registry.describe(model.predictor)} cannot be explained: it has no explainer method"
            )
        if background is None:
            self._distributions = offered.distributions
        else:
            self._distributions = tuple(map(_exact_distribution, read_features(background, model.schema).T))
        # Without distributions, any will do to name the parts.
        stand_ins = [_exact_distribution(np.zeros(1, np.float32))] * len(model.schema.features)
        self._explain = offered.explainer(self._distributions or stand_ins)

    @functools.cached_property
    def parts(self) -> list[str]:
        """The features, any further parts of the predictor's, any exposure, and the base."""
        names = [column.name for column in self._schema.features]
        further = self._explain(np.zeros((1, len(names)), np.float32)).further
        for name in (*further, *(column.name for column in self.columns[len(names) :]), "base"):
            names.append(free_name(name, names))
        return names

    def explain(self, table: Any) -> Floats:
        """(N, parts), or (N, parts, K) for over two classes."""
        self._check_distributions()
        offsets = []
        if self._schema.context:
            table = read_frame(table, self._schema, self.columns)
            with np.errstate(divide="ignore"):
                offsets = [np.log(read_context(table, self._schema)[EXPOSURE])[:, None]]
        explanation = self._explain(read_features(table, self._schema))
        base = np.broadcast_to(explanation.base, explanation.features[:, 0].shape)
        parts = np.hstack([explanation.features, np.stack([*explanation.further.values(), *offsets, base], axis=1)])
        if len(self._schema.classes or ()) > 2:
            return parts
        # Two classes may have a margin each, and then their difference is the log odds.
        return parts[..., 1] - parts[..., 0] if self._schema.classes and parts.shape[2] == 2 else parts[..., 0]

    def importance(self) -> dict[str, float]:
        """Each part's share of the mean absolute contribution to rows drawn from the distributions, largest first."""
        self._check_distributions()
        rng = np.random.default_rng(0)
        explanation = self._explain(np.column_stack([each.draw(_DRAWS, rng) for each in self._distributions]))
        further = (each[:, None] for each in (explanation.further | explanation.typical).values())
        sizes = np.concatenate([np.abs(centred(each)).mean(axis=(0, 2)) for each in (explanation.features, *further)])
        return {self.parts[at]: float(sizes[at] / (sizes.sum() or 1)) for at in np.argsort(-sizes, kind="stable")}

    def _check_distributions(self) -> None:
        if not self._distributions:
            raise HedgerowError(
                "this model keeps no distributions of its features, as it was imported or fitted by release 0.1; "
                "give explain a table of typical rows as its background"
            )


def centred(parts: Floats) -> Floats:
    """(N, parts, K) less their mean over several classes. What a part adds to every class changes no probability."""
    return parts - parts.mean(axis=2, keepdims=True) if parts.shape[2] > 1 else parts


def _exact_distribution(column: Singles) -> FeatureDistribution:
    """A bin for each value, one float32 step wide, with empty bins between them."""
    if not len(column):
        raise HedgerowError("the background has no rows")
    present = column[~np.isnan(column)].clip(-_LARGEST, _LARGEST)
    values, counts = np.unique(present, return_counts=True) if len(present) else (np.zeros(1, np.float32), np.zeros(1))
    edges = np.column_stack([np.nextafter(values, np.float32(-np.inf)), values]).ravel()
    bins = np.kron(counts, [1, 0])[:-1].astype(np.float64)
    return FeatureDistribution(edges, bins, float(len(column) - len(present)), 0.0)
