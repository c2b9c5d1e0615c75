"""A file that adds up every job on one body of people, and refuses those that would pass its limit."""

import functools
import json
import math
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, Self

import attrs

from hedgerow.discovery.registry import Registry, installed
from hedgerow.files.documents import PathLike
from hedgerow.ledger.journal import VERSION, Journal
from hedgerow.ledger.wording import rounded_down
from hedgerow.spec import PrivacySpec
from hedgerow.spec.sizing import MOST_DELTA
from hedgerow_core import BudgetError, Mechanism, Privacy, Release
from hedgerow_core.privacy.accountant import compose, history_of, total_cost
from hedgerow_core.privacy.budget import RESERVE
from hedgerow_core.privacy.history import Job

_ROUNDING = 1e-11  # Costs that were turned into epsilons and back are off by up to this part.


@attrs.frozen
class Entry:
    """One job, and the `time` in UTC of its first charge. One with no releases is charged for all that it planned."""

    account: str
    time: str | None
    title: str
    history: Privacy


@attrs.frozen
class Limit:
    """The most that all jobs may cost together.

    Of delta, `reserve` is kept for labels and cohorts, and `used` went to them under an earlier limit.
    """

    epsilon: float
    delta: float
    mechanism: dict[str, Any]
    unit: str | None
    reserve: float
    used: float

    def job(self, kind: str) -> Job:
        return Job(kind, self.unit, self.mechanism, self.epsilon, self.delta)


class Ledger:
    """Any number of processes may share one. A user may be in every job, so the jobs' costs add up."""

    def __init__(self, journal: Journal) -> None:
        self.journal, self._registry = journal, journal.registry
        self._parse = functools.lru_cache(4096)(lambda text: self._registry.load(json.loads(text), Privacy))

    @classmethod
    @contextmanager
    def open(cls, path: PathLike, registry: Registry | None = None, create: bool = False) -> Iterator[Self]:
        """The ledger at `path`. With `create` it may be a new one, which has no limit yet."""
        with Journal.open(path, "ledger", registry or installed(), create) as journal:
            yield cls(journal)

    @property
    def id(self) -> str:
        """A random name, by which a model knows its ledger. It is drawn when it is first needed."""
        with self.journal.transaction():
            if self.journal.noted("id") is None:
                self.journal.note("id", secrets.token_hex(16))
            return str(self.journal.noted("id"))

    @property
    def has_limit(self) -> bool:
        return self.journal.noted("limit") is not None

    @property
    def limit(self) -> Limit:
        limit: Limit = self._registry.load(self.journal.noted("limit"), Limit)
        return limit

    @property
    def mechanism(self) -> Mechanism:
        mechanism: Mechanism = self._registry.load(self.limit.mechanism, Mechanism)
        return mechanism

    @property
    def entries(self) -> list[Entry]:
        rows = self.journal.execute("SELECT * FROM jobs ORDER BY rowid").fetchall()
        return [Entry(account, time, title, self._parse(history)) for account, time, title, history in rows]

    @property
    def spent(self) -> Privacy:
        return self.total([entry.history for entry in self.entries])

    @property
    def left(self) -> float:
        """The epsilon that one more job may have, at the limit's delta."""
        limit, room = self.limit, self._room(self.limit, [entry.history for entry in self.entries])
        return self.mechanism.epsilon(max(room, 0), limit.delta) if math.isfinite(limit.epsilon) else math.inf

    def total(self, histories: Sequence[Privacy]) -> Privacy:
        return compose(histories, self._registry, delta=self.limit.delta)

    def set_limit(self, budget: PrivacySpec, unit: str | None) -> None:
        """Make `budget` the limit, for users who are named by the column `unit`. What was spent stays."""
        delta = budget.delta or MOST_DELTA
        job = attrs.evolve(budget.account("fit", unit, self._registry).job, delta=delta)
        with self.journal.transaction():
            if self.has_limit and self.limit.job("fit") == job:
                return
            if self.journal.version == 1:
                self._upgrade(job, budget.mechanism)
            jobs = [each for entry in self.entries for each in entry.history.jobs]
            if any(each.mechanism != job.mechanism for each in jobs):
                raise BudgetError("a ledger keeps the mechanism that it was charged under")
            if (used := sum(each.aside for each in jobs)) >= delta * (1 - RESERVE):
                raise BudgetError(f"the ledger's delta cannot be {delta:g}: {used:g} of it is spent")
            self._note(Limit(job.epsilon, delta, job.mechanism, unit, delta * RESERVE, used))

    def share(self, cost: float) -> float:
        """The part of the limit that this `cost` takes."""
        limit = self.limit
        return cost / self.mechanism.capacity(limit.epsilon, limit.delta) if math.isfinite(limit.epsilon) else 1.0

    def reserve_for(self, cost: float) -> float:
        """The delta that labels and cohorts may take along with this `cost`."""
        return (self.limit.reserve if self.entries else self.limit.delta * RESERVE) * self.share(cost)

    def price(self, job: Job, releases: Sequence[Release], private: bool = True) -> Privacy:
        """The history of a `job` with these `releases`, which has used no more of the reserve than goes with them."""
        history = history_of(attrs.evolve(job, aside=0.0), releases, self.mechanism, private)
        if not history.jobs[0].aside or math.isinf(self.limit.epsilon):
            return history
        aside = min(self.reserve_for(total_cost([history], self.mechanism)), job.delta * RESERVE)
        return history_of(attrs.evolve(job, aside=aside), releases, self.mechanism, private)

    def admit(self, histories: dict[str, Privacy], what: str) -> None:
        """Refuse `histories`, by account, that would pass the limit in place of what those accounts hold now."""
        with self.journal.transaction():
            limit, entries = self.limit, {entry.account: entry.history for entry in self.entries}
            after = [*(entries | histories).values()]
            if not entries:  # before any answer, a job that needs the whole limit and no labels may have the reserve
                if not any(each.releases for each in after):
                    limit = attrs.evolve(limit, reserve=limit.delta * RESERVE)
                if self._room(limit, after) < 0 and not any(job.aside for each in after for job in each.jobs):
                    limit = attrs.evolve(limit, reserve=0.0)
                self._note(limit)
            if not self._room(limit, after) >= 0:
                raise BudgetError(
                    f"{what} would pass the ledger's limit of epsilon {limit.epsilon:g} at delta {limit.delta:g}; "
                    f"{self.spent.epsilon:.4g} is spent, and one more job may have {rounded_down(self.left):g}"
                )

    def write(self, account: str, title: str, history: Privacy | None) -> None:
        """Make `history` what the `account` has cost. None is for a job that ended before it asked anything."""
        if self.journal.version < VERSION:
            self.journal.upgrade()
        if history is None:
            self.journal.execute("DELETE FROM jobs WHERE account = ?", (account,))
            return
        row = (
            account,
            f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}",
            title,
            json.dumps(self._registry.dump(history, Privacy)),
        )
        self.journal.execute(
            "INSERT INTO jobs VALUES (?, ?, ?, ?) ON CONFLICT (account) DO UPDATE SET history = excluded.history", row
        )

    def _room(self, limit: Limit, histories: Sequence[Privacy]) -> float:
        if math.isinf(limit.epsilon):
            return math.inf
        capacity = self.mechanism.capacity(limit.epsilon, limit.delta - limit.used - limit.reserve)
        return capacity * (1 + _ROUNDING) - total_cost(histories, self.mechanism)

    def _note(self, limit: Limit) -> None:
        self.journal.note("limit", self._registry.dump(limit, Limit))

    def _upgrade(self, job: Job, mechanism: Mechanism) -> None:
        """Version 1 kept a site's releases by round trip, with no times and no limit."""
        self.journal.upgrade()
        by_account = defaultdict(list)
        for account, release in self.journal.releases():
            by_account[account].append(release)
        for account, releases in by_account.items():
            self.write(account, "fit", history_of(job, releases, mechanism, private=True))
        self.journal.execute("UPDATE jobs SET time = NULL")
