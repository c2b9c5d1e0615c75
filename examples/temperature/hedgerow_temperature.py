import attrs
import numpy as np

from hedgerow_core import Contribution, Layout, hookimpl

GRID = np.geomspace(1 / 8, 8, 9)


@attrs.frozen
class Temperature:
    """Temperature scaling (Guo et al. 2017): one minus the probability at the temperature with the least log loss."""

    temperature: float = 1.0

    def nonconformity(self, prob, u):
        powers = (prob / prob.max(axis=1, keepdims=True)) ** (1 / self.temperature)
        return 1 - powers / powers.sum(axis=1, keepdims=True)

    def fit(self, sample):  # gets users who set no threshold, and asks them through the gate
        return Temperature(float(GRID[sample.population.ask(self, 1.0, "log loss by temperature").total.argmin()]))

    def layout(self):  # the score is also the statistic that it asks
        return Layout(bound=8.0, width=len(GRID))

    def contribute(self, rows):
        prob = rows.context["outputs"]
        true = rows.target[:, None] == np.arange(prob.shape[1])
        chances = [(true * (1 - Temperature(t).nonconformity(prob, None))).sum(axis=1) for t in GRID]
        losses = -np.log(np.column_stack(chances) + 1e-3)
        return Contribution((losses - losses.mean(axis=1, keepdims=True)) / rows.user_sizes()[:, None])


@hookimpl
def hedgerow_scores():
    return {"temperature": Temperature}


hedgerow_statistics = hookimpl(lambda: {"temperature": Temperature})
