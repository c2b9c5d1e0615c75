"""A monotone feature's direction is that of the positive class."""

import numpy as np
import pytest

import hedgerow
from hedgerow.sklearn import HedgerowClassifier

pytestmark = pytest.mark.filterwarnings("ignore::hedgerow.HedgerowWarning")

DEBT = np.linspace(0, 1, 1000)
RISK = np.random.default_rng(0).random(1000) < DEBT
FEATURE = {"min": 0, "max": 1, "monotone": "increasing"}


def pipeline(data, **sections):
    data = {"target": "y", "features": {"debt": FEATURE}, **data}
    return hedgerow.build({"data": data, "privacy": {"epsilon": "inf"}, "model": {"trees": 5}, **sections})


@pytest.mark.parametrize(
    ("positive", "other", "data", "sections"),
    [
        ("default", "paid", {"positive": "default"}, {}),
        ("paid", "default", {"positive": "paid"}, {}),
        ("default", "paid", {}, {"decision": {"recall": 0.9, "positive": "default"}}),
        ("default", "paid", {"classes": ["paid", "default"]}, {}),
        ("Yes", "No", {"classes": ["Yes", "No"]}, {}),
        (1, 0, {"classes": [1, 0]}, {}),
        (0, 1, {"positive": 0}, {}),
        (True, False, {}, {}),
    ],
)
def test_the_positive_class_rises_with_an_increasing_feature(positive, other, data, sections):
    table = {"debt": DEBT, "y": np.where(RISK, positive, other)}
    model = pipeline(data, **sections).fit(table)
    longer = pipeline(data, **sections).fit(table, warm_start=model, new_users=True)
    for each in (model, longer):
        chance = each.predict_proba(table)[:, each.classes.index(positive)]
        assert (np.diff(chance) >= 0).all() and chance[-1] - chance[0] > 0.5


@pytest.mark.parametrize(
    ("data", "refusal"),
    [
        ({"classes": ["default", "paid"]}, "say whose probability"),
        ({"classes": ["default", "paid"], "positive": "late"}, "not one of the classes"),
        ({"target_range": [0, 1], "positive": 1}, "two classes"),
    ],
)
def test_an_unclear_positive_class_is_refused_before_any_row_is_read(data, refusal):
    with pytest.raises(hedgerow.HedgerowError, match=refusal):
        pipeline(data)


def test_the_classifier_takes_the_positive_class():
    X, y = DEBT[:, None], np.where(RISK, "default", "paid")
    classifier = HedgerowClassifier(np.inf, features={0: FEATURE}, trees=5)
    with pytest.raises(hedgerow.HedgerowError, match="positive"):
        classifier.fit(X, y)
    assert classifier.set_params(positive="default").fit(X, y).score(X, y) > 0.7
