"""The epsilon and the unit that a model states, after warm starts and recalibrations."""

import math

import numpy as np
import pytest

import hedgerow
from hedgerow import summary
from hedgerow_plugins.mechanisms.gaussian import Gaussian

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")

ROW = np.arange(2000)
TABLE = {"x": ROW / 2000, "y": ROW % 2, "patient": ROW // 20, "visit": ROW // 2}


def fit(epsilon=1.0, user=None, **options):
    data = {"target": "y", "classes": [0, 1], "features": {"x": {"min": 0, "max": 1}}, "user": user}
    spec = {"data": data, "privacy": {"epsilon": epsilon}, "model": {"grower": "random", "trees": 1}}
    return hedgerow.build(spec).fit(TABLE, **options)


def together(*epsilons):
    gaussian = Gaussian()
    return pytest.approx(gaussian.epsilon(sum(gaussian.capacity(each, 1e-5) for each in epsilons), 1e-5), abs=1e-5)


def test_a_recalibration_adds_up_unless_its_users_are_new():
    model = fit()
    assert model.calibrate(TABLE).privacy.epsilon == together(1, 1)
    assert model.calibrate(TABLE).calibrate(TABLE).privacy.epsilon == together(1, 1, 1)
    fresh = model.calibrate(TABLE, new_users=True)
    assert fresh.privacy.epsilon == 1 and "new_users" in summary.privacy(fresh)


def test_a_chain_forgets_no_job_even_through_a_file(tmp_path):
    model = fit().calibrate(TABLE, privacy={"epsilon": 2.0}, new_users=True)
    model = fit(3.0, warm_start=model, new_users=True).calibrate(TABLE, privacy={"epsilon": 1.0}, new_users=True)
    assert model.privacy.epsilon == 3
    model.save(tmp_path / "model.json")
    model = fit(warm_start=tmp_path / "model.json")
    assert model.privacy.epsilon == together(3, 1)
    assert {release.job for release in model.privacy.releases} == set(range(5))


def test_an_exact_job_anywhere_in_a_chain_is_never_laundered():
    model = fit().calibrate(TABLE, privacy={"epsilon": math.inf}, new_users=True)
    later = fit(warm_start=model.calibrate(TABLE, new_users=True), new_users=True)
    assert (later.privacy.epsilon, later.privacy.private) == (math.inf, False)


def test_the_stated_unit_is_one_that_every_job_protects():
    assert "one user (all rows with the same 'patient')" in summary.privacy(fit(user="patient").calibrate(TABLE))
    assert "someone who has only one row" in summary.privacy(fit().calibrate(TABLE, user="patient"))
    mixed = fit(user="patient", warm_start=fit(user="visit"))
    assert "exactly one 'visit' and one 'patient'" in summary.privacy(mixed)
