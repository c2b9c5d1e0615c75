import numpy as np
import onnxruntime
import pandas as pd
import pytest

from hedgerow import HedgerowError
from hedgerow.sklearn import HedgerowClassifier, HedgerowRegressor
from hedgerow_plugins.learners.hybrid import training


@pytest.fixture(scope="module", params=["classes", "values"])
def fitted(request):
    """A model with a network, and its rows. Two features go together, and the target follows their difference."""
    rng = np.random.default_rng(0)
    a, gap, c, noise = rng.normal(size=(4, 8000)).clip(-3, 3).astype(np.float32)
    X = pd.DataFrame({"a": a, "b": a + gap / 4, "c": c, "ward": rng.choice(["x", "y"], 8000)})
    y = gap + 2 * gap * c + (X.ward == "x") + noise / 2
    X = X.mask(rng.random(X.shape) < 0.02)
    options = {"model": {"use": "hybrid"}, "bounds": (-4, 4), "features": {"ward": {"categories": ["x", "y"]}}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(training, "_MOST_STEPS", 40)
        if request.param == "classes":
            estimator = HedgerowClassifier(5, classes=[0, 1, 2], alpha=0.1, noise_seed=0, **options)
            estimator.fit(X, np.digitize(y, [-1, 1]))
        else:
            estimator = HedgerowRegressor(
                5, target_range=(-25, 25), conformal={"score": "cqr"}, noise_seed=0, **options
            )
            estimator.fit(X, y)
    assert estimator.model_.predictor.networks
    return estimator.model_, X


def test_onnx_holds_the_network(fitted, tmp_path):
    model, X = fitted
    model.to_onnx(tmp_path / "model.onnx")
    feed = {name: X[[name]].to_numpy(np.float32) for name in "abc"} | {"ward": X[["ward"]].fillna("").to_numpy(object)}
    first, *others = onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, feed)
    if model.classes:
        np.testing.assert_allclose(first, model.predict_proba(X), atol=1e-5)
        assert (others[0] != model.predict_set(X)).sum() <= 1
    else:
        np.testing.assert_allclose(first, model.predict(X), atol=5e-5)
        np.testing.assert_allclose(np.column_stack(others), model.predict_interval(X), atol=5e-5)


def test_xgboost_refuses_it_by_name(fitted, tmp_path):
    with pytest.raises(HedgerowError, match="hybrid"):
        fitted[0].to_xgboost(tmp_path / "booster.json")


def test_the_network_is_one_further_part(fitted):
    model, X = fitted
    parts = model.explain(X).reshape(len(X), 6, -1)
    assert model.parts == [*X, "network", "base"]
    codes = X.assign(ward=X.ward.map({"x": 0, "y": 1})).to_numpy(np.float32)
    np.testing.assert_allclose(parts.sum(axis=1), model.predictor.margins(codes), atol=1e-9)

    parts = parts - parts.mean(axis=2, keepdims=True) if model.classes else parts
    assert np.abs(parts[:, 4].mean(axis=0)).max() < 0.25 * parts[:, 4].std()
    sizes = np.abs(parts[:, :5]).mean(axis=(0, 2))
    assert model.importance["network"] == pytest.approx(sizes[4] / sizes.sum(), abs=0.1)
