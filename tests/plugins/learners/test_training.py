"""Another package's learner can be made of the public sequence and stages."""

import attrs
import numpy as np
import pytest

import hedgerow
from hedgerow.demo import demo_spec, demo_table
from hedgerow_core import hookimpl
from hedgerow_plugins.parts import Smooth, SmoothStages, Training, to_trees


@attrs.frozen
class Staged:
    interactions: bool = True

    def fit(self, population, task):
        training = Training(population, task, Smooth())
        stages = SmoothStages(training.boosting)
        model = stages.curves().descend(stages.plan.steps)
        model = stages.interactions(model) if self.interactions else model
        return training.with_heads(training.correct(training.model(to_trees(model, population.schema.features))))


class Hooks:
    hedgerow_learners = hookimpl(lambda self: {"staged": Staged})


@pytest.mark.filterwarnings("ignore:.*noise_seed")
def test_the_public_stages_in_order_give_the_default_model():
    registry, table = hedgerow.Registry({"staged": Hooks()}), demo_table(8000)
    spec = demo_spec() | {"privacy": {"epsilon": 3.0, "noise_seed": 0}}
    default, staged, curves = (
        hedgerow.build(spec | {"model": model}, registry).fit(table).predict_proba(table)
        for model in ({}, "staged", {"use": "staged", "interactions": False})
    )
    assert np.allclose(staged, default) and not np.allclose(curves, default, atol=1e-3)
