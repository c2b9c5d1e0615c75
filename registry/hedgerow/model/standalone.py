"""Conformal prediction on the outputs of any model."""

import copy
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import attrs
import numpy as np

from hedgerow.calibration import inputs
from hedgerow.calibration.context import Context
from hedgerow.calibration.fitted import Alpha, Calibration, Smooth
from hedgerow.calibration.running import calibrate_rows, make_scorer, read_budget
from hedgerow.discovery import defaults
from hedgerow.discovery.codec import options
from hedgerow.discovery.registry import Registry, installed
from hedgerow.discovery.spelling import suggestion
from hedgerow.evaluation.coverage import coverage_figures
from hedgerow.evaluation.outcomes import Coverage
from hedgerow.files.documents import PathLike
from hedgerow.spec.conformal import ConformalSpec
from hedgerow.storage.contents import ConformalContents
from hedgerow.storage.model_file import write_model
from hedgerow_core import Bools, Cases, Column, Floats, HedgerowError, IntervalScore, Label, Rows, Schema


def conformal(
    score: Any = defaults.CLASS_SCORE,
    calibrator: Any = defaults.CALIBRATOR,
    alpha: float = 0.1,
    classes: Sequence[Label] | None = None,
    privacy: Mapping[str, Any] | None = None,
    seed: int | None = None,
    *,
    confidence: float | None = None,
    cover: Literal["row", "user"] = "row",
    non_empty: bool = False,
    registry: Registry | None = None,
    **plugin_options: Any,
) -> "Conformal":
    """Sets or intervals that miss with chance at most `alpha`. Call `calibrate` next, on rows the model never saw.

    A score or calibrator is a name, or a dict with `use` and its options, which may also be given as keywords.
    `privacy` is a spec's table of that name.
    """
    registry = registry or installed()
    given = {"alpha": alpha, "confidence": confidence, "cover": cover, "non_empty": non_empty}
    spec: ConformalSpec = registry.load({"score": score, "calibrator": calibrator, **given}, ConformalSpec)
    if spec.score is None:
        raise HedgerowError("score: this is required")
    spec, budget = _with_options(spec, plugin_options, registry), read_budget(privacy, registry)
    if classes is not None:
        classes = registry.load(classes, tuple[Label, ...], "classes")
        if not classes or len({*classes}) < len(classes):
            raise HedgerowError("classes must be listed once each, and at least one of them")
    numeric = isinstance(spec.score, IntervalScore) and classes is None
    target = Column("y", "number" if numeric else "category", categories=None if classes is None else tuple(classes))
    spec.check(Schema((), target), budget.on)
    kept = budget.as_kept(registry)
    result = Conformal(spec, target, kept, registry.load(seed, int | None, "seed")).using(registry)
    result._budget = budget
    return result


@attrs.define(eq=False, repr=False)
class Conformal(ConformalContents):
    """A conformal predictor. `context` is one value per row: `user`, `group`, `weight`, `embedding`, `row_id`."""

    _budget: Any = attrs.field(init=False, default=None, repr=False)  # with its noise seed, which is never saved

    @property
    def classes(self) -> list[Label] | None:
        classes = (self.schema.target if self.schema else self.declared).categories
        return None if classes is None else list(classes)

    def calibrate(self, prob: Any, y: Any, **context: Any) -> Self:
        """Calibrate, and return a copy that later calls leave alone. A calibrator's `reference` may be given here."""
        registry, own = self._registry, options(type(self.spec.calibrator))
        spec = _with_options(self.spec, {key: context.pop(key) for key in own if key in context}, registry)
        budget = self._budget or read_budget(self.budget, registry)
        outputs, target = self._outputs(prob, self.declared), self.declared
        if target.kind == "category" and target.categories is None:
            target = attrs.evolve(target, categories=tuple(range(outputs.shape[1])))
        given, groups = Context.of(context, len(outputs), spec.needs), spec.groups
        if budget.on and "group" in spec.needs and groups is None:
            raise HedgerowError("under privacy, groups cannot be read off the rows; declare them with groups=[...]")
        if "weight" in given.given and "weight" not in spec.needs:
            raise HedgerowError("this calibrator would ignore weight; 'weighted', without a reference, reads it")
        schema = Schema((), target, given.user_column, {role: given.columns(role, groups) for role in spec.needs})
        spec.check(schema, budget.on)
        values = {"outputs": outputs, "identity": given.identity(outputs), **given.encoded(schema)}
        try:
            encoded = inputs.target(y, target, given.rows)
        except HedgerowError as error:
            hint = "" if target is self.declared else "; labels are 0..K-1 unless `classes` names them"
            raise HedgerowError(f"{error}{hint}") from None
        rows = Rows(np.empty((given.rows, 0), np.float32), encoded, given.users(), values)
        self.calibration, self.privacy = calibrate_rows(spec, rows, schema, None, budget, self.seed, registry)
        self.schema = schema
        return copy.copy(self)

    def predict_set(self, prob: Any, alpha: Alpha = None, **context: Any) -> Bools:
        """(N, K) booleans in the order of `classes`; for a list of alphas, (N, K, A)."""
        calibration, schema = self._fitted()
        return calibration.sets(self._cases(prob, context, schema), alpha)

    def predict_interval(self, prediction: Any, alpha: Alpha = None, **context: Any) -> Floats:
        """(N, 2) lower and upper ends; for a list of alphas, (N, 2, A)."""
        calibration, schema = self._fitted()
        return calibration.intervals(self._cases(prediction, context, schema), alpha)

    def p_values(self, prob: Any, y: Any = None, smooth: Smooth = False, **context: Any) -> Floats:
        """(N, K) for every class, or (N,) for the candidates `y`. Smoothed ones are exactly uniform."""
        calibration, schema = self._fitted()
        cases = self._cases(prob, context, schema)
        return calibration.p_values(cases, None if y is None else inputs.target(y, schema.target, len(cases)), smooth)

    def thresholds(self, prob: Any, alpha: Alpha = None, **context: Any) -> Floats:
        """The highest score that is let in, shaped (N or 1, K or 1)."""
        calibration, schema = self._fitted()
        return calibration.limits(self._cases(prob, context, schema), alpha)

    def evaluate(self, prob: Any, y: Any, **context: Any) -> dict[str, Any]:
        """Coverage and size on these rows: overall, and by class, set size and `group`. This is exact, not private."""
        calibration, schema = self._fitted()
        given = Context.of(context, len(self._outputs(prob, schema.target)), calibration.needs)
        groups = {"group": given.columns("group")} if "group" in given.given else {}
        schema = attrs.evolve(schema, user=given.user_column, context=groups | schema.context)
        cases = self._cases(prob, context, schema)
        target = inputs.target(y, schema.target, given.rows)
        coverage = Coverage.of(calibration, cases, target, schema.target)
        return coverage_figures(schema, calibration, coverage, target, given.users(), cases.context.get("group"))

    def save(self, path: PathLike) -> None:
        self._fitted()
        write_model(self, path, self._registry)

    def __repr__(self) -> str:
        names = ", ".join(
            self._registry.name_of(kind, plugin) for kind, plugin in reversed(_plugins(self.spec).items())
        )
        epsilon = float(self.budget["epsilon"])
        budget = f"epsilon {epsilon:g}" if math.isfinite(epsilon) else "not private"
        return (
            f"<Conformal: {names}, alpha {self.spec.alpha:g}, {budget}{'' if self.calibration else ', not calibrated'}>"
        )

    def _fitted(self) -> tuple[Calibration, Schema]:
        if self.calibration is None or self.schema is None:
            raise HedgerowError("this predictor is not calibrated yet; call calibrate first")
        return self.calibration, self.schema

    def _outputs(self, values: Any, target: Column) -> Floats:
        if target.kind == "number":
            outputs = inputs.matrix(values, "predictions")
        else:
            outputs = inputs.probabilities(values, len(target.categories or ()) or None)
        assert self.spec.score is not None
        (self.calibration.scorer if self.calibration else make_scorer(self.spec.score, 0, self._registry)).check(
            outputs
        )
        return outputs

    def _cases(self, values: Any, context: dict[str, Any], schema: Schema) -> Cases:
        outputs = self._outputs(values, schema.target)
        given = Context.of(context, len(outputs), schema.context)
        return self._fitted()[0].scorer.cases(outputs, given.identity(outputs), given.encoded(schema))


def _plugins(spec: ConformalSpec) -> dict[str, Any]:
    return {"calibrator": spec.calibrator, "score": spec.score}


def _with_options(spec: ConformalSpec, given: dict[str, Any], registry: Registry) -> ConformalSpec:
    """Each option goes to the calibrator if that has it, and else to the score."""
    if not given:
        return spec
    left = dict(given)
    known: list[str] = []
    for kind, plugin in _plugins(spec).items():
        known += options(type(plugin))
        if own := {key: left.pop(key) for key in known if key in left}:
            plugin = registry.load(registry.dump(plugin, type(plugin)) | own, type(plugin), kind)
            spec = attrs.evolve(spec, **{kind: plugin})
    if left:
        key = min(left)
        raise HedgerowError(f"{key}: unknown key for this score and calibrator; {suggestion(key, known)}")
    return spec
