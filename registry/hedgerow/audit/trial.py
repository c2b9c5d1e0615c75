"""One fit, with something between the gate and the rows."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NoReturn

import attrs
import numpy as np

from hedgerow.audit.neighbours import Neighbours, Table
from hedgerow.discovery import defaults
from hedgerow.fit.pipeline import Pipeline
from hedgerow.model import Model
from hedgerow_core import Backend, BackendContext, Contribution, HedgerowError, Layout, Rows, Stage, Store
from hedgerow_core.privacy.noise import Curator

Tap = Callable[[Curator, BackendContext], AbstractContextManager[Store]]


@attrs.define
class _Tapped:
    """The spec's backend, behind a tap. Its answers are noisy already, so the fit passes them on as they are."""

    pipeline: Pipeline = attrs.field(init=False)
    tap: Tap = attrs.field(init=False)

    @contextmanager
    def open(self, table: Any, context: BackendContext) -> Iterator[Store]:
        spec = self.pipeline.spec
        with (
            spec.backend.open(table, context) as store,
            self.tap(Curator(store, spec.privacy.mechanism, context.noise_key), context) as tapped,
        ):
            yield tapped


def trial(pipeline: Pipeline, table: Table, noise_seed: int, tap: Tap) -> Model | HedgerowError:
    """The model, or the refusal: a fit that finds too few users has made releases too."""
    backend = _Tapped()
    backend.pipeline, backend.tap = pipeline, tap
    privacy = attrs.evolve(pipeline.spec.privacy, noise_seed=noise_seed, ledger=None)
    tapped = attrs.evolve(pipeline, spec=attrs.evolve(pipeline.spec, backend=backend, privacy=privacy))
    try:
        with warnings.catch_warnings(action="ignore"):
            return tapped.fit(table)
    except HedgerowError as refusal:
        return refusal


def local(pipeline: Pipeline) -> Backend:
    backend: Backend = pipeline.registry.load(defaults.BACKEND, Backend)
    return backend


def stage_of(pipeline: Pipeline, pair: Neighbours, noise_seed: int) -> Stage:
    """Where a fit with this seed sends the canary. The fit is stopped as soon as it has its split."""
    found: list[Stage] = []

    def locate(curator: Curator, context: BackendContext) -> NoReturn:
        target = np.zeros((1, len(context.schema.targets)) if context.schema.further else 1)
        canary = Rows(np.zeros((1, 0), np.float32), target, np.array([pair.canary_id], np.uint64))
        with local(pipeline).open(canary, attrs.evolve(context, read=lambda rows, schema: rows)) as store:
            stages: list[Stage] = ["train", *context.holdouts]
            found.extend(stage for stage in stages if len(store.reveal(_Rows(), stage)))
        raise HedgerowError("stopped")

    result = trial(pipeline, {name: values[:1] for name, values in pair.tables[0].items()}, noise_seed, locate)
    if not found:
        raise HedgerowError(f"the audit's tables do not suit this spec: {result}")
    return found[-1]


class _Rows:
    def layout(self) -> Layout:
        return Layout(1.0)

    def contribute(self, rows: Rows) -> Contribution:
        return Contribution(np.ones((len(rows), 1)))
