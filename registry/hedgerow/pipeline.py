"""From a spec to a model."""

from collections.abc import Callable, Mapping
from typing import Any

import attrs

from hedgerow.documents import PathLike, read_document
from hedgerow.model import Model
from hedgerow.registry import Registry, installed
from hedgerow.spec import Spec
from hedgerow.tables import Labelled, read_rows
from hedgerow_core import NOT_PRIVATE, Curator, Population, Privacy, Secret, Setting, Stage, Task

Progress = Callable[[Stage, float], None]


def build(spec: Mapping[str, Any] | PathLike, registry: Registry | None = None) -> "Pipeline":
    """Check a spec, given as a dict or as a TOML, JSON or YAML file, and find its plugins. No data is read."""
    registry = registry or installed()
    checked: Spec = registry.load(spec if isinstance(spec, Mapping) else read_document(spec), Spec)
    if check := getattr(checked.model, "check", None):
        check(checked.data.schema(), checked.privacy.on)
    return Pipeline(checked, registry)


@attrs.frozen
class Pipeline:
    """A checked spec. Every fit spends its budget again."""

    spec: Spec
    registry: Registry = attrs.field(repr=False)

    def fit(self, table: Any, y: Any = None, *, progress: Progress = lambda stage, done: None) -> Model:
        """Train on a table, a file, or arrays `X, y` with the features in the spec's order."""
        spec, budget, schema = self.spec, self.spec.privacy, self.spec.data.schema()
        filled = self._filled_spec()
        chance = Secret.from_seed(budget.noise_seed)
        setting = Setting(schema, 0.0, Secret(chance.derive("split")), chance, read_rows, self.registry)
        ledger = budget.ledger("train")
        with spec.backend.open(table if y is None else Labelled(table, y), setting) as store:
            curator = Curator(store, budget.mechanism, chance)
            population = Population(schema, curator, ledger, lambda done: progress("train", done))
            predictor = spec.model.fit(population, Task(spec.seed))
        privacy = NOT_PRIVATE
        if budget.on:
            privacy = Privacy.of(ledger.releases, budget.mechanism, budget.delta, budget.noise_seed is None)
        return Model(schema, privacy, filled, predictor).using(self.registry)

    def _filled_spec(self) -> dict[str, Any]:
        """The spec as the model keeps it: without the noise seed, and without where the rows were."""
        filled: dict[str, Any] = self.registry.dump(self.spec, Spec)
        del filled["backend"], filled["privacy"]["noise_seed"]
        return filled
