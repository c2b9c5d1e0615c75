"""Groups, sides, distributions and coefficients, through scikit-learn's estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

from hedgerow import HedgerowError
from hedgerow.sklearn import ConformalClassifier, ConformalRegressor, HedgerowClassifier, HedgerowRegressor


def table(rows, seed):
    """The noise is four times as large where `wide` is 1."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"x": rng.normal(size=rows), "wide": rng.integers(0, 2, rows)})
    return X, 2 * X.x.to_numpy() + rng.normal(size=rows) * (1 + 3 * X.wide.to_numpy())


(X, Y), (NEW, TRUTH) = table(6000, 0), table(4000, 1)
EXACT = {"epsilon": np.inf, "model": "linear", "random_state": 0}


def boosted(**conformal):
    return HedgerowRegressor(**EXACT, alpha=0.1, conformal={"score": "absolute"} | conformal)


def wrapped(**conformal):
    return ConformalRegressor(LinearRegression(), conformal=conformal, random_state=0)


def wide_coverage(ends):
    return ((ends[:, 0] <= TRUTH) & (ends[:, 1] >= TRUTH))[NEW.wide == 1].mean()


@pytest.mark.parametrize("make", [boosted, wrapped])
def test_within_covers_a_column_of_x(make):
    assert wide_coverage(make().fit(X, Y).predict_interval(NEW)) < 0.84
    assert wide_coverage(make(within=["wide"]).fit(X, Y).predict_interval(NEW)) > 0.87
    assert wide_coverage(make(within=["f1"]).fit(X.to_numpy(), Y).predict_interval(NEW.to_numpy())) > 0.87


def test_a_wrapper_covers_columns_that_x_lacks():
    fitted = wrapped().fit(X[["x"]], Y, within={"wide": X.wide})
    assert wide_coverage(fitted.predict_interval(NEW[["x"]], within=NEW[["wide"]])) > 0.87
    with pytest.raises(HedgerowError, match="X has no column 'wide'"):
        wrapped(within=["wide"]).fit(X[["x"]], Y)


@pytest.mark.parametrize("make", [boosted, wrapped])
def test_a_side_bounds_one_end(make):
    low, high = make(side="upper").fit(X, Y).predict_interval(NEW).T
    assert np.mean(high >= TRUTH) == pytest.approx(0.9, abs=0.03) and np.mean(low <= TRUTH) > 0.99


@pytest.mark.parametrize(
    "estimator", [HedgerowRegressor(**EXACT, alpha=0.1), wrapped().set_params(nonconformity="signed")]
)
def test_distributions_are_calibrated(estimator):
    fitted = estimator.fit(X, Y)
    assert (TRUTH[:, None] <= fitted.predict_quantile(NEW, [0.2, 0.8])).mean(0) == pytest.approx([0.2, 0.8], abs=0.06)
    assert fitted.predict_cdf(NEW, 2.0).mean() == pytest.approx(np.mean(TRUTH <= 2), abs=0.04)


def test_venn_abers_mends_a_wrapped_classifiers_probabilities():
    def brier(**options):
        repeated = [0] * 6  # Naive Bayes takes each copy for new evidence.
        fitted = ConformalClassifier(GaussianNB(), random_state=0, **options).fit(X.to_numpy()[:, repeated], Y > 0)
        return np.mean((fitted.predict_proba(NEW.to_numpy()[:, repeated])[:, 1] - (TRUTH > 0)) ** 2)

    assert brier(calibrator="venn_abers") < brier() - 0.01


def test_adjust_moves_an_estimators_probabilities():
    fitted, (later, values) = HedgerowClassifier(2.0, model="linear", noise_seed=0).fit(X, Y > 0), table(6000, 2)
    assert fitted.predict_proba(NEW)[:, 1].mean() > 0.45
    fitted.calibrate(later, values > 3, adjust="platt")
    assert fitted.predict_proba(NEW)[:, 1].mean() == pytest.approx(np.mean(TRUTH > 3), abs=0.03)
    assert fitted.privacy_.epsilon > 2


def test_an_adjustment_follows_the_sample_weights():
    def mean(weights):
        fitted = HedgerowClassifier(**EXACT).fit(X, Y > 0, 0.5 + X.wide)
        return fitted.calibrate(NEW, TRUTH > 0, weights, adjust="platt").predict_proba(X)[:, 1].mean()

    assert mean(np.where(TRUTH > 0, 3.0, 1.0)) > mean(np.ones(len(TRUTH))) + 0.08
    with pytest.raises(HedgerowError, match="has no weights"):
        HedgerowClassifier(**EXACT).fit(X, Y > 0).calibrate(NEW, TRUTH > 0, np.ones(len(TRUTH)))


def test_calibration_keeps_the_unit_of_privacy():
    fitted = HedgerowRegressor(**EXACT).fit(X, Y, user=np.arange(len(Y)) // 2)
    with pytest.raises(HedgerowError, match="needs one too"):
        fitted.calibrate(NEW, TRUTH)
    assert fitted.calibrate(NEW, TRUTH, user=np.arange(len(NEW)) // 2).predict_interval(NEW).shape == (len(NEW), 2)


def test_a_linear_estimator_has_coefficients():
    low, high = HedgerowRegressor(**EXACT).fit(X, Y).coefficients_["x"]["interval"]
    assert 1.8 < low < 2 < high < 2.2
    assert not hasattr(HedgerowRegressor(np.inf, trees=1).fit(X, Y), "coefficients_")
