import attrs
import numpy as np

from hedgerow_core import Contribution, Layout, Statistic, hookimpl


@attrs.frozen
class Sides:  # users whose gradients are longer than the clip, then the others
    gradients: Statistic
    clip: float

    def layout(self):
        return Layout(bound=1.0, nodes=2)

    def contribute(self, rows):
        within = np.linalg.norm(self.gradients.contribute(rows).values, axis=1) <= self.clip
        return Contribution(values=1 / rows.user_sizes()[:, None], node=within.astype(int))


@attrs.frozen
class QuantileClip:
    quantile: float = 0.9
    base: float = 1.0
    share: float = 0.02

    def current_value(self, model):
        return self.base

    def question(self, gradients):
        return Sides(gradients, self.base)

    def observe(self, answer):
        beyond, within = np.maximum(answer.total.ravel(), 1)
        return attrs.evolve(self, base=self.base * np.exp(0.5 * (self.quantile - within / (beyond + within))))


hedgerow_schedules = hookimpl(lambda: {"quantile_clip": QuantileClip})
hedgerow_statistics = hookimpl(lambda: {"clip_sides": Sides})
