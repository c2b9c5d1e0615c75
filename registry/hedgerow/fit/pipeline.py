"""From a spec to a model: finding what is undeclared, training, calibrating and evaluating."""

import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import attrs

from hedgerow.calibration.jobs import calibration_steps
from hedgerow.calibration.within import find_groups
from hedgerow.discovery.registry import Registry, installed
from hedgerow.evaluation.outcomes import ModelParts
from hedgerow.evaluation.private import measure, round_trips
from hedgerow.files.documents import PathLike, as_path, read_document
from hedgerow.fit.warm_start import WarmStart
from hedgerow.model import Model
from hedgerow.runner import Progress, Results, Runner, Step
from hedgerow.spec import Spec
from hedgerow.spec.evaluation import without_subgroups
from hedgerow.spec.sections import public_options
from hedgerow.summary import caution
from hedgerow.tables import Labelled, open_table
from hedgerow_core import HedgerowError, HedgerowWarning, Population, Predictor, Schema, Target, Task, traits
from hedgerow_core.privacy.accountant import compose
from hedgerow_core.privacy.history import Holdouts
from hedgerow_core.privacy.store import FitSplit, Secret, job_name


def build(spec: Mapping[str, Any] | PathLike, registry: Registry | None = None) -> "Pipeline":
    """Check a spec, given as a dict or as a TOML, JSON or YAML file, and find its plugins. No data is read."""
    registry = registry or installed()
    checked: Spec = registry.load(read_spec(spec), Spec)
    checked.first_schema()
    return Pipeline(checked, registry)


def read_spec(spec: Mapping[str, Any] | PathLike) -> Any:
    """A spec as plain data. A file's ledger is found from its folder, so no change of directory starts a new one."""
    if isinstance(spec, Mapping):
        return spec
    document = read_document(spec)
    with suppress(TypeError, KeyError):  # It names no ledger, or loading will say what is wrong.
        ledger = document["privacy"]["ledger"]
        ledger["file"] = str(as_path(spec).resolve().parent / Path(ledger["file"]).expanduser())
    return document


@attrs.define
class SharedTraining:
    """What a fit learned from its training users. A sweep passes it to fits that differ only in what comes after.

    It is empty until a fit ends. Later fits must split the users in the same way, or some would train and calibrate.
    """

    split: Secret | None = None
    holdouts: Holdouts | None = None
    schema: Schema | None = None
    results: Results = attrs.Factory(dict)


@attrs.frozen
class Pipeline:
    """A checked spec. Every fit spends its budget again."""

    spec: Spec
    registry: Registry = attrs.field(repr=False)
    _shared: SharedTraining | None = attrs.field(default=None, repr=False)

    def fit(
        self,
        table: Any = None,
        y: Any = None,
        *,
        warm_start: Model | PathLike | None = None,
        new_users: bool = False,
        checkpoint: PathLike | None = None,
        progress: Progress = lambda stage, done: None,
    ) -> Model:
        """Train on a table, a file, or arrays `X, y` with the features in the spec's order.

        `warm_start` is a model to add trees to. Its privacy cost adds to this fit's, unless these are `new_users`.
        With a `checkpoint`, a fit that was cut short goes on where it stopped, and spends nothing twice.
        """
        spec, registry, shared = self.spec, self.registry, self._shared or SharedTraining()
        schema = spec.data.schema()
        warm = None if warm_start is None else WarmStart.of(warm_start, new_users, registry)
        if warm:
            schema = warm.schema(schema, spec)
            spec = attrs.evolve(spec, privacy=spec.privacy.after(warm.model.spec.get("privacy"), new_users))
        if shared.schema:
            schema = attrs.evolve(shared.schema, context=schema.context)
        with Runner(
            "fit",
            table if y is None else Labelled(open_table(table), y),
            spec.first_schema(),
            spec.privacy,
            registry,
            backend=spec.backend,
            spec=_kept(spec, registry),
            checkpoint=checkpoint,
            split=shared.split,
            progress=progress,
        ) as runner:
            spec = spec if shared.holdouts else _sized(spec, schema, runner)
            holdouts = shared.holdouts or spec.holdouts
            schema = _complete(spec, schema, holdouts, runner)
            remote = traits.Backend.of(spec.backend).serve is not None
            kind = spec.data.target_type or registry.load(schema.target.kind, Target)
            if warm and kind != warm.model.kind:
                raise HedgerowError("a warm start needs the earlier model's kind of target")
            task = Task(spec.seed, warm.model.predictor if warm else None, kind=kind, remote=remote)
            steps = _steps(spec, schema, task, runner.cap(schema, holdouts), registry)
            known = {step.name: shared.results[step.name] for step in steps if step.name in shared.results}
            done = runner.run(schema, holdouts, [step for step in steps if step.name not in known], **known)
        shared.split, shared.holdouts, shared.schema = runner.split, holdouts, schema
        shared.results = {step.name: done[step.name] for step in steps if step.stage == "train"}
        privacy = compose([warm.model.privacy, runner.spent], registry, new_users) if warm else runner.spent
        calibration, decision = done.get("calibrated", (None, None))
        kept = _kept(attrs.evolve(spec, privacy=runner.privacy), registry)
        parts = done["predictor"], calibration, done.get("evaluation"), decision
        model = Model(without_subgroups(schema), privacy, kept, *parts, kind=kind)
        model._entry = runner.entry
        if remote:
            model.spec["backend"], model._backend = public_options(spec.backend, registry), spec.backend
            model.split = FitSplit(job_name(runner.split), holdouts)
        if lacking := caution(model.using(registry)):
            warnings.warn(lacking, HedgerowWarning, stacklevel=2)
        return model


def _kept(spec: Spec, registry: Registry) -> dict[str, Any]:
    """The spec as the model keeps it: without the noise seed, and without where the rows were."""
    kept: dict[str, Any] = registry.dump(spec, Spec)
    del kept["backend"]
    return kept | {"privacy": spec.privacy.as_kept(registry)}


def _sized(spec: Spec, schema: Schema, runner: Runner) -> Spec:
    """The spec, with the holdouts that it leaves open set from a count of all users."""
    # A site charges each way to split its users as a job of its own, so there the shares are fixed.
    if not spec.open_holdouts or traits.Backend.of(spec.backend).serve:
        return spec
    users = runner.count(spec.extend(schema) if spec.data.typed else schema, {})
    return spec if users is None else spec.sized(users)


def _complete(spec: Spec, schema: Schema, holdouts: Holdouts, runner: Runner) -> Schema:
    """The schema, with all that it leaves undeclared estimated from the training users."""

    def find(users: Population, done: Results) -> Schema:
        return find_groups(users) or spec.data.finder.find(users, typed)

    typed = spec.data.typed or schema.target.declared
    while not (schema := spec.extend(schema) if typed else schema).declared:
        if (found := runner.run(schema, holdouts, [Step("schema", "train", find)])["schema"]) == schema and typed:
            name = next(column.name for column in schema.columns if not column.declared)
            raise HedgerowError(f"data.finder found nothing for {name!r}; declare its range or categories")
        schema, typed = found, True
    return schema


def _steps(spec: Spec, schema: Schema, task: Task, cap: int | None, registry: Registry) -> list[Step]:
    """Training, calibration and evaluation, under a `cap` on their round trips."""
    kind = task.kind
    assert kind is not None
    # Any other kind than a plain number has its own default score.
    plain = registry.name_of("target", task.kind) == schema.target.kind
    for_score = spec.calibration.training_share(schema, cap) * plain

    def train(users: Population, done: Results) -> Predictor:
        kept = for_score + spec.calibration.offsets_share
        learning = users.portion((1 - kept) * users.remaining) if kept else users
        asked, around = spec.conformal.task(task) if spec.conformal else task, traits.Target.of(task.kind).train
        return around(spec.model, learning, asked) if around else spec.model.fit(learning, asked)

    def evaluate(users: Population, done: Results) -> Any:
        calibration, decision = done.get("calibrated", (None, None))
        parts = ModelParts(schema.target, done["predictor"], calibration, decision, kind=kind)
        return measure(users, parts, spec.subgroups)

    steps = [Step("predictor", "train", train)]
    steps += calibration_steps(
        spec.calibration, schema, task.seed, registry, task.kind, spec.calibration_holdout, bool(for_score), cap=cap
    )
    if spec.evaluation:
        steps.append(Step("evaluation", "evaluate", evaluate, round_trips(schema, spec.subgroups)))
    return steps
