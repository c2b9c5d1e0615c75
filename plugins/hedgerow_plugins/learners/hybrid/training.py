"""Full-batch private descent on the network's weights, and noisy evidence of what they have found."""

import math

import attrs
import numpy as np

from hedgerow_core import Floats, Purpose
from hedgerow_plugins.growers.smooth.model import BinnedModel
from hedgerow_plugins.growers.smooth.scales import ScaleEstimator
from hedgerow_plugins.learners.hybrid.statistics import NetworkGradients, NetworkSlopes, Weights, WhiteInputs
from hedgerow_plugins.schedules.layers import Layer

_UNITS, _UNITS_POWER = 24, 0.37  # One margin gets this many units, and more margins a power of their number more.
_FIRST_WEIGHTS, _FIRST_BIAS = 0.5, 0.05  # These are the standard deviations of a unit's input at the start.
_RATE, _RATE_POWER = 0.032, 0.1  # A step has this root mean square, which grows with the margins likewise.
_STEPS_PER_ROOT, FEWEST_STEPS, _MOST_STEPS = 1.2, 8, 120  # The steps grow with the root of the signal.
_MOST_CHANGE = 2.0  # One measurement of the gain changes the rate by at most this factor.
_SLOPE_BOUND = 1.5  # A row's two slopes are bounded at this many clips.
# For each input, the network has this many degrees of freedom in effect, and up to this many more where noise is too
# weak to keep it from fitting chance. Half of them are reached once sampling error is this many times the noise.
_FREEDOM, _MORE_FREEDOM, _WEAK_NOISE = 3.0, 9.0, 40.0
_LIKELY_SCALE, _SCALE_DEVIATION = 0.7, 0.3  # This is the prior of the network's best multiple.
_LAYER = Layer(0, 0, 1)  # No schedule is read, since the learner has none.
_MOMENTUM = 0.35
_DECAY = 0.07  # This is the weight decay, relative to a step.
_AVERAGING = 3.3  # An iterate's weight in the average is its step's number to about this power.
_BOUND = 2.75  # This bounds a row's gradient in the weights, if its gradient in the margins is at the clip.
_CLASS_SCALE, _NUMBER_SCALE = 0.23, 0.65  # The network's output is in units of this many margin scales.


@attrs.frozen
class Evidence:
    """What the network takes off the loss, in the units of a variance of the margins."""

    gain: float
    deviation: float  # This is the standard deviation of the gain's noise.
    scale: float  # This is the best multiple of the network.


class NetworkFit:
    """Adam with one second moment for each layer. `weights` averages its steps, so that their noise cancels."""

    def __init__(self, inputs: WhiteInputs, estimator: ScaleEstimator, share: float) -> None:
        """`share` is about what the network may get in all, which sets how many steps a part of it gets."""
        boosting, size, outputs = estimator.boosting, inputs.matrix.shape[1], len(estimator.boosting.start.base)
        units, deviations = round(_UNITS * outputs**_UNITS_POWER), np.full((size + 1, 1), _FIRST_WEIGHTS / size**0.5)
        deviations[-1] = _FIRST_BIAS
        first = boosting.rng.normal(size=(size + 1, units)) * deviations
        scale = estimator.margin_scale * (_CLASS_SCALE if boosting.schema.classes else _NUMBER_SCALE)
        self.weights = self._iterate = Weights(inputs, first, np.zeros((units + size + 1, outputs)), scale)
        self._momenta, self._squares = [np.zeros_like(first), np.zeros_like(self.weights.second)], np.zeros(2)
        self._estimator, self._rate, self._step = estimator, _RATE * outputs**_RATE_POWER, 0
        signal = estimator.summary.users / estimator.sigma(share)
        self._steps_per_share = min(_STEPS_PER_ROOT * math.sqrt(signal), _MOST_STEPS) / share

    def descend(self, model: BinnedModel, share: float, most_steps: float) -> None:
        """Spend `share` on what this model leaves unexplained."""
        population, bound = self._estimator.boosting.population, _BOUND * self._estimator.users.size
        residuals, steps = (
            self._estimator.residuals(model, _LAYER),
            int(min(max(self._steps_per_share * share, FEWEST_STEPS), most_steps)),
        )
        for _ in range(steps):
            self._step += 1
            question = NetworkGradients(residuals, self._iterate, bound)
            answer = population.ask(question, share / steps, "network", Purpose.EFFECTS)
            gradients = np.split(answer.total.ravel(), [self._iterate.first.size])
            first, second = map(self._moved, (0, 1), (self._iterate.first, self._iterate.second), gradients)
            self._iterate = attrs.evolve(self._iterate, first=first, second=second)
            part, mean = (1 + _AVERAGING) / (self._step + _AVERAGING), self.weights
            self.weights = attrs.evolve(
                mean, first=mean.first + part * (first - mean.first), second=mean.second + part * (second - mean.second)
            )

    def _moved(self, layer: int, weights: Floats, gradient: Floats) -> Floats:
        self._momenta[layer] += (1 - _MOMENTUM) * (gradient.reshape(weights.shape) - self._momenta[layer])
        self._squares[layer] += (np.mean(gradient**2) - self._squares[layer]) / self._step
        direction = self._momenta[layer] / (1 - _MOMENTUM**self._step) / (math.sqrt(self._squares[layer]) or 1.0)
        return np.asarray(weights - self._rate * (direction + _DECAY * weights))

    def evidence(self, model: BinnedModel, share: float) -> Evidence:
        """From the loss's slope at both ends of the network's step, as if the loss were a parabola between them.

        It also sets the rate of later steps.
        """
        estimator, weights = self._estimator, self.weights
        # Whitened inputs are about standard normal, so made-up ones show how large the network's output is.
        white = estimator.boosting.rng.normal(size=(len(weights.first), 512)).astype(np.float32)
        white[-1] = 1
        added, _ = weights.forward(white, np.empty((len(weights.second), white.shape[1]), np.float32))
        length = math.sqrt(np.square(added).mean()) or weights.scale
        residuals = estimator.residuals(model, _LAYER)
        question = NetworkSlopes(residuals, weights, length, _SLOPE_BOUND * estimator.users.size)
        answer = estimator.boosting.population.ask(question, share, "network's gain", Purpose.VALIDATION)
        unit = length * residuals.unit / estimator.weight
        # On new rows the slopes would be less steep, by an amount that grows with the inputs (Akaike's criterion).
        noise = (_WEAK_NOISE * estimator.sigma(1) * estimator.users.size * residuals.unit / estimator.weight) ** 2
        freedom = _FREEDOM + _MORE_FREEDOM * estimator.sampling_variance / (estimator.sampling_variance + noise)
        optimism = freedom * len(weights.first) * math.sqrt(len(model.shift)) * estimator.sampling_variance
        (before, after), sigma = answer.total.ravel() * unit + optimism, answer.sigma * unit
        curvature = max(after - before, sigma, 1e-300)
        precision = (curvature * _SCALE_DEVIATION / (sigma or 1e-300)) ** -2
        scale = (-before / curvature + precision * _LIKELY_SCALE) / (1 + precision)
        # A network that should be larger has moved too slowly, and one that should be smaller has followed noise.
        self._rate *= min(max(scale, 1 / _MOST_CHANGE), _MOST_CHANGE)
        return Evidence(-(before + after), math.sqrt(2) * sigma, min(max(scale, 0.0), 1.0))

    def added_to(self, model: BinnedModel, scale: float) -> BinnedModel:
        """The model with this multiple of the network."""
        network, shift = self.weights.fold()
        networks = (*model.networks, network.times(scale)) if scale else model.networks
        return attrs.evolve(model, shift=model.shift + scale * shift, networks=networks)
