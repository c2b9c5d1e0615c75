"""One fit: finding what is undeclared, training, then calibrating."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import attrs

from hedgerow.calibration.fitted import Calibration
from hedgerow.calibration.running import calibrate, trained_score
from hedgerow.checkpoint import Checkpoint
from hedgerow.discovery.registry import Registry
from hedgerow.evaluation.estimates import Evaluation
from hedgerow.evaluation.outcomes import ModelParts
from hedgerow.evaluation.private import measure, round_trips
from hedgerow.files.documents import PathLike
from hedgerow.ledger import spending
from hedgerow.spec import ConformalSpec, Spec
from hedgerow.tables import open_table, parquet_files, read_rows
from hedgerow_core import (
    BackendContext,
    Curator,
    Decision,
    FederatedStore,
    Gate,
    HoldingBackend,
    Population,
    Predictor,
    Schema,
    Score,
    Secret,
    Stage,
    Store,
    Task,
)

Progress = Callable[[Stage, float], None]


class Fit:
    """What lasts for one fit: its secrets, its account and the round trips that it has made."""

    def __init__(
        self,
        spec: Spec,
        registry: Registry,
        filled: dict[str, Any],
        table: Any,
        checkpoint: PathLike | None,
        progress: Progress,
        stack: ExitStack,
    ) -> None:
        self.spec, self.registry, self.filled, self.progress = spec, registry, filled, progress
        self.noise_key = Secret.from_seed(self.spec.privacy.noise_seed)
        self.split = Secret(self.noise_key.derive("split"))
        self.checkpoint = None
        if checkpoint is not None:
            opening = Checkpoint.open(checkpoint, filled, self.spec.privacy.noise_seed, self.split, self.registry)
            self.checkpoint = stack.enter_context(opening)
            self.split = self.checkpoint.split
        name = self.checkpoint.name if self.checkpoint else None
        self.job = stack.enter_context(spending(spec.privacy, "fit", spec.first_schema(), registry, name))
        self.account, backend = self.job.account, spec.backend
        self.table = (
            stack.enter_context(backend.hold(table)) if isinstance(backend, HoldingBackend) else open_table(table)
        )
        self.trips = 0

    def complete(self, schema: Schema) -> Schema:
        """The schema, with all that it leaves undeclared bought from the training users."""
        typed = self.spec.data.typed or schema.target.declared
        while not (schema := self.spec.extend(schema) if typed else schema).declared:
            with self.open(schema) as store, self.population("train", schema, store) as population:
                found, typed = self.spec.data.finder.find(population, typed), True
            # A finder that builds its columns anew would drop the constraint.
            features = zip(found.features, schema.features, strict=True)
            schema = attrs.evolve(found, features=tuple(attrs.evolve(f, monotone=c.monotone) for f, c in features))
        return schema

    def run(
        self, schema: Schema, task: Task
    ) -> tuple[Predictor, Calibration | None, Evaluation | None, Decision | None]:
        conformal, plan, evaluation = self.spec.conformal, self.spec.calibration, None
        last_trips = round_trips(schema) if self.spec.evaluation else 0
        with self.open(schema) as store:
            with self.population("train", schema, store, last_trips + plan.rounds(schema, store.rounds)) as users:
                kept = plan.training_share(schema, store.rounds)
                learning = users.portion((1 - kept) * users.remaining) if kept else users
                predictor = self.train(learning, conformal.task(task) if conformal else task)
            if conformal and kept:
                with self.population("train", schema, store, last_trips) as users:
                    score = self.fit_score(conformal, users, predictor)
                plan = attrs.evolve(plan, conformal=attrs.evolve(conformal, score=score))
            populations = partial(self.population, schema=schema, store=store, spare_trips=last_trips)
            holdout = self.spec.calibration_holdout
            calibration, decision = calibrate(plan, populations, predictor, task.seed, self.registry, holdout)
            if self.spec.evaluation:
                with self.population("evaluate", schema, store) as users:
                    evaluation = measure(users, ModelParts(schema.target, predictor, calibration, decision))
        return predictor, calibration, evaluation, decision

    def train(self, users: Population, task: Task) -> Predictor:
        return self.spec.model.fit(users, task)

    def fit_score(self, spec: ConformalSpec, users: Population, predictor: Predictor) -> Score:
        return trained_score(spec, users, predictor, self.registry)

    @contextmanager
    def open(self, schema: Schema) -> Iterator[Store]:
        context = BackendContext(
            schema,
            self.spec.holdouts,
            self.split,
            self.noise_key,
            read_rows,
            self.registry,
            self.filled,
            Spec,
            parquet_files,
        )
        with self.spec.backend.open(self.table, context) as store:
            if isinstance(store, FederatedStore):
                self.account.job = attrs.evolve(self.account.job, federation=store.federation)
            curator = Curator(store, self.spec.privacy.mechanism, self.noise_key)
            yield self.checkpoint.replaying(curator, self.job) if self.checkpoint else curator

    @contextmanager
    def population(self, stage: Stage, schema: Schema, store: Store, spare_trips: int = 0) -> Iterator[Population]:
        rounds = None if store.rounds is None else store.rounds - self.trips - spare_trips
        population = Gate(schema, store, self.account.budget(stage), partial(self.progress, stage), rounds)
        allowed = population.rounds_left or 0
        yield population
        self.trips += allowed - (population.rounds_left or 0)
