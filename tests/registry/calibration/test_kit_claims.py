"""The kit catches a calibrator that does not keep what it declares."""

import attrs
import numpy as np
import pytest

from hedgerow.kit import check_plugin
from hedgerow_core import Decision, Guarantee, HedgerowError, hookimpl


@attrs.frozen
class Cut:
    at: float

    def thresholds(self, cases, promise):
        return np.full((1, 1), self.at)


@attrs.frozen
class Valued(Cut):
    inverted: bool = False

    def p_values(self, cases, scores, ties):
        return 1.0 * ((scores <= self.at) != self.inverted)


@attrs.frozen
class Plain:
    """Covers one random row of a user on average, whatever it `supports`."""

    supports: tuple[str, ...] = ()
    p_values: str = "right"

    def check(self, schema, private, promise):
        if private:
            raise HedgerowError("this needs raw scores")

    def calibrate(self, sample):
        scores = np.append(np.sort(sample.reveal().scores), np.inf)
        at = float(scores[sample.promise.rank(len(scores) - 1) - 1])
        return Cut(at) if self.p_values == "none" else Valued(at, self.p_values == "inverted")


@attrs.frozen
class Binary(Plain):
    def check(self, schema, private, promise):
        if private or len(schema.classes or ()) != 2:
            raise HedgerowError("this needs raw scores of two classes")


@attrs.frozen
class Hopeful:
    def decide(self, sample):
        return Decision(0.9, Guarantee.of(sample.promise, loss="recall"))


class Package:
    hedgerow_calibrators = hookimpl(lambda self: {"plain": Plain, "binary": Binary, "hopeful": Hopeful})
    hedgerow_fitted = hookimpl(lambda self: {"cut": Cut, "valued": Valued})


@pytest.mark.parametrize("plugin", [Plain(), Binary()])
def test_a_calibrator_that_claims_no_more_than_it_keeps_passes(plugin):
    check_plugin("calibrator", plugin, {"mine": Package()})


@pytest.mark.parametrize(
    ("plugin", "fault"),
    [
        (Plain(p_values="none"), "needs p_values"),
        (Plain(p_values="inverted"), "above alpha"),
        (Plain(("cover",)), "coverage with {'cover'"),
        (Plain(("confidence",)), "fall short"),
        (Binary(p_values="inverted"), "above alpha"),
        (Hopeful(), "recall is"),
    ],
)
def test_a_broken_claim_is_named(plugin, fault):
    with pytest.raises(AssertionError, match=fault):
        check_plugin("calibrator", plugin, {"mine": Package()})
