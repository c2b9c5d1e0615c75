"""Conformance checks: what hedgerow relies on in a plugin of each kind."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any

from hedgerow.discovery.kinds import KINDS
from hedgerow.discovery.registry import Registry
from hedgerow.discovery.spelling import suggestion
from hedgerow.kit.checks import conformal, gate, risk, targets, training
from hedgerow.kit.checks.demands import carried
from hedgerow.kit.checks.statistics import Inspecting
from hedgerow.kit.checks.trial import Trial
from hedgerow_core import HedgerowError, HedgerowWarning, Plugins, hookimpl

CHECKS: dict[str, Callable[[Trial], None]] = {
    "target": targets.check_target,
    "score": conformal.check_score,
    "calibrator": conformal.check_calibrator,
    "questions": training.check_questions,
    "schedule": training.check_schedule,
    "finder": training.check_finder,
    "learner": training.check_learner,
    "grower": training.check_grower,
    "loss": training.check_loss,
    "statistic": gate.check_lone_statistic,
    "mechanism": gate.check_mechanism,
    "backend": gate.check_backend,
}


def check_plugin(kind: str, plugin: Any, extra: Mapping[str, object] | None = None) -> None:
    """Raise an AssertionError that names the fault, unless the plugin conforms.

    `plugin` is an instance, or what a spec would say: a name, or a dict with `use`. Its package must be installed, or
    its module given in `extra` under a package name.
    """
    if kind not in CHECKS:
        raise HedgerowError(f"there are no checks for the kind {kind!r}; {suggestion(kind, CHECKS)}")
    registry = Registry({**(extra or {}), "hedgerow.kit": _Instruments()})
    protocol = next(each.protocols[0] for each in KINDS if each.name == kind)
    plugin = registry.load(plugin, protocol)
    with warnings.catch_warnings(action="ignore", category=HedgerowWarning):  # of the checks' own tiny tables
        # What is checked is what a worker or a loaded model would get.
        check = risk.check_set_loss if kind == "loss" and hasattr(plugin, "loss") else CHECKS[kind]
        check(Trial(carried(plugin, protocol, registry), registry))


class _Instruments:
    @hookimpl
    def hedgerow_backends(self) -> Plugins:
        return {"inspecting": Inspecting}

    @hookimpl
    def hedgerow_statistics(self) -> Plugins:
        return {"excessive": gate.Excessive}
