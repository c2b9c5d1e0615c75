"""Charging a job to `[privacy] ledger`: all that it plans before it reads a row, and what it spent once it ends."""

import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import attrs

from hedgerow.discovery.registry import Registry, installed
from hedgerow.ledger.ledger import Ledger
from hedgerow.ledger.wording import unit_name
from hedgerow.spec import PrivacySpec
from hedgerow_core import (
    Account,
    BudgetError,
    HedgerowError,
    Privacy,
    Schema,
)


@attrs.frozen
class Spending:
    """A job under way: its `account`, and the `ledger` that holds it under `name`, if there is one."""

    account: Account
    ledger: Ledger | None
    name: str
    title: str

    def hold(self) -> None:
        """Charge all that the job plans."""
        if self.ledger:
            with self.ledger.journal.transaction():
                what = f"this {self.account.job.kind}, at epsilon {self.account.job.epsilon:g},"
                self.ledger.admit({self.name: self.account.planned}, what)
                self.ledger.write(self.name, self.title, self.account.planned)
                if not self.ledger.limit.reserve:  # the ledger gave it up to fit this job in
                    self.account.reserve.delta = 0.0

    def settle(self) -> None:
        """Charge what the job has spent in place of what it planned, unless it may be resumed to spend the rest."""
        if self.ledger:
            with self.ledger.journal.transaction():
                spent = self.account.spent
                if self.ledger.journal.noted(self.name) is None or spent.epsilon >= self.account.job.epsilon:
                    priced = self.ledger.price(spent.jobs[0], spent.releases, spent.private)
                    self.ledger.write(self.name, self.title, priced if spent.releases else None)

    def answer(self, trip: int, request: str, kind: Any, compute: Callable[[], Any]) -> Any:
        """For a job that can be resumed, the one answer to its round trip of this number, whichever copy asks."""
        if not self.ledger:
            return compute()
        journal, place = self.ledger.journal, f"{self.name}, trip {trip}"
        with journal.transaction():
            if not journal.has(f"{place}: {request}"):
                if journal.noted(place):
                    raise BudgetError("another copy of this checkpoint has spent its budget on other questions")
                if not trip:  # a copy that failed before it asked anything has taken the charge back
                    self.hold()
                    journal.note(self.name, self.account.reserve.delta)
                journal.note(place, request)
                journal.record(f"{place}: {request}", self.name, [])
        return journal.answer(f"{place}: {request}", kind, compute)


@contextmanager
def spending(
    budget: PrivacySpec, kind: str, schema: Schema, registry: Registry, resumable: str | None = None
) -> Iterator[Spending]:
    """One job of this `kind` on rows under `schema`. If the process is killed, all of its budget stays charged.

    A job that is `resumable` under a name is charged once, however often it runs.
    """
    with ExitStack() as stack:
        ledger = stack.enter_context(_ledger(budget, schema.user, registry)) if budget.ledger else None
        name, title = resumable or _name(), f"{kind} for {schema.target.name!r}"
        job = Spending(_account(budget, kind, schema, registry, ledger, name), ledger, name, title)
        job.hold()
        try:
            yield job
        finally:
            job.settle()


def planned(budget: PrivacySpec, schema: Schema, ledger: Ledger) -> Privacy:
    """The most that a fit can cost the `ledger`."""
    return _account(budget, "fit", schema, ledger.journal.registry, ledger, "").planned


def require_room(jobs: Sequence[tuple[PrivacySpec, Schema]], registry: Registry) -> None:
    """Refuse `jobs`, each a budget and a schema, that their ledgers could not pay for together. Nothing is charged."""
    plans: dict[str, dict[str, Privacy]] = {}
    for budget, schema in jobs:
        if budget.ledger:
            with _ledger(budget, schema.user, registry) as ledger, ledger.journal.transaction(keep=False):
                own = plans.setdefault(budget.ledger.file, {})
                own[_name()] = planned(budget, schema, ledger)
                ledger.admit(own, f"{len(own):,} of these {len(jobs):,} runs")


def model_budget(
    spec: Mapping[str, Any], given: Mapping[str, Any] | None, registry: Registry | None = None
) -> PrivacySpec:
    """The budget of a later job for a model: the [privacy] of its `spec`, ledger included, with the keys `given`."""
    registry, own = registry or installed(), spec.get("privacy") or {"epsilon": "inf"}
    own = {key: value for key, value in own.items() if value}  # without privacy, delta may have been 0
    budget: PrivacySpec = registry.load(
        own | registry.load(given or {}, dict[str, Any], "privacy"), PrivacySpec, "privacy"
    )
    return budget


def _account(
    budget: PrivacySpec, kind: str, schema: Schema, registry: Registry, ledger: Ledger | None, name: str
) -> Account:
    """An account whose reserve of delta is within its part of the ledger's, and set aside if labels are sought."""
    account = budget.account(kind, schema.user, registry)
    if ledger and budget.on:
        offered = ledger.reserve_for(budget.mechanism.capacity(budget.epsilon, budget.delta))
        kept = ledger.journal.noted(name)  # a resumed job must ask what it asked before, whatever the limit is now
        account.reserve.delta = min(account.reserve.delta, offered) if kept is None else kept
    if budget.on and any(column.kind == "category" and not column.declared for column in schema.columns):
        account.reserve.taken = True
    return account


@contextmanager
def _ledger(budget: PrivacySpec, unit: str | None, registry: Registry) -> Iterator[Ledger]:
    """The budget's ledger. The first spec to name one gives it its limit, and later ones must agree."""
    assert budget.ledger
    file, epsilon, delta = attrs.astuple(budget.ledger)
    if epsilon is None and not Path(file).exists():
        raise HedgerowError(f"there is no ledger at {file}; name these people's ledger, or give a new one an epsilon")
    with Ledger.open(file, registry, create=True) as ledger:
        with ledger.journal.transaction():
            if not ledger.has_limit:
                if epsilon is None:
                    raise HedgerowError(f"privacy.ledger.epsilon: this is required, since {file} has no limit yet")
                ledger.set_limit(attrs.evolve(budget, epsilon=epsilon, delta=delta or budget.delta, ledger=None), unit)
        limit = ledger.limit
        if (epsilon or limit.epsilon, delta or limit.delta) != (limit.epsilon, limit.delta):
            raise BudgetError(
                f"the ledger {file} has the limit epsilon {limit.epsilon:g} at delta {limit.delta:g}, which a spec "
                "cannot change; `hedgerow budget --limit` can"
            )
        if limit.unit != unit:
            raise BudgetError(f"the ledger {file} protects {unit_name(limit.unit)}, and this job {unit_name(unit)}")
        if ledger.mechanism != budget.mechanism:
            raise BudgetError(f"the ledger {file} is kept under the mechanism {limit.mechanism['use']!r}")
        yield ledger


def _name() -> str:
    return secrets.token_hex(16)
