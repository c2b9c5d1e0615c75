import numpy as np
import pytest
import sklearn
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import VotingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import GroupKFold, KFold, LeaveOneGroupOut, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from hedgerow import HedgerowError
from hedgerow.sklearn import ConformalRegressor, HedgerowRegressor

X = np.column_stack([np.arange(1200) // 3, np.random.default_rng(0).uniform(0, 400, 1200)])
USERS, Y = X[:, 0].astype(int), X[:, 1] / 400

pytestmark = pytest.mark.filterwarnings("ignore:too few")


def private():
    return HedgerowRegressor(5, target_range=(0, 1), bounds=(0, 400), grower="random", trees=1, loss="squared")


def piped(last):
    return make_pipeline(FunctionTransformer(), last)


@pytest.fixture(params=[False, True], ids=["by name", "routed"])
def routed(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield request.param


class Remembering(RegressorMixin, BaseEstimator):
    """Keeps the first column of the rows that it was trained on, and a further argument."""

    def fit(self, X, y, note=None):
        self.seen_, self.note_ = set(X[:, 0]), note
        return self

    def predict(self, X):
        return np.zeros(len(X))


@pytest.mark.parametrize(
    ("wrap", "find"),
    [
        (lambda inner: inner, lambda fitted: fitted),
        (piped, lambda fitted: fitted[-1]),
        (TransformedTargetRegressor, lambda fitted: fitted.regressor_),
        (lambda inner: piped(TransformedTargetRegressor(piped(inner))), lambda fitted: fitted[-1].regressor_[-1]),
    ],
)
def test_users_reach_a_private_estimator_wherever_it_is(wrap, find, routed):
    wrapper = ConformalRegressor(wrap(private())).fit(X, Y, user=USERS)
    assert find(wrapper.estimator_).model_.schema.user == "user"


def test_users_that_cannot_reach_a_private_estimator_are_refused():
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        ConformalRegressor(VotingRegressor([("a", private())])).fit(X, Y, user=USERS)
    with sklearn.config_context(enable_metadata_routing=True), pytest.raises(HedgerowError, match="not routed"):
        ConformalRegressor(private().set_fit_request(user=False)).fit(X, Y, user=USERS)


def test_users_and_groups_are_routed_through_cross_validation():
    wrapper = ConformalRegressor(VotingRegressor([("a", private())]))
    with sklearn.config_context(enable_metadata_routing=True):
        params = {"user": USERS, "groups": USERS}
        fits = cross_validate(piped(wrapper), X, Y, cv=GroupKFold(2), params=params, return_estimator=True)
    assert [fit[-1].estimator_.estimators_[0].model_.schema.user for fit in fits["estimator"]] == ["user"] * 2


@pytest.mark.parametrize("cv", [4, GroupKFold(4), LeaveOneGroupOut()])
@pytest.mark.parametrize("role", ["groups", "user"])
def test_cv_plus_keeps_groups_and_users_together(role, cv, routed):
    rows = np.column_stack([USERS % 12, Y])
    wrapper = ConformalRegressor(Remembering(), cv=cv, random_state=0).fit(rows, Y, **{role: rows[:, 0]})
    assert sum(12 - len(fold.seen_) for fold in wrapper.estimators_) == 12


def test_under_cv_plus_a_user_with_many_rows_counts_as_one():
    users = np.r_[np.zeros(1000), np.arange(1, 201)]
    y = np.where(users == 0, 0.0, Y)
    wrapper = ConformalRegressor(Remembering(), cv=3, nonconformity="absolute", random_state=0)
    assert wrapper.fit(X, y, user=users).predict_interval(X[:1])[0, 1] == pytest.approx(0.9, abs=0.05)
    assert wrapper.fit(X, y).predict_interval(X[:1])[0, 1] < 0.6


@pytest.mark.parametrize("cv", [None, 3])
def test_weights_and_further_arguments_go_to_training(cv, routed):
    mean = DummyRegressor().set_fit_request(sample_weight=True) if routed else DummyRegressor()
    assert ConformalRegressor(mean, cv=cv).fit(X, Y, (Y > 0.8) * 1.0).predict(X[:1]) > 0.85
    noting = Remembering().set_fit_request(note=True) if routed else Remembering()
    assert ConformalRegressor(noting, cv=cv).fit(X, Y, note=[1, 2]).estimator_.note_ == [1, 2]


@pytest.mark.parametrize(
    ("wrapper", "arguments", "cause"),
    [
        (ConformalRegressor(Ridge()), {"groups": USERS}, "groups is for a cv"),
        (ConformalRegressor(Ridge(), cv=GroupKFold(3)), {}, "GroupKFold needs each row's group"),
        (ConformalRegressor(Ridge().fit(X, Y)), {"sample_weight": Y}, "fitted already"),
        (ConformalRegressor(Ridge(), cv=KFold(7)), {"user": USERS}, "parts the rows of a user"),
    ],
)
@pytest.mark.filterwarnings("ignore:The groups parameter")
def test_arguments_that_do_not_fit_the_wrapper_are_refused(wrapper, arguments, cause):
    with pytest.raises(HedgerowError, match=cause):
        wrapper.fit(X, Y, **arguments)
