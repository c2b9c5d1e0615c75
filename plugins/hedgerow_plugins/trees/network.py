"""A network with one hidden layer, which adds to the margins of trees."""

import functools

import attrs
import numpy as np

from hedgerow_core import Array, Floats, Forest, HedgerowError, Ints, Singles, Tensor, onnx_forest, onnx_op
from hedgerow_plugins.kernels import dense
from hedgerow_plugins.trees.packed import Packed

# What comes over the wire is a new object each time, and must still be recognised.
BY_VALUE = attrs.cmp_using(eq=np.array_equal)
_BLOCK = 4096  # The hidden units of this many rows stay in the cache.


@attrs.frozen
class NetworkInputs:
    """First the numeric `features`, each held between `low` and `high` and less its `fill`, which stands in for a
    missing value. Then the margins of `embedding`, whose trees each read one feature.
    """

    features: Ints = attrs.field(eq=BY_VALUE)
    low: Floats = attrs.field(eq=BY_VALUE)
    high: Floats = attrs.field(eq=BY_VALUE)
    fill: Floats = attrs.field(eq=BY_VALUE)
    embedding: Forest = attrs.field(eq=lambda forest: (forest.base.tobytes(), forest.trees))

    def __attrs_post_init__(self) -> None:
        bounds = self.low, self.high, self.fill
        if not all(each.shape == (self.features.size,) for each in (self.features, *bounds)) or not _finite(*bounds):
            raise HedgerowError("a network is damaged: its inputs' bounds are not finite, or do not fit its features")

    @property
    def size(self) -> int:
        return len(self.features) + len(self.embedding.base)

    @functools.cached_property
    def _packed(self) -> Packed:
        return Packed(self.embedding.trees, len(self.embedding.base))

    def lanes(self, features: Singles) -> Singles:
        """(size, N)."""
        if not all(0 <= j < features.shape[1] for j in self.features.tolist()):
            raise HedgerowError(f"a network reads a feature that is not among the {features.shape[1]} given")
        embedded = np.asfortranarray(np.tile(self.embedding.base, (len(features), 1)))
        self._packed.add(features, embedded)
        numbers = np.nan_to_num(np.clip(features[:, self.features], self.low, self.high) - self.fill)
        return np.ascontiguousarray(np.vstack([numbers.T, embedded.T]), np.float32)

    def to_onnx(self, features: Tensor) -> Tensor:
        """(N, size)."""
        given = features.columns(*self.features.tolist())
        numbers = onnx_op("Min", onnx_op("Max", given, self.low), self.high) - self.fill
        parts = [onnx_op("Where", onnx_op("IsNaN", given), 0.0, numbers)] if len(self.features) else []
        return onnx_op("Concat", *parts, onnx_forest(self.embedding, features), axis=1)


@attrs.frozen
class Network:
    """For inputs z and `w = z @ whitening`, it adds `(max(w @ hidden + bias, 0) @ output + w @ skip) / max(w @ w, 1)`.

    The divisor fades the network out for rows far from those that it was trained on, where the trees then decide.
    """

    inputs: NetworkInputs
    whitening: Floats = attrs.field(eq=BY_VALUE)  # (inputs, inputs)
    hidden: Floats = attrs.field(eq=BY_VALUE)  # (inputs, units)
    bias: Floats = attrs.field(eq=BY_VALUE)  # (units,)
    output: Floats = attrs.field(eq=BY_VALUE)  # (units, margins)
    skip: Floats = attrs.field(eq=BY_VALUE)  # (inputs, margins)
    deviation: float = attrs.field(default=0.0, validator=attrs.validators.lt(np.inf))  # of w's entries in training

    def __attrs_post_init__(self) -> None:
        weights = self.whitening, self.hidden, self.bias, self.output, self.skip
        size, units, outputs = self.inputs.size, self.bias.size, self.skip.size // max(self.inputs.size, 1)
        shapes = [(size, size), (size, units), (units,), (units, outputs), (size, outputs)]
        if [each.shape for each in weights] != shapes or not _finite(*weights):
            raise HedgerowError("a network is damaged: its weights are not finite, or do not fit together")

    def times(self, factor: float) -> "Network":
        return attrs.evolve(self, output=self.output * factor, skip=self.skip * factor)

    def margins(self, features: Singles) -> Floats:
        """(N, margins)."""
        margins = np.empty((len(features), self.skip.shape[1]), order="F")
        for start in range(0, len(features), _BLOCK):
            white = whiten(self.whitening, self.inputs.lanes(features[start : start + _BLOCK]))
            margins[start : start + _BLOCK] = self._forward(white)
        return margins

    def typical_margins(self) -> Floats:
        """For made-up rows whose whitened inputs are normal, as those of the training rows roughly are."""
        draws = np.random.default_rng(0).standard_normal((self.inputs.size, _BLOCK), np.float32)
        return self._forward(whiten(self.deviation * np.eye(len(draws)), draws))

    def _forward(self, white: Singles) -> Singles:
        units = np.maximum(multiply(np.vstack([self.hidden, self.bias]), white), 0)
        return multiply(np.vstack([self.output, self.skip]), np.vstack([units, white[:-1]])).T

    def to_onnx(self, features: Tensor) -> Tensor:
        """What `margins` gives."""
        white = self.inputs.to_onnx(features) @ self.whitening
        added = onnx_op("Max", white @ self.hidden + self.bias, 0.0) @ self.output + white @ self.skip
        return added / onnx_op("Max", onnx_op("ReduceSum", white * white, [1]), 1.0)


def whiten(whitening: Floats, inputs: Singles) -> Singles:
    """Whitened lanes and a lane of ones, all over the network's divisor. A rectifier passes such a factor on."""
    white = multiply(whitening, inputs)
    squares = multiply(np.ones((len(white), 1)), np.square(white))
    return np.asarray(np.vstack([white, np.ones_like(squares)]) / np.maximum(squares, 1))


def multiply(weights: Array, lanes: Singles, out: Singles | None = None) -> Singles:
    """weights.T @ lanes, in float32."""
    out = np.empty((weights.shape[1], lanes.shape[1]), np.float32) if out is None else out
    if weights.shape != (len(lanes), len(out)) or out.shape[1] != lanes.shape[1] or not out.flags.c_contiguous:
        raise HedgerowError("a network is damaged: its weights do not fit together")
    if (rows := lanes.shape[1]) < dense.TILE:
        filled = np.zeros((len(lanes), dense.TILE), np.float32)
        filled[:, :rows] = lanes
        out[:] = multiply(weights, filled)[:, :rows]
    else:
        dense.multiply(np.ascontiguousarray(weights, np.float32), np.ascontiguousarray(lanes, np.float32), out)
    return out


def _finite(*arrays: Array) -> bool:
    return all(np.isfinite(each).all() for each in arrays)
