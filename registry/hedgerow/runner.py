"""The one way to run a job on private rows. Nothing else opens the gate or charges a spec's ledger."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, Self

import attrs

from hedgerow.checkpoint import Checkpoint
from hedgerow.discovery.registry import Registry
from hedgerow.files.documents import PathLike
from hedgerow.ledger import spending
from hedgerow.spec import PrivacySpec, Spec
from hedgerow.tables import open_table, parquet_files, read_rows
from hedgerow_core import (
    Backend,
    BackendContext,
    Curator,
    FederatedStore,
    Gate,
    HoldingBackend,
    Holdouts,
    Population,
    Privacy,
    Rows,
    Schema,
    Secret,
    Stage,
    Store,
)

Progress = Callable[[Stage, float], None]
Results = Mapping[str, Any]


@attrs.frozen
class Step:
    """One piece of a job. `work` gets the users of `stage` and the results so far, to which its own is added as `name`.

    Where the backend caps round trips, the earlier steps must leave `rounds` of them for this one.
    """

    name: str
    stage: Stage
    work: Callable[[Population, Results], Any]
    rounds: int = 0


class Runner:
    """One fit, calibration, update or evaluation. Making it charges the ledger, and leaving it settles the charge.

    Args:
        kind: What the history and the ledger call the job.
        table: Whatever the backend reads, or `Rows` that are encoded already.
        schema: The columns, as far as they are known at the start.
        privacy: The budget, which each stage may spend in full.
        registry: Where plugins are found.
        backend: Where the rows are summed; by default in this process.
        spec: The spec as a model keeps it, for workers, sites and the checkpoint.
        checkpoint: The file from which the job resumes.
        split: The key that assigns each user to a stage; by default a secret one.
        progress: Told the stage, and the share of its budget that is spent, after each round trip.
    """

    def __init__(
        self,
        kind: str,
        table: Any,
        schema: Schema,
        privacy: PrivacySpec,
        registry: Registry,
        *,
        backend: Backend | None = None,
        spec: dict[str, Any] | None = None,
        checkpoint: PathLike | None = None,
        split: Secret | None = None,
        progress: Progress = lambda stage, done: None,
    ) -> None:
        self.privacy, self._registry, self._spec, self._progress = privacy, registry, spec or {}, progress
        self._backend: Backend = backend or registry.load({}, Backend)
        self._noise_key = Secret.from_seed(privacy.noise_seed)
        self.split = split or Secret(self._noise_key.derive("split"))
        self._checkpoint: Checkpoint | None = None
        self._opened: tuple[Schema, Holdouts, Store] | None = None
        self._trips = 0
        with ExitStack() as stack:
            if checkpoint is not None:
                opening = Checkpoint.open(checkpoint, self._spec, privacy.noise_seed, self.split, registry)
                self._checkpoint = stack.enter_context(opening)
                self.split = self._checkpoint.split
            name = self._checkpoint.name if self._checkpoint else None
            self._spending = stack.enter_context(spending(privacy, kind, schema, registry, name))
            holder = self._backend if isinstance(self._backend, HoldingBackend) else None
            self.table = stack.enter_context(holder.hold(table)) if holder else open_table(table)
            self._rows = stack.enter_context(ExitStack())
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._stack.__exit__(*failure)

    @property
    def spent(self) -> Privacy:
        """What the job has cost so far."""
        return self._spending.account.spent

    def cap(self, schema: Schema, holdouts: Holdouts) -> int | None:
        """The most round trips that the backend allows the whole job, if it sets a limit."""
        return self._store(schema, holdouts).rounds

    def run(self, schema: Schema, holdouts: Holdouts, steps: Sequence[Step], **given: Any) -> Results:
        """Take the `steps` in order, on users who are split by `holdouts`. `given` holds results that are known."""
        store, results = self._store(schema, holdouts), given
        for place, step in enumerate(steps, 1):
            kept = sum(later.rounds for later in steps[place:])
            rounds = None if store.rounds is None else store.rounds - self._trips - kept
            budget = self._spending.account.budget(step.stage)
            gate = Gate(schema, store, budget, partial(self._progress, step.stage), rounds)
            results[step.name] = step.work(gate, results)
            self._trips += (rounds or 0) - (gate.rounds_left or 0)
        return results

    def _store(self, schema: Schema, holdouts: Holdouts) -> Store:
        """The rows behind their noise. They are opened again only when the schema or the split changes."""
        if self._opened and self._opened[:2] == (schema, holdouts):
            return self._opened[2]
        self._opened = None
        self._rows.close()
        context = BackendContext(
            schema, holdouts, self.split, self._noise_key, _read, self._registry, self._spec, Spec, parquet_files
        )
        exact, account = self._rows.enter_context(self._backend.open(self.table, context)), self._spending.account
        if isinstance(exact, FederatedStore):
            account.job = attrs.evolve(account.job, federation=exact.federation)
        curator = Curator(exact, self.privacy.mechanism, self._noise_key)
        store = self._checkpoint.replaying(curator, self._spending) if self._checkpoint else curator
        self._opened = schema, holdouts, store
        return store


def _read(table: Any, schema: Schema) -> Rows:
    return table if isinstance(table, Rows) else read_rows(table, schema)
