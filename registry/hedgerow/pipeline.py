"""From a spec to a model."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, get_args

import attrs

from hedgerow.documents import PathLike, read_document
from hedgerow.model import Model
from hedgerow.registry import Registry, installed
from hedgerow.spec import Spec
from hedgerow.tables import Labelled, open_table, read_rows
from hedgerow.warm_start import WarmStart
from hedgerow_core import NOT_PRIVATE, Curator, Population, Privacy, Schema, Secret, Setting, Stage, Store, Task

Progress = Callable[[Stage, float], None]


def build(spec: Mapping[str, Any] | PathLike, registry: Registry | None = None) -> "Pipeline":
    """Check a spec, given as a dict or as a TOML, JSON or YAML file, and find its plugins. No data is read."""
    registry = registry or installed()
    checked: Spec = registry.load(spec if isinstance(spec, Mapping) else read_document(spec), Spec)
    if checked.data.typed:
        checked.check(checked.data.schema())
    return Pipeline(checked, registry)


@attrs.frozen
class Pipeline:
    """A checked spec. Every fit spends its budget again."""

    spec: Spec
    registry: Registry = attrs.field(repr=False)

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
        spec, budget = self.spec, self.spec.privacy
        filled, schema = self._filled_spec(), spec.data.schema()
        warm = None if warm_start is None else WarmStart.of(warm_start, new_users, self.registry)
        if warm:
            schema = warm.schema(schema, spec)
        with ExitStack() as stack:
            fit = _Fit(
                self, filled, table if y is None else Labelled(open_table(table), y), checkpoint, progress, stack
            )
            while not schema.declared:
                with fit.open(schema) as store, fit.population("train", schema, store) as population:
                    schema = spec.data.finder.find(population, spec.data.typed)
            spec.check(schema)
            store = stack.enter_context(fit.open(schema))
            with fit.population("train", schema, store) as population:
                predictor = spec.model.fit(population, Task(spec.seed, warm.model.predictor if warm else None))
        privacy = NOT_PRIVATE
        if budget.on:
            releases = [release for ledger in fit.ledgers.values() for release in ledger.releases]
            privacy = Privacy.of(releases, budget.mechanism, budget.delta, budget.noise_seed is None)
        if warm:
            privacy = warm.privacy(privacy, budget.mechanism)
        return Model(schema, privacy, filled, predictor).using(self.registry)

    def _filled_spec(self) -> dict[str, Any]:
        """The spec as the model keeps it: without the noise seed, and without where the rows were."""
        filled: dict[str, Any] = self.registry.dump(self.spec, Spec)
        del filled["backend"], filled["privacy"]["noise_seed"]
        return filled


class _Fit:
    """What lasts for one fit: its secrets, its ledgers and the round trips that it has made."""

    def __init__(
        self,
        pipeline: Pipeline,
        filled: dict[str, Any],
        table: Any,
        checkpoint: PathLike | None,
        progress: Progress,
        stack: ExitStack,
    ) -> None:
        self.spec, self.registry, self.filled, self.progress = pipeline.spec, pipeline.registry, filled, progress
        self.chance = Secret.from_seed(self.spec.privacy.noise_seed)
        self.split = Secret(self.chance.derive("split"))
        self.checkpoint = None
        if checkpoint is not None:
            from hedgerow.checkpoint import Checkpoint

            opening = Checkpoint.open(checkpoint, filled, self.spec.privacy.noise_seed, self.split, self.registry)
            self.checkpoint = stack.enter_context(opening)
            self.split = self.checkpoint.split
        hold = getattr(self.spec.backend, "hold", None)
        self.table = stack.enter_context(hold(table)) if hold else open_table(table)
        self.ledgers = {ledger.stage: ledger for ledger in map(self.spec.privacy.ledger, get_args(Stage))}
        self.trips = 0

    @contextmanager
    def open(self, schema: Schema) -> Iterator[Store]:
        setting = Setting(schema, 0.0, self.split, self.chance, read_rows, self.registry, self.filled)
        with self.spec.backend.open(self.table, setting) as store:
            curator = Curator(store, self.spec.privacy.mechanism, self.chance)
            yield self.checkpoint.guard(curator) if self.checkpoint else curator

    @contextmanager
    def population(self, stage: Stage, schema: Schema, store: Store, spare_trips: int = 0) -> Iterator[Population]:
        population = Population(schema, store, self.ledgers[stage], partial(self.progress, stage))
        if store.rounds is not None:
            population.rounds_left = store.rounds - self.trips - spare_trips
        allowed = population.rounds_left or 0
        yield population
        self.trips += allowed - (population.rounds_left or 0)
