"""From a spec to a model."""

import warnings
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import attrs

from hedgerow.discovery.registry import Registry, installed
from hedgerow.files.documents import PathLike, as_path, read_document
from hedgerow.fit.stages import Fit, Progress
from hedgerow.fit.warm_start import WarmStart
from hedgerow.model import Model
from hedgerow.spec import Spec
from hedgerow.summary import cut_off
from hedgerow.tables import Labelled, open_table
from hedgerow_core import HedgerowWarning, Task, compose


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
    with suppress(TypeError, KeyError):  # it names no ledger, or loading will say what is wrong
        ledger = document["privacy"]["ledger"]
        ledger["file"] = str(as_path(spec).resolve().parent / Path(ledger["file"]).expanduser())
    return document


@attrs.frozen
class Pipeline:
    """A checked spec. Every fit spends its budget again."""

    spec: Spec
    registry: Registry = attrs.field(repr=False)
    start_fit: Callable[..., Fit] = attrs.field(default=Fit, repr=False)  # a sweep's fits share their training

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
        spec = self.spec
        filled, schema = self._filled_spec(), spec.data.schema()
        warm = None if warm_start is None else WarmStart.of(warm_start, new_users, self.registry)
        if warm:
            schema = warm.schema(schema, spec)
        with ExitStack() as stack:
            fit = self.start_fit(
                spec,
                self.registry,
                filled,
                table if y is None else Labelled(open_table(table), y),
                checkpoint,
                progress,
                stack,
            )
            schema = fit.complete(schema)
            parts = fit.run(schema, Task(spec.seed, warm.model.predictor if warm else None))
        privacy = (
            compose([warm.model.privacy, fit.account.spent], self.registry, new_users) if warm else fit.account.spent
        )
        model = Model(schema, privacy, filled, *parts).using(self.registry)
        if lacking := cut_off(model):
            warnings.warn(lacking, HedgerowWarning, stacklevel=2)
        return model

    def _filled_spec(self) -> dict[str, Any]:
        """The spec as the model keeps it: without the noise seed, and without where the rows were."""
        filled: dict[str, Any] = self.registry.dump(self.spec, Spec)
        del filled["backend"]
        filled["privacy"] = self.spec.privacy.as_kept(self.registry)
        return filled
