"""A target of two numbers, such as both blood pressures, with a box that holds the pair."""

import attrs
import numpy as np

from hedgerow_core import Column, Floats, hookimpl
from hedgerow_plugins.parts import summarize_column


@attrs.frozen
class PairLoss:
    """Half the squared error of each number, in units of its spread. A prediction is both numbers and both spreads."""

    means: Floats
    spreads: Floats

    def start(self, summary):
        return np.zeros(2)

    def scales(self, summary):
        return 3 * 2**0.5, 2**0.5

    def gradients(self, margins, target):
        return margins - (target - self.means) / self.spreads, np.ones_like(margins)

    def link(self, margins):
        return np.hstack([self.means + self.spreads * margins, np.broadcast_to(self.spreads, margins.shape)])


@attrs.frozen
class Box:
    """The larger of the two errors, each over its spread."""

    def nonconformity(self, prediction, y):
        return (np.abs(y - prediction[:, :2]) / prediction[:, 2:]).max(axis=1)

    def interval(self, prediction, threshold):
        point, reach = prediction[:, :2], threshold[:, None] * prediction[:, 2:]
        return np.stack([point - reach, point + reach], axis=2)


@attrs.frozen
class Pair:
    """`data.target` and the column `second`, whose range is found privately."""

    second: str

    def columns(self, target):
        return attrs.evolve(target, kind="number"), Column(self.second)

    def summarize(self, population, share):
        first, second = (summarize_column(population, position, share / 2) for position in (0, 1))
        means, spreads = np.append(first.mean, second.mean), np.array([first.spread, second.spread])
        return attrs.evolve(first, mean=means, spread=1.0, tail=1.0, facts={"spreads": spreads})

    def default_loss(self, schema, summary):
        return PairLoss(summary.mean, summary.facts["spreads"])

    def default_score(self):
        return Box()

    def outputs(self, schema, predictor):
        return {"point": lambda values: values[:, :2]}

    def metrics(self, schema, predictor, predictions, rows, weights, **options):
        errors = np.average((predictions[:, :2] - rows.target) ** 2, axis=0, weights=weights) ** 0.5
        return {f"rmse_{column.name}": float(error) for column, error in zip(schema.targets, errors, strict=True)}


@hookimpl
def hedgerow_targets():
    return {"pair": Pair}


@hookimpl
def hedgerow_losses():
    return {"pair": PairLoss}


@hookimpl
def hedgerow_scores():
    return {"box": Box}
