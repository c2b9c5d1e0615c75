"""Conformal prediction on the outputs of any model."""

import copy
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Self

import attrs
import numpy as np

from hedgerow.calibration import Scorer, inputs, jobs, wording
from hedgerow.calibration.context import Context, named_columns
from hedgerow.calibration.fitted import Alpha, Calibration, Smooth
from hedgerow.calibration.outputs import (
    counted,
    label_figures,
    named_by_columns,
    output_rows,
    read_outputs,
    read_target,
)
from hedgerow.discovery.codec import options
from hedgerow.discovery.registry import Registry, installed
from hedgerow.discovery.spelling import suggestion
from hedgerow.evaluation.coverage import UserCoverage, coverage_figures
from hedgerow.evaluation.outcomes import Coverage
from hedgerow.files.documents import PathLike
from hedgerow.spec import PrivacySpec
from hedgerow.spec.calibration import CalibrationPlan
from hedgerow.spec.conformal import ConformalSpec, NonEmpty
from hedgerow.storage.contents import ConformalContents
from hedgerow.storage.model_file import write_model
from hedgerow_core import Bools, Cases, Floats, HedgerowError, Label, Schema, traits
from hedgerow_core.privacy.history import NOT_PRIVATE
from hedgerow_plugins.calibrators.subgroups import By


def conformal(
    score: Any = None,
    calibrator: Any = None,
    alpha: float | Mapping[Any, float] = 0.1,
    classes: Sequence[Label] | None = None,
    privacy: Mapping[str, Any] | None = None,
    seed: int | None = None,
    *,
    confidence: float | None = None,
    cover: Literal["row", "user"] = "row",
    non_empty: NonEmpty | None = None,
    within: Sequence[Any] = (),
    side: Literal["both", "upper", "lower"] | None = None,
    registry: Registry | None = None,
    **plugin_options: Any,
) -> "Conformal":
    """Sets or intervals for the outputs of any model. Call `calibrate` next, on rows that the model never saw.

    Args:
        score: A name, or a dict with `use` and its options. By default `threshold`.
        calibrator: Given likewise. By default `per_class` for up to ten classes, and otherwise `marginal`.
        alpha: The chance of a miss, or a dict with one for each class. For `risk`, the bound on the mean loss.
        classes: The label of each column of probabilities, by default 0..K-1.
        privacy: A spec's table of that name, such as {"epsilon": 1.0}. Without it, calibration is exact.
        seed: Of the rows' random draws.
        confidence: The chance that the guarantee holds for this very calibration, and not only on average.
        cover: "user" covers all of a new user's rows at once.
        non_empty: Whether an empty set gets the likeliest class. With "likeliest", the default where no score is
            named, every set does.
        within: The categories or bands of columns that `calibrate` gets as `within`, such as [{"age": [40, 65]}].
            Those of any other column are found.
        side: Which ends of an interval are finite.
        registry: The plugins to choose from, by default those installed.
        plugin_options: Options of the calibrator or the score.
    """
    registry = registry or installed()
    given: dict[str, Any] = {"alpha": alpha, "confidence": confidence, "cover": cover, "non_empty": non_empty}
    given |= {"within": within, "side": side}
    spec: ConformalSpec = registry.load({"score": score, "calibrator": calibrator, **given}, ConformalSpec)
    target = read_target(classes, registry, bool(traits.Score.of(spec.score).interval) and classes is None)
    if spec.score is None:  # the default calibrator waits for the number of classes
        spec = attrs.evolve(spec.with_defaults(Schema((), target), registry), calibrator=spec.calibrator)
    spec, budget = _with_options(spec, plugin_options, registry), PrivacySpec.of(privacy, registry)
    spec.check(Schema((), target), budget.on)
    result = Conformal(spec, target, registry.load(seed, int | None, "seed"), budget=budget.as_kept(registry))
    result._budget = budget
    return result.using(registry)


@attrs.define(eq=False, repr=False)
class Conformal(ConformalContents):
    """A conformal predictor.

    The `context` of its methods is one value per row: `user`, `row_id`, and whatever the calibrator needs, such as
    `group`, `weight` or `embedding`. `within` is a dict or a data frame of columns, each of whose groups is covered.
    """

    _beside: str | None = attrs.field(init=False, default=None)  # The ledger's entry for a fit on other users.

    @property
    def classes(self) -> list[Label] | None:
        """The label of each column of probabilities or sets; None for a number."""
        classes = (self.schema.target if self.schema else self.declared).categories
        return None if classes is None else list(classes)

    @property
    def guarantee(self) -> str | None:
        """What holds for new rows, in words; None if the calibrator states nothing."""
        calibration, schema = self._fitted()
        return None if calibration.guarantee is None else wording.calibration_statement(calibration, schema)

    def calibrate(self, prob: Any, y: Any, **context: Any) -> Self:
        """Calibrate, and return a copy that later calls leave alone.

        `prob` is probabilities or predictions, and `y` the labels or values: (N, K) zeros and ones for several labels
        a row. A calibrator's `reference` may be given with the `context`.
        """
        registry, own = self._registry, () if self.spec.calibrator is None else options(type(self.spec.calibrator))
        spec = _with_options(self.spec, {key: context.pop(key) for key in own if key in context}, registry)
        if (several := self.declared.kind == "category" and inputs.is_matrix(y)) and "labels" not in spec.supports:
            raise HedgerowError("y has several labels for each row; use the calibrator 'risk' for those")
        target = named_by_columns(self.declared, prob) if several else self.declared
        outputs, budget = read_outputs(prob, target), self._own_budget()
        Scorer.of(spec.score, 0, alpha=spec.alpha).check(outputs, exclusive=not several)
        listed = {name: By(name) for name in named_columns(context.get("within"))}
        spec = attrs.evolve(spec, within=tuple((listed | {by.name: by for by in spec.within}).values()))
        given = Context.of(context, len(outputs), [*spec.needs, *(by.role for by in spec.within)])
        roles = given.roles(spec, budget.on)
        schema = Schema((), counted(target, outputs), given.user_column, roles)
        spec.check(schema, budget.on)
        rows, plan = output_rows(outputs, y, given, schema, several), CalibrationPlan(spec)
        beside, self._beside = self._beside, None  # It holds for one calibration only.
        encode = functools.partial(given.rows_under, rows=rows)
        done = jobs.run_calibration(rows, schema, plan, None, self.seed, budget, registry, beside=beside, encode=encode)
        self.calibration, self.schema, self.privacy = done.calibration, done.schema, done.runner.spent
        self.several_labels = several
        self._charge_to(done.runner.privacy.ledger)
        return copy.copy(self)

    def update(self, prob: Any, y: Any, issued: Any = None, *, new_users: bool = False, **context: Any) -> Self:
        """A copy that has seen one more row or batch, for the calibrator `online`.

        `prob`, `y` and `context` are as for `calibrate`. For labels that come late, `issued` is what `thresholds`
        gave when those rows were predicted. Under privacy each batch adds to the cost, unless nobody
        in it was seen before: these are `new_users`.
        """
        calibration, schema = self._fitted()
        if np.ndim(y) == 0:
            prob, y = inputs.numbers(prob, "prob").reshape(1, -1), [y]
        outputs = self._outputs(prob)
        given = Context.of(context, len(outputs), schema.context)
        if given.user_column != schema.user:
            raise HedgerowError("give `user` with every batch if it was given to calibrate, and otherwise with none")
        rows = output_rows(outputs, y, given, schema, self.several_labels)
        updated, spent = copy.copy(self), self.privacy or NOT_PRIVATE
        budget = self._own_budget()
        if budget.on and budget.delta is None:  # Batches keep the delta that calibration chose.
            budget = attrs.evolve(budget, delta=spent.delta)
        updated.calibration, updated.privacy, _ = jobs.update(
            rows, schema, calibration, None, issued, spent, new_users, budget, self._registry
        )
        return updated

    def predict_set(self, prob: Any, alpha: Alpha = None, **context: Any) -> Bools:
        """(N, K) booleans in the order of `classes`; for a list of alphas, (N, K, A)."""
        calibration, schema = self._fitted()
        return calibration.sets(self._cases(prob, context, schema), alpha)

    def predict_interval(self, prediction: Any, alpha: Alpha = None, **context: Any) -> Floats:
        """(N, 2) lower and upper ends; for a list of alphas, (N, 2, A)."""
        calibration, schema = self._fitted()
        return calibration.intervals(self._cases(prediction, context, schema), alpha)

    def predict_cdf(self, prediction: Any, at: Any, **context: Any) -> Floats:
        """The chance that the target is at most `at`: (N,), or (N, T) for a list."""
        return self._output("distribution", 'the score "signed"', prediction, context, at)

    def predict_quantile(self, prediction: Any, level: Any, **context: Any) -> Floats:
        """The value that the target is at most with the chance `level`: (N,), or (N, T) for a list."""
        return self._output("quantiles", 'the score "signed"', prediction, context, level)

    def predict_proba(self, prob: Any, **context: Any) -> Floats:
        """(N, K) calibrated probabilities, in the order of `classes`."""
        return self._output("probabilities", 'the calibrator "venn_abers"', prob, context)

    def p_values(self, prob: Any, y: Any = None, smooth: Smooth = False, **context: Any) -> Floats:
        """(N, K) for every class, or (N,) for the candidates `y`.

        Without privacy, smoothed ones are uniform. Equal rows in separate calls need a `row_id` for that.
        """
        calibration, schema = self._fitted()
        cases = self._cases(prob, context, schema)
        return calibration.p_values(cases, None if y is None else inputs.target(y, schema.target, len(cases)), smooth)

    def thresholds(self, prob: Any, alpha: Alpha = None, **context: Any) -> Floats:
        """Thresholds shaped (N or 1, K or 1). A label is included if its score is at most its threshold."""
        calibration, schema = self._fitted()
        return calibration.limits(self._cases(prob, context, schema), alpha)

    def evaluate(self, prob: Any, y: Any, **context: Any) -> dict[str, Any]:
        """Coverage and size on these rows: overall, and by class, set size, `group` and `within`. It is not private.

        With several labels a row, it is the mean loss, as `risk`, and the mean size.
        """
        calibration, schema = self._fitted()
        given = Context.of(context, len(self._outputs(prob)), calibration.needs)
        if self.several_labels:
            return label_figures(calibration, self._cases(prob, context, schema), y, given.users(), schema)
        groups = {"group": given.columns("group")} if "group" in given.given else {}
        schema = attrs.evolve(schema, user=given.user_column, context=groups | schema.context)
        cases = self._cases(prob, context, schema)
        target = inputs.target(y, schema.target, given.rows)
        coverage = Coverage.of(calibration, cases, target, schema.target)
        figures = coverage_figures(schema, calibration, coverage, target, given.users(), cases.context.get("group"))
        users = UserCoverage(coverage, schema, given.users(), calibration.promise.cover == "user")
        by = {
            each.column.name: users.by(each.groups(cases.context[each.role]) + 1.0, [wording.UNLISTED, *each.labels])
            for each in calibration.partitions
        }
        return figures | {"by": by} if by else figures

    def save(self, path: PathLike) -> None:
        """Write the calibration as JSON, which `hedgerow.load` opens."""
        self._fitted()
        write_model(self, path, self._registry)

    def __repr__(self) -> str:
        names = ", ".join(
            self._registry.name_of(kind, plugin) for kind, plugin in reversed(_plugins(self.spec).items())
        )
        if self.calibration:
            names = f"{self.calibration.score}, {self.calibration.calibrator}"
        epsilon = float(self.budget["epsilon"])
        budget = f"epsilon {epsilon:g}" if math.isfinite(epsilon) else "not private"
        alpha = self.spec.alphas or f"{self.spec.alpha:g}"
        return f"<Conformal: {names}, alpha {alpha}, {budget}{'' if self.calibration else ', not calibrated'}>"

    def _fitted(self) -> tuple[Calibration, Schema]:
        if self.calibration is None or self.schema is None:
            raise HedgerowError("this predictor is not calibrated yet; call calibrate first")
        return self.calibration, self.schema

    def _output(self, name: str, giver: str, values: Any, context: dict[str, Any], *arguments: Any) -> Floats:
        calibration, schema = self._fitted()
        if name not in calibration.traits.outputs:
            raise HedgerowError(f"this predictor gives no {name}; use {giver}")
        outputs = self._outputs(values)
        given = Context.of(context, len(outputs), calibration.needs if context else ())
        cases = calibration.scorer.cases(outputs, given.identity(outputs), given.encoded(schema))
        return np.asarray(calibration.traits.outputs[name](cases, *arguments))

    def _outputs(self, values: Any) -> Floats:
        calibration, schema = self._fitted()
        outputs = read_outputs(values, schema.target)
        calibration.scorer.check(outputs, exclusive=not self.several_labels)
        return outputs

    def _cases(self, values: Any, context: dict[str, Any], schema: Schema) -> Cases:
        outputs = self._outputs(values)
        given = Context.of(context, len(outputs), self._fitted()[0].needs)
        return self._fitted()[0].scorer.cases(outputs, given.identity(outputs), given.encoded(schema))


def _plugins(spec: ConformalSpec) -> dict[str, Any]:
    named = {"calibrator": spec.calibrator, "score": spec.score}
    return {kind: plugin for kind, plugin in named.items() if plugin is not None}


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
