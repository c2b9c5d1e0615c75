"""Every way to calibrate gives on Dask what it gives in this process."""

import numpy as np
import pytest

import hedgerow
import stored_models

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::hedgerow_core.HedgerowWarning")

COSTS = {"use": "risk", "loss": {"use": "class_cost", "costs": {"red": 0.5}}}
TABLE = stored_models.table(2000)


@pytest.fixture(scope="module")
def address():
    options = {"n_workers": 1, "processes": False, "dashboard_address": None, "host": "127.0.0.1", "protocol": "tcp://"}
    with distributed.LocalCluster(**options) as cluster:
        yield cluster.scheduler_address


@pytest.mark.parametrize(
    ("target", "sections"),
    [
        (stored_models.YES_NO, {"decision": {"positive": "yes", "recall": 0.9}}),
        (stored_models.YES_NO, {"decision": {"positive": "yes", "precision": 0.8}, "conformal": {}}),
        (stored_models.COLOUR, {"conformal": {"calibrator": COSTS, "score": {"use": "raps", "tune": True}}}),
        (stored_models.PAY, {"conformal": {"calibrator": "online"}}),
        (stored_models.YES_NO, {"conformal": {"within": ["age", "job", "pay", "colour"], "alpha": 0.4}}),
    ],
)
def test_dask_gives_the_same_answers(target, sections, address):
    data = target | {"features": stored_models.FEATURES, "user": "id"}
    spec = {"data": data, "privacy": stored_models.PRIVATE, "model": stored_models.SMALL, **sections}
    here, there = (
        hedgerow.build(spec | {"backend": backend}).fit(TABLE)
        for backend in ("local", {"use": "dask", "address": address, "partitions": 2})
    )
    assert here.decision == there.decision
    assert np.array_equal(here.predict_all(TABLE)[1], there.predict_all(TABLE)[1])
