"""Mistakes in a hook that pluggy would pass over."""

from types import SimpleNamespace

import pytest

from hedgerow import HedgerowError, Registry
from hedgerow_core import hookimpl
from hedgerow_plugins import losses


@pytest.mark.parametrize(
    ("hooks", "message"),
    [
        ({"hedgerow_scores": lambda: {"int": int}}, "needs the decorator"),
        ({"hedgerow_scores": hookimpl(lambda: None)}, "must return"),
        ({"hedgerow_scores": hookimpl(lambda: [int])}, "must return"),
        ({"hedgerow_score": hookimpl(lambda: {"int": int})}, "unknown hook"),
    ],
)
def test_a_mistaken_hook_is_named(hooks, message):
    with pytest.raises(HedgerowError, match=message):
        Registry({"stranger": SimpleNamespace(**hooks)})


def test_one_class_offered_twice_is_no_clash():
    assert Registry({"again": losses}).find("loss", "squared").__name__ == "Squared"
