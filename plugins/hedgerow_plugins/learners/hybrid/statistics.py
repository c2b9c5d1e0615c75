"""What `hybrid` asks of the users, beyond what `smooth` does."""

import functools
import math

import attrs
import numpy as np

from hedgerow_core import Contribution, Floats, Layout, Rows, Singles
from hedgerow_plugins.growers.smooth.statistics import Residuals, gram_layout, outer_products
from hedgerow_plugins.kernels import dense
from hedgerow_plugins.trees.network import BY_VALUE, Network, NetworkInputs, multiply, whiten

# A layer whose inputs are smaller takes less of each user's bound, and learns more slowly.
_UNIT_SCALE, _SKIP_SCALE, _HIDDEN_SCALE = 0.5, 0.5, 2.1
_RADIUS = 2.5  # The network fades out beyond this many root mean square lengths of the whitened inputs.
_FOLD = 0.85  # A unit rises this steeply below zero, so that it repeats less of what the curves already hold.


@attrs.frozen
class WhiteInputs:
    """A network's inputs times `matrix`."""

    inputs: NetworkInputs
    matrix: Floats = attrs.field(eq=BY_VALUE)

    @property
    def radius(self) -> float:
        """The length beyond which the network fades out."""
        return _RADIUS * math.sqrt(self.matrix.shape[1])

    def lanes(self, rows: Rows) -> Singles:
        """(inputs + 1, N), as `whiten` gives them but in units of 1. Not to be changed."""
        lanes: Singles
        kept, lanes = rows.cache.get(WhiteInputs, (None, None))
        if kept is not self and kept != self:
            lanes = whiten(
                self.matrix / self.radius, rows.map_features(lambda features: self.inputs.lanes(features).T).T
            )
            lanes[:-1] *= self.radius
            rows.cache[WhiteInputs] = self, lanes
        return lanes


@attrs.frozen
class InputProducts:
    """Each user's mean outer product of the whitened inputs with themselves."""

    inputs: WhiteInputs

    def layout(self) -> Layout:
        return gram_layout(self.inputs.matrix.shape[1])

    def contribute(self, rows: Rows) -> Contribution:
        return outer_products(self.inputs.lanes(rows)[:-1].T, rows)


@attrs.frozen(eq=False)
class Weights:
    """A network in the coordinates in which it is trained: on whitened inputs, with centred and scaled units."""

    inputs: WhiteInputs
    first: Floats  # (inputs + 1, units)
    second: Floats  # (units + inputs + 1, margins), in multiples of `scale`
    scale: float

    @functools.cached_property
    def _means(self) -> Floats:
        """About the mean of each unit, since whitened inputs are about standard normal."""
        deviations, biases = np.linalg.norm(self.first[:-1], axis=0), self.first[-1]
        sizes = np.hypot(deviations * math.sqrt(2 / math.pi), biases)
        above, below = slopes()
        return np.asarray(_HIDDEN_SCALE * ((above - below) * sizes + (above + below) * biases) / 2)

    def forward(self, white: Singles, hidden: Singles) -> tuple[Floats, Singles]:
        """(N, margins) from whitened lanes, and the units' inputs. It fills `hidden` with the second layer's inputs."""
        inputs = multiply(self.first * _HIDDEN_SCALE, white)
        np.multiply(white[:-1], np.float32(_SKIP_SCALE), out=hidden[len(inputs) : -1])
        hidden[-1] = 1
        dense.activate(inputs, *slopes(), self._means.astype(np.float32), hidden)
        return multiply(self.second, hidden).T * np.float64(self.scale), inputs

    def fold(self) -> tuple[Network, Floats]:
        """The same function as a plain network, and a shift of the margins."""
        first, radius, (above, below) = self.first * _HIDDEN_SCALE, self.inputs.radius, slopes()
        output, skip, (shift,) = np.split(self.second * self.scale, [first.shape[1], -1])
        # A unit's slope below zero is linear in the inputs and the bias, which one more unit of zero weights holds.
        skip = skip * _SKIP_SCALE + below * first[:-1] @ output
        hidden, bias = np.c_[first[:-1], np.zeros(len(skip))], np.append(first[-1], 1)
        rectified = np.vstack([(above - below) * output, below * first[-1] @ output])
        network = Network(
            self.inputs.inputs, self.inputs.matrix / radius, hidden * radius, bias, rectified, skip * radius, 1 / radius
        )
        return network, shift - self._means @ output


def slopes() -> tuple[np.float32, np.float32]:
    return np.float32(_UNIT_SCALE), np.float32(-_UNIT_SCALE * _FOLD)


@attrs.frozen(eq=False)
class NetworkGradients:
    """The loss's gradient in both layers' weights, as outer products that the gate clips without forming them."""

    residuals: Residuals
    weights: Weights
    bound: float

    def layout(self) -> Layout:
        (inputs, units), (hidden, outputs) = self.weights.first.shape, self.weights.second.shape
        return Layout(self.bound, units + outputs, products=((inputs, units), (hidden, outputs)))

    def contribute(self, rows: Rows) -> Contribution:
        weights, white = self.weights, self.weights.inputs.lanes(rows)
        (hidden, outputs), units = weights.second.shape, weights.first.shape[1]
        factors = np.empty((len(white) + hidden, len(rows)), np.float32)
        values = np.empty((units + outputs, len(rows)), np.float32)
        factors[: len(white)] = white
        added, inputs = weights.forward(white, factors[len(white) :])
        values[units:] = self.residuals.gradients_with(added, rows).T
        multiply(weights.second[:units].T * _HIDDEN_SCALE, values[units:], values[:units])
        dense.backpropagate(inputs, *slopes(), values[:units])
        return Contribution(values.T, factors=factors.T)


@attrs.frozen(eq=False)
class NetworkSlopes:
    """The loss's slope along what the network adds to the margins, in units of `length`: without it, and with it."""

    residuals: Residuals
    weights: Weights
    length: float
    bound: float

    def layout(self) -> Layout:
        return Layout(self.bound, width=2)

    def contribute(self, rows: Rows) -> Contribution:
        hidden = np.empty((len(self.weights.second), len(rows)), np.float32)
        added, _ = self.weights.forward(self.weights.inputs.lanes(rows), hidden)
        ends = [(self.residuals.gradients_with(part * added, rows) * added).sum(axis=1) for part in (0, 1)]
        return Contribution(np.stack(ends, axis=1) / self.length)
