"""Conversion between our losses and XGBoost's objectives."""

from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from hedgerow.discovery.registry import Registry
from hedgerow_core import Floats, HedgerowError, Loss

_MARGINS = np.outer([-1, 1], np.geomspace(1e-3, 1e30, 100)).ravel()  # at which a link is tried
_LARGEST_EXPONENT = 80  # XGBoost's predictions are float32


@attrs.frozen
class Objective:
    """An objective, the `loss` that has its `link`, and where XGBoost keeps the `options` of ours that it shares."""

    name: str
    loss: str
    link: str
    section: str = "reg_loss_param"
    options: dict[str, str] = attrs.Factory(dict)

    def zero_margin(self) -> str:
        """The base score under which margins start at zero."""
        return {"sigmoid": "5E-1", "exp": "1"}.get(self.link, "0")

    def margin_of(self, base_score: Floats) -> Floats:
        """The margin of a base score, computed in float32 as XGBoost does."""
        if self.name == "binary:logistic":
            return -np.log(1 / np.clip(base_score, 1e-6, 1 - 1e-6) - 1)
        with np.errstate(all="ignore"):
            return np.log(base_score) if self.link == "exp" else base_score


COX = Objective("survival:cox", "poisson", "exp")
# An export takes the first with its loss, or else the first with its link.
_OBJECTIVES = (
    Objective("binary:logistic", "logistic", "sigmoid"),
    Objective("binary:logitraw", "logistic", "sigmoid"),
    Objective("multi:softprob", "softmax", "softmax", "softmax_multiclass_param"),
    Objective("multi:softmax", "softmax", "softmax"),
    Objective("reg:squarederror", "squared", "identity"),
    Objective("reg:absoluteerror", "squared", "identity"),
    Objective("reg:linear", "squared", "identity"),
    Objective("reg:pseudohubererror", "squared", "identity"),
    Objective("reg:squaredlogerror", "squared", "identity"),
    Objective("reg:quantileerror", "quantile", "identity", "quantile_loss_param", {"level": "quantile_alpha"}),
    Objective("count:poisson", "poisson", "exp", "poisson_regression_param"),
    Objective("reg:gamma", "gamma", "exp"),
    Objective("reg:tweedie", "tweedie", "exp", "tweedie_regression_param", {"power": "tweedie_variance_power"}),
    COX,
)


def read_objective(data: Mapping[str, Any], registry: Registry) -> tuple[Objective, Loss]:
    """The objective and the loss that the entry `objective` of XGBoost's model stands for."""
    known = {objective.name: objective for objective in _OBJECTIVES}
    if (objective := known.get(data["name"])) is None:
        raise HedgerowError(f"the objective {data['name']!r} cannot be represented; these can: {', '.join(known)}")
    options = {ours: data[objective.section][theirs] for ours, theirs in objective.options.items()}
    if any("," in value for value in options.values()):
        raise HedgerowError("a model of several targets or quantiles cannot be read")
    loss = {"use": objective.loss, **{key: _number(value) for key, value in options.items()}}
    # XGBoost's Tweedie allows the power 1, which is Poisson's loss.
    return objective, registry.load("poisson" if loss.get("power") == 1 else loss, Loss)


def _number(text: str) -> float:
    """XGBoost keeps a float32, and writes 1.2 as 1.20000005."""
    return float(str(np.float32(text.strip("[]()"))))


def write_objective(loss: Loss, outputs: int, registry: Registry) -> tuple[Objective, dict[str, Any]]:
    """The objective for a loss with this many `outputs`, and its entry in XGBoost's model."""
    link = _link_of(loss, outputs)
    if not (linked := [objective for objective in _OBJECTIVES if objective.link == link]):
        raise HedgerowError(f"XGBoost has no objective with the link of {registry.describe(loss)}")
    objective = next((each for each in linked if type(loss) is registry.find("loss", each.loss)), linked[0])
    options = {theirs: str(registry.dump(loss, Loss)[ours]) for ours, theirs in objective.options.items()}
    classes = {"num_class": str(outputs)} if link == "softmax" else {}
    return objective, {"name": objective.name, objective.section: options | classes}


def _link_of(loss: Loss, outputs: int) -> str | None:
    """The name of the loss's link. It is found by trial, so that any package's loss can be exported."""
    from scipy.special import softmax

    margins = np.column_stack([np.roll(_MARGINS, output) for output in range(outputs)])
    moderate = margins.clip(-_LARGEST_EXPONENT, _LARGEST_EXPONENT)
    trials = {"softmax": (margins, softmax(margins, axis=1))}
    if outputs == 1:
        sigmoid = softmax(np.hstack([0 * margins, margins]), axis=1)
        trials = {"sigmoid": (margins, sigmoid), "identity": (margins, margins), "exp": (moderate, np.exp(moderate))}
    for name, (given, expected) in trials.items():
        with np.errstate(all="ignore"):
            linked = loss.link(given.copy())
        if np.shape(linked) == expected.shape and np.allclose(linked, expected, rtol=1e-6, atol=1e-9):
            return name
    return None
