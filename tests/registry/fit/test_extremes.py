"""Tables and circumstances at the edge of what can happen."""

import errno
import math
import os
import signal
import threading

import numpy as np
import pytest

import hedgerow
import samples

pytestmark = [
    pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning"),
    pytest.mark.filterwarnings("error::RuntimeWarning"),
]

X, Y = np.linspace(0, 1, 200), np.arange(200) % 2
INFINITE = np.where(Y, np.inf, -np.inf)
TABLES = {
    "no rows": {"x": X[:0], "y": Y[:0], "id": Y[:0]},
    "one row": {"x": X[:1], "y": Y[:1], "id": Y[:1]},
    "one user": {"x": X, "y": Y, "id": 0 * Y},
    "one class": {"x": X, "y": 0 * Y, "id": np.arange(200)},
    "all missing": {"x": X * np.nan, "y": Y, "id": np.arange(200)},
    "infinities": {"x": INFINITE, "y": Y, "id": np.arange(200)},
}
TARGETS = {"classes": {"classes": [0, 1]}, "number": {"target_range": [0, 1]}}


def pipeline(target="classes", epsilon=1.0, grower=None, feature="number", **model):
    data = {"target": "y", "user": "id", "features": {"x": feature}, **TARGETS[target]}
    model = {"grower": grower, "trees": 3, **model}
    privacy = {"epsilon": epsilon, "noise_seed": 0}
    return hedgerow.build({"data": data, "privacy": privacy, "model": model, "conformal": {}})


def assert_usable(model, folder):
    model.save(folder / "model.json")
    outputs, sets = hedgerow.load(folder / "model.json").predict_all({"x": [0.5, math.nan, math.inf, -math.inf]})
    assert np.isfinite(outputs).all()
    if model.schema.classes is None:
        lower, upper = sets.T
        assert (lower <= upper).all()  # false for NaN
    else:
        assert sets.shape == outputs.shape and outputs.min() >= 0 and outputs.sum(axis=1) == pytest.approx(1)


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("grower", "epsilon"), [("smooth", 1), ("greedy", 1), ("random", 1), ("greedy", math.inf)])
def test_a_degenerate_table_gives_a_usable_model(table, target, grower, epsilon, tmp_path):
    """Under privacy a refusal would itself tell of the rows."""
    assert_usable(pipeline(target, epsilon, grower).fit(TABLES[table]), tmp_path)


@pytest.mark.parametrize("epsilon", [1.0, math.inf])
def test_infinite_targets_are_clipped_to_their_range(epsilon, tmp_path):
    assert_usable(pipeline("number", epsilon).fit(TABLES["one class"] | {"y": INFINITE}), tmp_path)


@pytest.mark.parametrize("epsilon", [1e-3, 0.1, 100])
@pytest.mark.parametrize("model", [{}, {"cohort": 50, "trees": 1, "depth": 1}])
def test_any_budget_is_spent_and_not_overspent(epsilon, model, tmp_path):
    fitted = pipeline("number", epsilon, **model).fit(TABLES["one class"] | {"y": X})
    assert 0.99 * epsilon < fitted.privacy.epsilon <= epsilon
    assert_usable(fitted, tmp_path)


@pytest.mark.parametrize("grower", ["smooth", "greedy"])
def test_a_user_with_a_million_rows_cannot_outvote_the_rest(grower):
    x, heavy = np.linspace(0, 1, 3000), np.ones(10**6)
    table = {"x": np.r_[x, heavy], "y": np.r_[x > 0.5, 0 * heavy], "id": np.r_[np.arange(3000), -heavy]}
    data = {"target": "y", "classes": [0, 1], "user": "id", "features": {"x": {"min": 0, "max": 1}}}
    spec = {"data": data, "privacy": samples.private(4.0), "model": {"grower": grower, "trees": 2, "depth": 1}}
    assert hedgerow.build(spec).fit(table).predict_proba({"x": [1.0]})[0, 1] > 0.6


@pytest.mark.parametrize("write", ["save", "to_xgboost"])
@pytest.mark.parametrize(
    ("trouble", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), hedgerow.HedgerowError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_full_disk_or_ctrl_c_leaves_the_old_file_and_no_other(write, trouble, raised, tmp_path, monkeypatch):
    def fail(descriptor):
        raise trouble

    model, path = samples.fit(rows=100), tmp_path / "model.json"
    path.write_text("the old model")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        getattr(model, write)(path)
    assert path.read_text() == "the old model" and list(tmp_path.iterdir()) == [path]


def test_ctrl_c_stops_a_fit_with_its_threads_and_the_next_fit_is_unharmed(request):
    # A shell's background jobs ignore the signal, and Python then installs no handler.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, earlier))
    fit = hedgerow.build(samples.spec(privacy=samples.private()) | {"backend": {"threads": 2}}).fit
    arrays, threads = samples.arrays(200_000), set(threading.enumerate())
    before = fit(*arrays).predict_proba(arrays[0][:50])
    with pytest.raises(KeyboardInterrupt):
        fit(*arrays, progress=lambda stage, done: done > 0.5 and signal.raise_signal(signal.SIGINT))
    assert set(threading.enumerate()) <= threads
    np.testing.assert_array_equal(fit(*arrays).predict_proba(arrays[0][:50]), before)
