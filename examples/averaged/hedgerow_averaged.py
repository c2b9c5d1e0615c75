import attrs
import numpy as np

from hedgerow_core import Learner, Predictor, check_part, heads_of, hookimpl


@attrs.frozen
class Average:
    members: tuple[Predictor, ...]

    @property
    def heads(self):
        return heads_of(self.members[0])

    def predict(self, features):
        return np.mean([member.predict(features) for member in self.members], axis=0)


@attrs.frozen
class Averaged:
    """The mean of several fits of the `inner` learner, each on an equal portion of the budget."""

    inner: Learner = attrs.field(metadata={"default": "gbdt"})
    members: int = attrs.field(default=3, validator=attrs.validators.ge(1))

    def check(self, schema, private):
        check_part(self.inner, schema, private)

    def fit(self, population, task):
        share = population.remaining / self.members
        tasks = [attrs.evolve(task, seed=task.seed + index) for index in range(self.members)]
        return Average(tuple(self.inner.fit(population.portion(share), each) for each in tasks))


hedgerow_learners = hookimpl(lambda: {"averaged": Averaged})
hedgerow_fitted = hookimpl(lambda: {"average": Average})
