import math

import numpy as np
import pytest

import hedgerow
from samples import arrays, fit, private, spec

X, Y = arrays()


def test_going_on_gives_the_trees_of_one_longer_fit(tmp_path):
    fit(trees=2).save(tmp_path / "first.json")
    continued = hedgerow.build(spec(trees=3)).fit(X, Y, warm_start=tmp_path / "first.json")
    assert np.array_equal(continued.predict_proba(X), fit(trees=5).predict_proba(X))


def test_the_budgets_compose_unless_the_users_are_new():
    first, pipeline = fit(privacy=private()), hedgerow.build(spec(privacy=private(seed=1)))
    assert pipeline.fit(X, Y, warm_start=first).privacy.epsilon == pytest.approx(1.465, abs=0.005)
    assert pipeline.fit(X, Y, warm_start=first, new_users=True).privacy.epsilon == 1.0


def test_a_start_without_privacy_is_not_laundered():
    assert hedgerow.build(spec(privacy={"epsilon": 1})).fit(X, Y, warm_start=fit()).privacy.epsilon == math.inf


def test_users_who_may_have_trained_the_start_cannot_calibrate():
    pipeline = hedgerow.build(spec() | {"conformal": {"alpha": 0.1}})
    with pytest.raises(hedgerow.HedgerowError, match="new_users"):
        pipeline.fit(X, Y, warm_start=fit())
    assert pipeline.fit(*arrays(seed=1), warm_start=fit(), new_users=True).predict_set(X).shape == (len(X), 2)


@pytest.mark.parametrize("other", [spec(features=3), spec(classes=3), spec(classes=0), spec(loss="softmax")])
def test_a_start_that_does_not_fit_the_spec_is_refused(other):
    with pytest.raises(hedgerow.HedgerowError, match=r"earlier model|same loss"):
        hedgerow.build(other).fit(X, Y, warm_start=fit())
