"""The one way to run a job on private rows. Nothing else opens the gate or charges a spec's ledger."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, Self

import attrs

from hedgerow.checkpoint import Checkpoint
from hedgerow.discovery import defaults
from hedgerow.discovery.registry import Registry
from hedgerow.files.documents import PathLike
from hedgerow.ledger import spending
from hedgerow.spec import PrivacySpec, Spec
from hedgerow.spec.sizing import default_delta
from hedgerow.tables import open_table, parquet_files, read_rows
from hedgerow_core import (
    Backend,
    BackendContext,
    Population,
    Privacy,
    Purpose,
    Rows,
    Schema,
    Stage,
    Statistic,
    Store,
    traits,
)
from hedgerow_core.privacy.budget import Budget
from hedgerow_core.privacy.gate import Gate
from hedgerow_core.privacy.history import Holdouts
from hedgerow_core.privacy.noise import Curator
from hedgerow_core.privacy.store import LaterJob, Secret

Progress = Callable[[Stage, float], None]
Results = Mapping[str, Any]

_COUNT_SHARE = 0.005
_COUNT_SIGMAS = 4  # Only users who stand so far above the count's noise lower delta.
_LEAST_CAP = 20  # Under a lower cap on round trips, none goes to the count.


@attrs.frozen
class Step:
    """One piece of a job. `work` gets the users of `stage` and the results so far, to which its own is added as `name`.

    Where the backend caps round trips, the earlier steps must leave `rounds` of them for this one.
    """

    name: str
    stage: Stage
    work: Callable[[Population, Results], Any]
    rounds: int = 0


@attrs.frozen
class Remote:
    """In place of a table, the users of a `later` job at the sites of a `backend`, which is handed `table`.

    The sites are greeted with the `spec`.
    """

    table: Any
    backend: Backend
    spec: dict[str, Any]
    later: LaterJob


class Runner:
    """One fit, calibration, update or evaluation. Making it charges the ledger, and leaving it settles the charge.

    Args:
        kind: What the history and the ledger call the job.
        table: Whatever the backend reads, `Rows` that are encoded already, or `Remote` users.
        schema: The columns, as far as they are known at the start.
        privacy: The budget, which each stage may spend in full.
        registry: Where plugins are found.
        backend: Where the rows are summed; by default in this process.
        spec: The spec as a model keeps it, for workers, sites and the checkpoint.
        checkpoint: The file from which the job resumes.
        split: The key that assigns each user to a stage; by default a secret one.
        progress: Told the stage, and the share of its budget that is spent, after each round trip.
        beside: The `entry` of an earlier job that read none of these users. The ledger holds the costlier of them.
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
        beside: str | None = None,
    ) -> None:
        self._later: LaterJob | None = None
        if isinstance(table, Remote):
            table, backend, spec, self._later = table.table, table.backend, table.spec, table.later
        self._registry, self._spec, self._progress = registry, spec or {}, progress
        self._backend: Backend = backend or registry.load({}, Backend)
        self._noise_key = Secret.from_seed(privacy.noise_seed)
        self.split = split or Secret(self._noise_key.derive("split"))
        self._checkpoint: Checkpoint | None = None
        self._opened: tuple[Schema, Holdouts, Store] | None = None
        self._trips, self._counted, hold = 0, False, traits.Backend.of(self._backend).hold
        # Workers read their own pieces, and must not keep a second copy of them.
        self._read = _read if hold else _LastRead()
        with ExitStack() as stack:
            if checkpoint is not None:
                opening = Checkpoint.open(checkpoint, self._spec, privacy.noise_seed, self.split, registry)
                self._checkpoint = stack.enter_context(opening)
                self.split = self._checkpoint.split
            name = self._checkpoint.name if self._checkpoint else None
            self._spending = stack.enter_context(spending(privacy, kind, schema, registry, name, beside))
            self.privacy = self._spending.budget  # Later jobs inherit this, with its delta and its ledger's id.
            self.table = stack.enter_context(hold(table)) if hold else open_table(table)
            self._rows = stack.enter_context(ExitStack())
            self._stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: Any) -> None:
        self._opened, self._read = None, _read  # A finished job holds no rows.
        self._stack.__exit__(*failure)

    @property
    def spent(self) -> Privacy:
        """What the job has cost so far."""
        return self._spending.account.spent

    @property
    def entry(self) -> str:
        """The name under which a ledger holds the job."""
        return self._spending.name

    def cap(self, schema: Schema, holdouts: Holdouts) -> int | None:
        """The most round trips that the backend allows the whole job, if it sets a limit."""
        return self._store(schema, holdouts).rounds

    def count(self, schema: Schema, holdouts: Holdouts) -> float | None:
        """About how many users there are, from the largest stage. This comes first, and every stage pays for it.

        A delta that `privacy` leaves open is set from the count. None means that no round trip could be spared.
        """
        if (cap := self.cap(schema, holdouts)) is not None and cap < _LEAST_CAP:
            return None
        shares: Holdouts = {"train": 1 - sum(holdouts.values()), **holdouts}
        stage, users = max(shares, key=shares.__getitem__), self._registry.load(defaults.USER_COUNT, Statistic)
        budget = self._spending.account.shared_budget(stage, self.privacy.most_delta)
        with self._gate(schema, holdouts, budget) as gate:
            answer = gate.ask(users, _COUNT_SHARE, "all users", Purpose.USERS)
        count, sigma = answer.total.item() / shares[stage], answer.sigma / shares[stage]
        self._counted = True
        if self.privacy.open_delta:
            self._spending.lower_delta(default_delta(count - _COUNT_SIGMAS * sigma))
            self.privacy = attrs.evolve(self.privacy, delta=self._spending.account.job.delta, delta_follows_users=True)
        return float(count)

    def run(self, schema: Schema, holdouts: Holdouts, steps: Sequence[Step], **given: Any) -> Results:
        """Take the `steps` in order, on users who are split by `holdouts`. `given` holds results that are known."""
        self._store(schema, holdouts)  # The budgets depend on whether the rows are at sites.
        if self.privacy.open_delta and not self._counted:
            self.count(schema, holdouts)
        for place, step in enumerate(steps, 1):
            kept = sum(later.rounds for later in steps[place:])
            with self._gate(schema, holdouts, self._spending.account.budget(step.stage), kept) as users:
                given[step.name] = step.work(users, given)
        return given

    @contextmanager
    def _gate(self, schema: Schema, holdouts: Holdouts, budget: Budget, kept: int = 0) -> Iterator[Gate]:
        """A gate that may take all the round trips that are left, but for those `kept` for later steps."""
        store = self._store(schema, holdouts)
        rounds = None if store.rounds is None else store.rounds - self._trips - kept
        yield (gate := Gate(schema, store, budget, partial(self._progress, budget.stage), rounds))
        self._trips += (rounds or 0) - (gate.rounds_left or 0)

    def _store(self, schema: Schema, holdouts: Holdouts) -> Store:
        """The rows behind their noise. They are opened again only when the schema or the split changes."""
        if self._opened and self._opened[:2] == (schema, holdouts):
            return self._opened[2]
        self._opened = None
        self._rows.close()
        context = BackendContext(
            schema,
            holdouts,
            self.split,
            self._noise_key,
            self._read,
            self._registry,
            self._spec,
            Spec,
            parquet_files,
            self._later,
        )
        exact, account = self._rows.enter_context(self._backend.open(self.table, context)), self._spending.account
        if federation := traits.Store.of(exact).federation:
            account.job = attrs.evolve(account.job, federation=federation)
        curator = Curator(exact, self.privacy.mechanism, self._noise_key)
        store = self._checkpoint.replaying(curator, self._spending) if self._checkpoint else curator
        self._opened = schema, holdouts, store
        return store


def _read(table: Any, schema: Schema) -> Rows:
    return table if isinstance(table, Rows) else read_rows(table, schema)


@attrs.define(eq=False)
class _LastRead:
    """Reads like `_read`, but keeps the last rows, so that splitting the users anew does not read the table again."""

    _last: tuple[Any, Schema, Rows] | None = None

    def __call__(self, table: Any, schema: Schema) -> Rows:
        if not (self._last and self._last[0] is table and self._last[1] == schema):
            self._last = None  # Otherwise the old rows and the new would be held at once.
            self._last = table, schema, _read(table, schema)
        return self._last[2]
