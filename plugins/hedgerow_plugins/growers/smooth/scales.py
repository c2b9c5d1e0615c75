"""Running estimates of the loss's scale, which turn noisy sums into steps."""

import math
from statistics import NormalDist

import attrs
import numpy as np

from hedgerow_core import Answer, Boosting, Floats, TargetSummary, traits
from hedgerow_core.losses import has_log_link
from hedgerow_plugins.growers.newton import longest_step
from hedgerow_plugins.growers.smooth.model import BinnedModel
from hedgerow_plugins.growers.smooth.statistics import Level, Residuals, RowGradients
from hedgerow_plugins.growers.smooth.users import Users
from hedgerow_plugins.schedules.layers import Layer

# Normal quantiles, in mean absolute deviations.
_DEVIATES = 1.25 * np.array([NormalDist().inv_cdf((i + 0.5) / 200) for i in range(200)])
_NOISE_BESIDE_SAMPLING, _LOOSEST = 0.1, 1.5  # a log link's clip is loosened until noise is this part of sampling error
_LONG_TAIL = 1.3
_KEPT = 0.8  # Clipping leaves about this much of the Hessians, beyond what is known at the start.
_BIAS_ALLOWED = 0.6, 0.9  # Between these errors of the log odds, clipping comes to follow each row's own class.
_BLIND_CLIP = 0.55  # No row's bound is much lower, so a lower clip would only weigh the rows more unevenly.
_DRIFT = 0.1  # how much the level may change in one step, as a part of itself


class ScaleEstimator:
    """As the fit improves, one level falls and is followed by a Kalman filter: for classes the mean Hessian, and for
    a number the mean absolute residual. The latter keeps the clip in proportion.
    """

    def __init__(self, boosting: Boosting, summary: TargetSummary, users: Users, noise: float, clip: float) -> None:
        self.boosting, self.summary, self.users, self._noise = boosting, summary, users, noise
        loss, schema, self._traits = boosting.loss, boosting.schema, traits.Loss.of(boosting.loss)
        self._tail = summary.tail if self._traits.least_clip < 1 else 1.0
        self._clip, self._longest = max(clip, self._traits.least_clip), longest_step(boosting)
        self._numeric = schema.classes is None and not schema.further
        self.log_link = self._numeric and has_log_link(loss)
        self._first_hessian = self._hessian(loss.start(summary))
        self._most_hessian = max(self._first_hessian, self._hessian(np.zeros_like(boosting.start.base)))
        self._blindness, kept = 0.0, _KEPT
        if bounds := self._traits.gradient_bounds:
            longest = bounds(loss.gradients(loss.start(summary)[None], np.zeros(1))[0], np.zeros(1)).item()
            self._blindness, kept = (
                1.0,
                _KEPT * min(max(self._clip, _BLIND_CLIP) * loss.scales(summary)[0] / longest, 1),
            )
        self._level = self._first_level = summary.spread if self._numeric else kept * self._first_hessian
        self._level_variance = (self._level / 2) ** 2
        self.scales = self._scales_at_level()
        if self.log_link:  # a clip falls on rare large targets alone, and flattens the curves where they are rarest
            sampling = math.sqrt(summary.rows * self.gradient_variance) / (noise * users.size * self.scales[0])
            self._clip = max(self._clip, min(_NOISE_BESIDE_SAMPLING * sampling, _LOOSEST))

    def _scales_at_level(self) -> tuple[float, float]:
        """The sizes of a row's gradients and Hessians."""
        summary = attrs.evolve(self.summary, spread=self._level * self._tail if self._numeric else 1.0)
        gradient, hessian = self.boosting.loss.scales(summary)
        return gradient, max(hessian, gradient / self._longest)

    @property
    def progress(self) -> float:
        """How many times lower the level is than at the start."""
        return max(self._first_level / self._level, 1.0)

    @property
    def margin_scale(self) -> float:
        """The natural unit of the margins."""
        gradient, hessian = self.scales
        return gradient / hessian / self.hessian_growth

    @property
    def hessian_growth(self) -> float:
        """Above 1 if gradients keep their size while residuals shrink, as a quantile's do."""
        if not self._numeric:
            return 1.0
        return max(
            self.scales[0]
            / self._level
            / self._tail
            * self.summary.spread
            / self.boosting.loss.scales(self.summary)[0],
            1.0,
        )

    @property
    def hessian(self) -> float:
        """The mean Hessian of an output, less what clipping takes."""
        return 0.8 * self._first_hessian * self.hessian_growth if self._numeric else self._level

    @property
    def hessian_cap(self) -> float:
        return min(self.scales[1], 3 * self.hessian * len(self.boosting.start.base))

    @property
    def weight(self) -> float:
        """All rows' Hessians together."""
        return self.summary.rows * self.hessian

    @property
    def gradient_variance(self) -> float:
        """The variance of a sum of gradients that comes from the users being a sample, per unit of Hessian."""
        scale = min(self.scales[0] / self._first_hessian, 4) if self.log_link else self.margin_scale
        return self.scales[0] * scale / 4 * math.sqrt(self.summary.rows / self.summary.users)

    @property
    def sampling_variance(self) -> float:
        """Of a Newton step that all rows take."""
        return self.gradient_variance / self.weight

    def sigma(self, share: float) -> float:
        """The noise on a sum to which each user adds at most 1."""
        return self._noise / math.sqrt(share)

    def residuals(self, model: BinnedModel, layer: Layer) -> Residuals:
        clip = layer.positive("clip", self.boosting.options.clip, max(self._clip, _BLIND_CLIP * self._blindness))
        residuals = Residuals(model, self.boosting.loss, clip * self.scales[0], self.summary.row_cap, self._blindness)
        self.boosting.show(RowGradients(residuals, clip))
        return residuals

    def allow_bias(self, error: float) -> None:
        """Clipping by a row's own class gives up to twice the signal, which pays if noise leaves a large `error`."""
        if self._traits.gradient_bounds:
            self._blindness = float(np.interp(error, _BIAS_ALLOWED, (1, 0)))

    def question(self, residuals: Residuals) -> Level:
        return Level(residuals, self._cap, self._numeric)

    def update(self, answer: Answer) -> None:
        """Take in the answer to `question`."""
        if self.log_link and self._tail > _LONG_TAIL:
            return  # no fit makes such residuals smaller; they only seem to shrink as clipping lowers the predictions
        measured = self._cap * (0.5 + float(answer.total.sum()) / self.summary.rows)
        self._level_variance += (_DRIFT * self._level) ** 2
        gain = self._level_variance / (self._level_variance + (self._cap * answer.sigma / self.summary.rows) ** 2)
        least = self.summary.spread / 16 if self._numeric else self._first_hessian / 64
        self._level = max(self._level + gain * (measured - self._level), self._level / 2, least)
        self._level_variance *= 1 - gain
        self.scales = self._scales_at_level()

    @property
    def _cap(self) -> float:
        return 10 * self._clip * self._level * self._tail if self._numeric else self._most_hessian

    def _hessian(self, margins: Floats) -> float:
        """The mean over made-up rows: normal targets, any class, or the mean of several columns."""
        targets = self.summary.mean[None] if self.boosting.schema.further else np.zeros(1)
        if self._numeric:
            targets = self.summary.mean + self.summary.spread * _DEVIATES
        return float(self.boosting.loss.gradients(np.tile(margins, (len(targets), 1)), targets)[1].mean())
