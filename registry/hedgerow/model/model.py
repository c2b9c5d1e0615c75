"""What a fit returns."""

import functools
import hashlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

import attrs
import numpy as np

from hedgerow import summary
from hedgerow.calibration import Calibration, jobs
from hedgerow.calibration.fitted import Alpha, Smooth
from hedgerow.calibration.fresh import fresh_schema, inherited_plan, unweighted, with_any_weights
from hedgerow.drift import drift
from hedgerow.evaluation.exact import evaluate
from hedgerow.evaluation.private import check_measurable, measure
from hedgerow.evaluation.subgroups import public_schema
from hedgerow.export.onnx import onnx_inputs, to_onnx
from hedgerow.export.tariff import to_tariff
from hedgerow.export.xgboost import to_xgboost
from hedgerow.files.documents import PathLike
from hedgerow.ledger import model_budget
from hedgerow.model.explanation import Explainer
from hedgerow.model.sites import Kind, at_sites, is_remote, out_of_sample
from hedgerow.runner import Remote, Runner, Step
from hedgerow.spec import PrivacySpec
from hedgerow.spec.evaluation import load_subgroups
from hedgerow.spec.sections import with_sites
from hedgerow.storage.contents import ModelContents
from hedgerow.storage.model_file import model_text, write_model
from hedgerow.tables import Labelled, open_table, read_context, read_features, read_rows
from hedgerow.tables.names import listed
from hedgerow.tables.rows import prediction_schema, read_frame
from hedgerow_core import SAMPLE_WEIGHT, Array, Bools, Cases, Floats, HedgerowError, Label, traits
from hedgerow_core.learning import predict_rows
from hedgerow_core.privacy.accountant import compose

_LACKING = {
    "probabilities": "this model predicts values, not classes, so use predict or predict_interval",
    "decision": "this model has no cut-off: add [decision] to its spec, or give calibrate a decision",
    **dict.fromkeys(
        ("set", "interval"), "this model has no sets or intervals: add [conformal] to its spec, or call calibrate"
    ),
}


class Predicted(NamedTuple):
    """What all outputs for some rows are made from: the predictor's (N, W) `values`, and calibration's `cases`."""

    values: Floats
    cases: Cases | None


class Offer(NamedTuple):
    """One output of a model. Its `function` gets the cases if it is `calibrated`, and otherwise the values."""

    function: Callable[..., Array]
    calibrated: bool = False

    def __call__(self, predicted: Predicted, *arguments: Any) -> Array:
        return self.function(predicted.cases if self.calibrated else predicted.values, *arguments)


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
    def coefficients(self) -> dict[str, dict[str, Any]]:
        """A linear model's effects on the margin, by name: each with its `value` and its 95% `interval`."""
        if not (coefficients := traits.Predictor.of(self.predictor).coefficients):
            raise HedgerowError('this model has no coefficients; those of `use = "linear"` under [model] have')
        return {name: dict(each) for name, each in coefficients.items()}

    @property
    def sha256(self) -> str:
        """The hash of the file that `save` writes."""
        return hashlib.sha256(model_text(self, self._registry).encode()).hexdigest()

    @property
    def outputs(self) -> list[str]:
        """The names of all that `output` can give: those of the target's kind, then those of calibration."""
        return list(self._offers())

    def output(self, name: str, table: Any, *arguments: Any) -> Array:
        """One of the `outputs` for each row. `arguments` are the output's own, such as a quantile's level."""
        offer = self._offer(name)
        return offer(self._predicted(table, offer.calibrated), *arguments)

    def predict(self, table: Any) -> Array:
        """The point prediction of each row: its likeliest class, or its predicted value."""
        return self.output("point", table)

    def predict_proba(self, table: Any) -> Floats:
        """(N, K) probabilities, in the order of `classes`."""
        return self.output("probabilities", table)

    def predict_set(self, table: Any, alpha: Alpha = None, unlisted: bool = False) -> Bools:
        """(N, K) booleans in the order of `classes`; for a list of alphas, (N, K, A).

        With `unlisted`, a last column says whether the set also holds the classes that were too rare to be found.
        """
        return self.output("set", table, alpha, unlisted)

    def predict_interval(self, table: Any, alpha: Alpha = None) -> Floats:
        """(N, 2) lower and upper ends, or (N, T, 2) for a target of T columns. A list of alphas adds a last axis."""
        return self.output("interval", table, alpha)

    def predict_cdf(self, table: Any, at: float | Sequence[float]) -> Floats:
        """The chance that each row's target is at most `at`: (N,), or (N, T) for a list."""
        return self.output("distribution", table, at)

    def predict_quantile(self, table: Any, level: float | Sequence[float]) -> Floats:
        """The value that each row's target stays at or under with the chance `level`: (N,), or (N, T) for a list."""
        return self.output("quantiles", table, level)

    def predict_all(self, table: Any, unlisted: bool = False) -> tuple[Floats, Array | None]:
        """From one pass: probabilities, or values with the point first; and the sets or intervals, if there are any."""
        offers, predicted = self._offers(), self._predicted(table, self.calibration is not None)
        first = offers["probabilities"](predicted) if "probabilities" in offers else predicted.values
        if "set" in offers:
            return first, offers["set"](predicted, None, unlisted)
        return first, offers["interval"](predicted) if "interval" in offers else None

    def decide(self, table: Any) -> Bools:
        """(N,): whether the spec's [decision] flags each row."""
        return self.output("decision", table)

    @property
    def cutoff(self) -> float:
        """The probability of the positive class at or above which a row is flagged."""
        if self.decision is None:
            raise HedgerowError(self._lacking("decision"))
        return self.decision.cutoff

    def p_values(self, table: Any, y: Any = None, smooth: Smooth = False) -> Floats:
        """(N, K) for every class, or (N,) for the candidates `y`."""
        table, schema = open_table(table), attrs.evolve(self.schema, user=None, context={})
        target = None if y is None else read_rows(Labelled(table, y), schema).target
        values = self._calibrated().p_values(self._cases(table), target, smooth)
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

    def evaluate(self, table: Any = None, y: Any = None, *, by: Any = None, **options: Any) -> dict[str, Any]:
        """Accuracy and coverage on a labelled table. The figures are exact, so they are not private.

        `by` lists columns, as `conformal.within` does, whose categories or bands each get all the figures under "by".
        `options` go to the metrics of the target's kind. Without a table, this is `measure` at the model's sites: it
        takes that method's options, is charged to the sites' ledgers, and gives noisy figures in the same form.
        """
        if is_remote(table, options.get("backend")):
            return _as_figures(self.measure(table, y, by=by, **options).metrics)
        table, by = table if y is None else Labelled(table, y), load_subgroups(by, self.spec, self._registry)
        return evaluate(table, self.schema, self.predictive_parts, by, **options)

    def measure(
        self,
        table: Any = None,
        y: Any = None,
        *,
        by: Any = None,
        at: float | None = None,
        privacy: Mapping[str, Any] | None = None,
        new_users: bool = False,
        backend: Mapping[str, Any] | None = None,
    ) -> "Model":
        """A copy whose `metrics` are measured privately on a labelled table, with the cost in its history and ledger.

        `privacy` changes keys of the spec's [privacy]. The cost adds to the model's, unless these are `new_users`.
        `by` replaces that of [evaluation], and `at` is the time at which the risk of an event is measured.

        Without a table it reads users at the model's sites who did not train. There `by=["site"]` gives each site's own
        figures, and `backend` changes keys of the model's [backend].
        """
        budget = model_budget(self.spec, privacy, new_users, self._registry)
        table = self._users("evaluation", table, y, backend, budget, new_users)
        if not (budget.on or isinstance(table, Remote)):
            raise HedgerowError("a private evaluation needs a finite epsilon; `evaluate` gives exact figures")
        check_measurable(self.schema.target)
        options = {} if at is None else {"at": self._checked_time(at)}
        by = (self.spec.get("evaluation") or {}).get("by") if by is None else by
        by = load_subgroups(self._naming_sites({"by": by}, table)["by"], self.spec, self._registry)
        schema = public_schema(self.schema, by, self.evaluation)
        step = Step("evaluation", "evaluate", lambda users, done: measure(users, self.predictive_parts, by, **options))
        with Runner("evaluation", table, schema, budget, self._registry) as runner:
            evaluation = runner.run(schema, {"evaluate": 1.0}, [step])["evaluation"]
        if isinstance(table, Remote):
            evaluation = out_of_sample(evaluation, self, table.later)
        spent = compose([self.privacy, runner.spent], self._registry, new_users)
        return self._after(runner, evaluation=evaluation, privacy=spent)

    def drift(self, table: Any, y: Any = None) -> dict[str, Any]:
        """Whether a table has `drifted`: in its `features` or `exposure` and, given labels, in `level` or `coverage`.

        It costs no budget, and raises at most 5% false alarms. The figures are exact, so they are not private.
        """
        return drift(self, table, y)

    def calibrate(
        self,
        table: Any = None,
        y: Any = None,
        *,
        privacy: Mapping[str, Any] | None = None,
        user: str | None = None,
        new_users: bool = False,
        seed: int = 0,
        adjust: Literal["platt", "venn_abers"] | None = None,
        backend: Mapping[str, Any] | None = None,
        **conformal: Any,
    ) -> "Model":
        """A copy, calibrated on all of a table whose rows had no part in training.

        `conformal` takes a `decision`, or the keys of [conformal] that should change. `adjust` also moves predictions.
        `privacy` changes keys of the model's own [privacy]. The cost adds to the model's, unless these are `new_users`,
        who had no part in it. Without a table it runs at the model's sites, as `measure` does, and `within=["site"]`
        gives each its own thresholds.
        """
        budget = model_budget(self.spec, privacy, new_users, self._registry)
        table = self._users("calibration", table, y, backend, budget, new_users)
        table, weighted = with_any_weights(table, self.schema)
        plan = inherited_plan(self.spec, self.calibration, self._naming_sites(conformal, table), self._registry)
        schema = fresh_schema(table, attrs.evolve(self.schema, user=user or self.schema.user), plan, budget)
        read = schema if weighted else unweighted(schema, plan.conformal.needs if plan.conformal else ())
        # Sample weights move a model's level on purpose, so a gap means nothing without them.
        options: dict[str, Any] = {"adjust": adjust, "tests_gap": weighted or SAMPLE_WEIGHT not in schema.context}
        done = jobs.run_calibration(
            table, read, plan, self.predictor, seed, budget, self._registry, kind=self.kind, **options
        )
        filled = self._registry.dump(plan, type(plan))
        # The metrics are of the old predictions, if those were adjusted.
        evaluation = self.evaluation if done.predictor is self.predictor else None
        split = self.split
        if adjust and split and isinstance(table, Remote) and table.later.stage:
            split = attrs.evolve(split, adjusted=table.later.stage)
        return self._after(
            done.runner,
            split=split,
            schema=attrs.evolve(schema, context=schema.context | done.schema.context),
            privacy=compose([self.privacy, done.runner.spent], self._registry, new_users),
            spec=self.spec | {key: filled[key] for key in ("conformal", "decision") if key in filled},
            predictor=done.predictor,
            calibration=done.calibration,
            decision=done.decision,
            evaluation=evaluation and evaluation.uncalibrated(),
        )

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
        conformal = inherited_plan(self.spec, self._calibrated(), {}, self._registry).conformal
        schema = unweighted(self.schema, conformal.needs if conformal else ())
        rows = read_rows(table if y is None else Labelled(table, y), schema)
        budget = model_budget(self.spec, privacy, new_users, self._registry)
        calibration, spent, runner = jobs.update(
            rows, schema, self._calibrated(), self.predictor, issued, self.privacy, new_users, budget, self._registry
        )
        evaluation = self.evaluation and self.evaluation.uncalibrated()
        return self._after(runner, calibration=calibration, privacy=spent, evaluation=evaluation)

    def thresholds(self, table: Any, alpha: Alpha = None) -> Floats:
        """Thresholds shaped (N or 1, K or 1). A label is included if its score is at most its threshold."""
        return self._calibrated().limits(self._cases(table), alpha)

    def save(self, path: PathLike) -> None:
        """Write the model as JSON, which `hedgerow.load` opens."""
        write_model(self, path, self._registry)

    def to_xgboost(self, path: PathLike) -> None:
        """Write the trees as a JSON model that XGBoost loads."""
        to_xgboost(self, path)

    def to_tariff(self, path: PathLike) -> None:
        """Write a linear model's terms as a .csv, .csv.gz or .parquet table."""
        to_tariff(self, path)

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
        spec = changes.pop("spec", self.spec)
        if runner.privacy.ledger:
            kept = runner.privacy.as_kept(self._registry)
            spec = spec | {"privacy": spec.get("privacy", kept) | {"ledger": kept["ledger"]}}
        model = attrs.evolve(self, spec=spec, **changes).using(self._registry)
        model._backend = self._backend
        return model

    def _users(
        self, kind: Kind, table: Any, y: Any, backend: Mapping[str, Any] | None, budget: PrivacySpec, new_users: bool
    ) -> Any:
        """What the runner reads for a later job: a labelled table, or users at the sites."""
        if not is_remote(table, backend):
            return open_table(table) if y is None else Labelled(open_table(table), y)
        if y is not None:
            raise HedgerowError("the sites have their own targets, so give no y")
        return at_sites(self, kind, table, backend, budget, new_users)

    def _checked_time(self, at: float) -> float:
        """Refuse, before any budget is spent, a time for which the target's kind gives no risk."""
        if "distribution" not in self._kind_offers or np.ndim(at):
            raise HedgerowError("at: this is one time, for a model of the time to an event")
        blank = np.zeros((1, len(self.schema.features)), np.float32)
        self._kind_offers["distribution"].function(self.predictor.predict(blank), at)
        return at

    def _naming_sites(self, options: dict[str, Any], users: Any) -> dict[str, Any]:
        sites = getattr(users.backend, "sites", ()) if isinstance(users, Remote) else ()
        return with_sites(options, sites, [column.name for column in self.schema.features]) if sites else options

    def _calibrated(self) -> Calibration:
        if self.calibration is None:
            raise HedgerowError(self._lacking("set"))
        return self.calibration

    def _lacking(self, name: str) -> str:
        """Why the model has no output of this name, and how to get one."""
        if name in ("set", "interval") and self.calibration:
            other, target = ("interval", "numbers") if name == "set" else ("set", "classes")
            return f"this model's score is for {target}, so use predict_{other}"
        if name in ("distribution", "quantiles") and self.classes is None:
            return "this model has no predictive distribution: add [conformal] to its spec, or call calibrate"
        return _LACKING.get(name, f"this model has no output {name!r}")

    @functools.cached_property
    def _kind_offers(self) -> dict[str, Offer]:
        return {name: Offer(each) for name, each in self.kind.outputs(self.schema, self.predictor).items()}

    def _offer(self, name: str) -> Offer:
        if name not in (offers := self._offers()):
            raise HedgerowError(f"{self._lacking(name)}; it offers {listed(list(offers), len(offers))}")
        return offers[name]

    def _offers(self) -> dict[str, Offer]:
        offers = dict(self._kind_offers)
        if calibration := self.calibration:
            regions: dict[str, Callable[..., Array]] = (
                {"interval": calibration.intervals} if calibration.for_numbers else {"set": self._sets}
            )
            offers |= {
                name: Offer(each, calibrated=True) for name, each in {**regions, **calibration.traits.outputs}.items()
            }
        return offers | {"decision": Offer(self.decision.decide)} if self.decision else offers

    def _predicted(self, table: Any, calibrated: bool) -> Predicted:
        """The predictor's values for a table. If `calibrated`, the columns that calibration needs are read too."""
        calibration, context = self._calibrated() if calibrated else None, {}
        if self.schema.context:
            schema = prediction_schema(self.schema, calibration.needs if calibration else ())
            if schema.context:
                table = read_frame(table, schema, [*schema.features, *schema.context_columns])
                context = read_context(table, schema)
        features = read_features(table, self.schema)
        if self.schema.further:
            values = self.predictor.predict(features)
        else:
            values = predict_rows(self.predictor, features, context, self.schema.target)
        cases = calibration.scorer.cases_of(self.predictor, values, features, context) if calibration else None
        return Predicted(values, cases)

    def _cases(self, table: Any) -> Cases:
        cases = self._predicted(table, calibrated=True).cases
        assert cases is not None
        return cases

    def _sets(self, cases: Cases, alpha: Alpha = None, unlisted: bool = False) -> Bools:
        sets = self._calibrated().sets(cases, alpha, unlisted)
        return np.concatenate([self._trimmed(sets[:, :-1]), sets[:, -1:]], axis=1) if unlisted else self._trimmed(sets)

    def _trimmed(self, by_class: Array) -> Array:
        """A single class is trained beside an empty second one. It is certain, and always in the set."""
        return np.ones_like(by_class[:, :1]) if len(self.schema.classes or ()) == 1 else by_class


def _as_figures(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Metrics in the form of exact figures: each value under its name, and its interval under `name_interval`."""
    figures: dict[str, Any] = {}
    for name, each in metrics.items():
        if isinstance(each.get("value"), int | float):
            figures |= {name: each["value"], f"{name}_interval": each["interval"]}
        else:
            figures[name] = _as_figures(each)
    return figures
