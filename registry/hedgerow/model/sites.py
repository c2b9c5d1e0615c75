"""Which users a model's later jobs read at its sites. Those who trained it are never among them."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import attrs

from hedgerow.evaluation.estimates import Evaluation
from hedgerow.runner import Remote
from hedgerow.spec import PrivacySpec
from hedgerow.spec.sections import public_options
from hedgerow.storage.contents import ModelContents
from hedgerow_core import Backend, HedgerowError, HedgerowWarning, Site, Stage, traits
from hedgerow_core.privacy.store import FitSplit, LaterJob

Kind = Literal["calibration", "evaluation"]

# Each job prefers the users who were held out for it.
_STAGES: dict[Kind, tuple[Stage, Stage]] = {
    "calibration": ("calibrate", "evaluate"),
    "evaluation": ("evaluate", "calibrate"),
}


def is_remote(table: Any, backend: Mapping[str, Any] | None) -> bool:
    """Whether a job's rows are at sites: there is no table, or a list of open sites, or a `backend` is named."""
    listed = isinstance(table, Sequence) and len(table) > 0 and isinstance(table[0], Site)
    return table is None or listed or backend is not None


def at_sites(
    model: ModelContents,
    kind: Kind,
    table: Any,
    backend: Mapping[str, Any] | None,
    budget: PrivacySpec,
    new_users: bool,
) -> Remote:
    """The rows of a job, behind the model's [backend] with the keys of `backend` changed."""
    registry = model._registry
    if not (options := _own_backend(model) | dict(backend or {})):
        raise HedgerowError(f"this {kind} needs a table, since the model does not name any sites")
    reached: Backend = registry.load(options, Backend, "backend")
    if not traits.Backend.of(reached).serve:
        raise HedgerowError("backend: this one has no sites; leave it out, and give a table")
    stage = None if new_users else _held_out(model, kind)
    spec = {"data": model.spec["data"], "privacy": budget.as_kept(registry)}
    return Remote(table, reached, spec, LaterJob(kind, model.split, stage))


def _own_backend(model: ModelContents) -> dict[str, Any]:
    """A file may come from anyone, so it cannot name a secret on this machine."""
    registry, kept = model._registry, model.spec.get("backend")
    if model._backend:
        return dict(registry.dump(model._backend, Backend))
    return public_options(registry.load(kept, Backend, "backend"), registry) if kept else {}


def _held_out(model: ModelContents, kind: Kind) -> Stage:
    if model.split is None:
        raise HedgerowError("the model does not say who trained it at the sites; pass new_users if none of theirs did")
    if (stage := _stage(model.split, kind)) is None:
        raise HedgerowError(
            f"all of the sites' users trained this model, so none can take part in its {kind}; fit it with "
            "[conformal] or [evaluation], which hold some out, or give the sites other tables and pass new_users"
        )
    if stage == model.split.adjusted:
        raise HedgerowError(
            f"the users who are left for this {kind} adjusted the model's predictions; start from the model before "
            "that, or give the sites other tables and pass new_users"
        )
    return stage


def _stage(split: FitSplit, kind: Kind) -> Stage | None:
    return next((stage for stage in _STAGES[kind] if split.holdouts.get(stage)), None)


def out_of_sample(evaluation: Evaluation, model: ModelContents, later: LaterJob) -> Evaluation:
    """Without the figures that could not have failed, because the job read the users who set the thresholds.

    Coverage can still fail within the groups of a column that calibration did not read, such as the sites.
    """
    reused = later.fit and later.stage and later.stage == _stage(later.fit, "calibration")
    if not (reused and (model.calibration or model.decision)):
        return evaluation
    message = "the model's promises are not measured on the users who set its thresholds; fit it with [evaluation]"
    warnings.warn(message, HedgerowWarning, stacklevel=3)
    roles = model.calibration.needs if model.calibration else ()
    read, kept = {column.name for role in roles for column in model.schema.context[role]}, evaluation.uncalibrated()
    by = (without if each.name in read else each for each, without in zip(evaluation.by, kept.by, strict=True))
    return attrs.evolve(kept, by=tuple(by))
