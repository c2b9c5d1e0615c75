"""What a fit returns."""

import functools
import hashlib
from collections.abc import Mapping
from typing import Any

import attrs
import numpy as np

from hedgerow import summary
from hedgerow.calibration import Calibration, jobs
from hedgerow.calibration.fitted import Alpha, Smooth
from hedgerow.calibration.fresh import fresh_schema, inherited_plan, unweighted
from hedgerow.drift import drift
from hedgerow.evaluation.exact import exact_figures
from hedgerow.evaluation.outcomes import Outcomes
from hedgerow.evaluation.private import check_measurable, measure
from hedgerow.export.onnx import onnx_inputs, to_onnx
from hedgerow.export.xgboost import to_xgboost
from hedgerow.files.documents import PathLike
from hedgerow.ledger import model_budget
from hedgerow.model.explanation import Explainer
from hedgerow.runner import Runner, Step
from hedgerow.storage.contents import ModelContents
from hedgerow.storage.model_file import model_text, write_model
from hedgerow.tables import Labelled, open_table, read_context, read_features, read_rows
from hedgerow.tables.rows import prediction_schema, read_frame
from hedgerow_core import (
    Array,
    Bools,
    Cases,
    Decision,
    Floats,
    HedgerowError,
    Label,
    Singles,
    compose,
    predict_rows,
)


@attrs.define(eq=False, repr=False)
class Model(ModelContents):
    """A trained model. Its methods take a table, a file's path, or an array with the features in the spec's order."""

    _entry: str | None = attrs.field(init=False, default=None)  # The ledger's name for the fit; it is never saved.

    @property
    def classes(self) -> list[Label] | None:
        """The label of each column of probabilities or sets; None for a number."""
        return None if self.schema.classes is None else list(self.schema.classes)

    @property
    def metrics(self) -> dict[str, dict[str, Any]]:
        """What the spec's [evaluation] measured, by name: each with its `value` and its 95% `interval`."""
        return self.evaluation.plain() if self.evaluation else {}

    @property
    def sha256(self) -> str:
        """The hash of the file that `save` writes."""
        return hashlib.sha256(model_text(self, self._registry).encode()).hexdigest()

    def predict(self, table: Any) -> Array:
        """The likeliest class of each row, or its predicted value."""
        outputs = self._trimmed(self._outputs(table)[0])
        if self.schema.classes is None:
            return outputs[:, 0]
        mixed = len({type(label) for label in self.schema.classes}) > 1
        labels: Array = np.array(self.schema.classes, object if mixed else None)[outputs.argmax(axis=1)]
        return labels

    def predict_proba(self, table: Any) -> Floats:
        """(N, K) probabilities, in the order of `classes`."""
        if self.schema.classes is None:
            raise HedgerowError("this model predicts values, not classes; use predict or predict_interval")
        return self._trimmed(self._outputs(table)[0])

    def predict_set(self, table: Any, alpha: Alpha = None, unlisted: bool = False) -> Bools:
        """(N, K) booleans in the order of `classes`; for a list of alphas, (N, K, A).

        With `unlisted`, a last column says whether the set also holds the classes that were too rare to be found.
        """
        return self._sets(self._cases(table)[1], alpha, unlisted)

    def predict_interval(self, table: Any, alpha: Alpha = None) -> Floats:
        """(N, 2) lower and upper ends; for a list of alphas, (N, 2, A)."""
        return self._calibrated().intervals(self._cases(table)[1], alpha)

    def predict_all(self, table: Any, unlisted: bool = False) -> tuple[Floats, Array | None]:
        """From one pass: probabilities, or values with the point first; and the sets or intervals, if there are any."""
        if self.calibration is None:
            return self._trimmed(self._outputs(table)[0]), None
        outputs, cases = self._cases(table)
        if self.calibration.for_numbers:
            return outputs, self.calibration.intervals(cases)
        return self._trimmed(outputs), self._sets(cases, None, unlisted)

    def decide(self, table: Any) -> Bools:
        """(N,): whether the spec's [decision] flags each row."""
        return self._decided().decide(self.predict_proba(table))

    @property
    def cutoff(self) -> float:
        """The probability of the positive class at or above which a row is flagged."""
        return self._decided().cutoff

    def p_values(self, table: Any, y: Any = None, smooth: Smooth = False) -> Floats:
        """(N, K) for every class, or (N,) for the candidates `y`."""
        table, schema = open_table(table), attrs.evolve(self.schema, user=None, context={})
        target = None if y is None else read_rows(Labelled(table, y), schema).target
        values = self._calibrated().p_values(self._cases(table)[1], target, smooth)
        return self._trimmed(values) if y is None else values

    def explain(self, table: Any, background: Any = None) -> Floats:
        """Shapley values that add up to each row's margin: (N, parts), or (N, parts, K) for over two classes.

        They cost no budget. Rows are compared with the features' distributions in training, or in a `background` table.
        """
        return (self._explainer if background is None else Explainer(self, background)).explain(table)

    @property
    def parts(self) -> list[str]:
        """What the columns of `explain` stand for: the features, any further parts, and last the base."""
        return list(self._explainer.parts)

    @property
    def importance(self) -> dict[str, float]:
        """Each feature's share of the mean absolute Shapley value, largest first. It costs no budget."""
        return self._explainer.importance()

    def evaluate(self, table: Any, y: Any = None) -> dict[str, Any]:
        """Accuracy and coverage on a labelled table. The figures are exact, so they are not private."""
        rows = read_rows(table if y is None else Labelled(table, y), self.schema)
        return exact_figures(self.schema, self.predictive_parts, Outcomes.of(self.predictive_parts, rows))

    def measure(
        self, table: Any, y: Any = None, *, privacy: Mapping[str, Any] | None = None, new_users: bool = False
    ) -> "Model":
        """A copy whose `metrics` are measured privately on a labelled table, with the cost in its history and ledger.

        `privacy` changes keys of the spec's [privacy]. The cost adds to the model's, unless these are `new_users`.
        """
        table = table if y is None else Labelled(table, y)
        if not (budget := model_budget(self.spec, privacy, new_users, self._registry)).on:
            raise HedgerowError("a private evaluation needs a finite epsilon; `evaluate` gives exact figures")
        check_measurable(self.schema.target)
        step = Step("evaluation", "evaluate", lambda users, done: measure(users, self.predictive_parts))
        with Runner("evaluation", table, self.schema, budget, self._registry) as runner:
            evaluation = runner.run(self.schema, {"evaluate": 1.0}, [step])["evaluation"]
        spent = compose([self.privacy, runner.spent], self._registry, new_users)
        return self._after(runner, evaluation=evaluation, privacy=spent)

    def drift(self, table: Any, y: Any = None) -> dict[str, Any]:
        """Whether a table has `drifted`: in its `features` or `exposure` and, given labels, in `level` or `coverage`.

        It costs no budget, and raises at most 5% false alarms. The figures are exact, so they are not private.
        """
        return drift(self, table, y)

    def calibrate(
        self,
        table: Any,
        y: Any = None,
        *,
        privacy: Mapping[str, Any] | None = None,
        user: str | None = None,
        new_users: bool = False,
        seed: int = 0,
        **conformal: Any,
    ) -> "Model":
        """A copy, calibrated on all of a table whose rows had no part in training.

        `conformal` takes the keys of [conformal] that should change, or a `decision`. `privacy` changes keys of the
        model's own [privacy], and its cost adds to the model's, unless nobody in the table had any part in the model:
        these are `new_users`.
        """
        plan = inherited_plan(self.spec, self.calibration, conformal, self._registry)
        table = open_table(table) if y is None else Labelled(open_table(table), y)
        budget = model_budget(self.spec, privacy, new_users, self._registry)
        schema = fresh_schema(table, attrs.evolve(self.schema, user=user or self.schema.user), plan, budget)
        read = unweighted(schema, plan.conformal.needs if plan.conformal else ())
        calibration, decision, runner = jobs.calibrate(table, read, plan, self.predictor, seed, budget, self._registry)
        spent = compose([self.privacy, runner.spent], self._registry, new_users)
        filled = self.spec | self._registry.dump(plan, type(plan))
        evaluation = self.evaluation and self.evaluation.uncalibrated()
        model = Model(schema, spent, filled, self.predictor, calibration, evaluation, decision)
        return model.using(self._registry)._after(runner)

    def update(
        self,
        table: Any,
        y: Any = None,
        issued: Any = None,
        *,
        privacy: Mapping[str, Any] | None = None,
        new_users: bool = False,
    ) -> "Model":
        """A copy whose `online` calibrator has seen one more labelled `table`.

        For labels that come late, `issued` is what `thresholds` gave when those rows were predicted. `y`, `privacy`
        and `new_users` are as for `calibrate`.
        """
        schema = unweighted(self.schema, self._calibrated().needs)
        rows = read_rows(table if y is None else Labelled(table, y), schema)
        budget = model_budget(self.spec, privacy, new_users, self._registry)
        calibration, spent, runner = jobs.update(
            rows, schema, self._calibrated(), self.predictor, issued, self.privacy, new_users, budget, self._registry
        )
        evaluation = self.evaluation and self.evaluation.uncalibrated()
        return self._after(runner, calibration=calibration, privacy=spent, evaluation=evaluation)

    def thresholds(self, table: Any, alpha: Alpha = None) -> Floats:
        """The highest score that is let in, shaped (N or 1, K or 1)."""
        return self._calibrated().limits(self._cases(table)[1], alpha)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, which `hedgerow.load` opens."""
        write_model(self, path, self._registry)

    def to_xgboost(self, path: PathLike) -> None:
        """Write the trees as a JSON model that XGBoost loads."""
        to_xgboost(self, path)

    def to_onnx(self, path: PathLike, calibrated: bool = True) -> None:
        """Write an ONNX model that takes raw columns. If `calibrated`, it also gives sets, intervals and decisions."""
        bare = attrs.evolve(self, calibration=None, evaluation=None, decision=None).using(self._registry)
        model = self if calibrated else bare
        to_onnx(model, path, "\n".join(map(": ".join, summary.facts(model).items())))

    def onnx_inputs(self, table: Any, calibrated: bool = True) -> dict[str, Array]:
        """The table as the inputs of the file that `to_onnx` writes with the same `calibrated`, by name."""
        return onnx_inputs(self, table, calibrated)

    def __repr__(self) -> str:
        return summary.as_text(self)

    def _repr_html_(self) -> str:
        return summary.as_html(self)

    @functools.cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self)

    def _after(self, runner: Runner, **changes: Any) -> "Model":
        """A copy with these `changes`, whose later jobs go to the ledger that the `runner` charged."""
        spec = self.spec
        if runner.privacy.ledger:
            kept = runner.privacy.as_kept(self._registry)
            spec = spec | {"privacy": spec.get("privacy", kept) | {"ledger": kept["ledger"]}}
        return attrs.evolve(self, spec=spec, **changes).using(self._registry)

    def _calibrated(self) -> Calibration:
        if self.calibration is None:
            raise HedgerowError("this model has no sets or intervals; add [conformal] to its spec, or call calibrate")
        return self.calibration

    def _decided(self) -> Decision:
        if self.decision is None:
            raise HedgerowError("this model has no cut-off; add [decision] to its spec, or give calibrate a decision")
        return self.decision

    def _sets(self, cases: Cases, alpha: Alpha, unlisted: bool) -> Bools:
        sets = self._calibrated().sets(cases, alpha, unlisted)
        return np.concatenate([self._trimmed(sets[:, :-1]), sets[:, -1:]], axis=1) if unlisted else self._trimmed(sets)

    def _outputs(self, table: Any, roles: tuple[str, ...] = ()) -> tuple[Floats, Singles, dict[str, Array]]:
        """The predictor's outputs, the features, and the context: any exposure, and these further roles."""
        context = {}
        if self.schema.context and (schema := prediction_schema(self.schema, roles)).context:
            table = read_frame(table, schema, [*schema.features, *schema.context_columns])
            context = read_context(table, schema)
        features = read_features(table, self.schema)
        return predict_rows(self.predictor, features, context, self.schema.target), features, context

    def _cases(self, table: Any) -> tuple[Floats, Cases]:
        calibration = self._calibrated()
        outputs, features, context = self._outputs(table, calibration.needs)
        return outputs, calibration.scorer.cases_of(self.predictor, outputs, features, context)

    def _trimmed(self, by_class: Array) -> Array:
        """A single class is trained beside an empty second one. It is certain, and always in the set."""
        return np.ones_like(by_class[:, :1]) if len(self.schema.classes or ()) == 1 else by_class
