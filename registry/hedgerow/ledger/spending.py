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
from hedgerow_core import BudgetError, HedgerowError, Privacy, Schema
from hedgerow_core.privacy.accountant import total_cost
from hedgerow_core.privacy.budget import RESERVE, Account


@attrs.frozen
class Spending:
    """A job under way: its `budget`, its `account`, and the `ledger` that holds it under `name`, if there is one.

    Copies of a checkpoint share one name, and so do jobs on different users. What any of them has spent is noted in
    the ledger, and the entry never falls below that.
    """

    budget: PrivacySpec
    account: Account
    ledger: Ledger | None
    name: str
    title: str

    def hold(self) -> None:
        """Charge all that the job plans."""
        if not (ledger := self.ledger):
            return
        job, reserve = self.account.job, self.account.reserve
        with ledger.journal.transaction():
            # A resumed job must ask what it asked before, whatever the limit is now.
            kept = ledger.journal.noted(self._reserve_note)
            reserve.delta = _reserve_within(ledger, self.account) if kept is None else kept
            history = self._at_least_spent(self.account.planned)
            ledger.admit({self.name: history}, f"this {job.kind}, at epsilon {job.epsilon:g},")
            ledger.write(self.name, self.title, history)
            if not ledger.limit.reserve:  # The ledger gave it up to fit this job in.
                reserve.delta = 0.0

    def lower_delta(self, delta: float) -> None:
        """Lower a delta that was left open. A ledger's follows, if it was left open too and this is its first job."""
        account, ledger, before = self.account, self.ledger, self.account.job.delta
        if delta >= before:
            return
        account.job, account.reserve.delta = attrs.evolve(account.job, delta=delta), delta * RESERVE
        if ledger and self.budget.ledger:
            with ledger.journal.transaction():
                first = [entry.account for entry in ledger.entries] == [self.name] and ledger.limit.delta == before
                if first and self.budget.ledger.delta is None:
                    ledger.write(self.name, self.title, None)
                    ledger.set_limit(
                        attrs.evolve(self.budget, epsilon=ledger.limit.epsilon, delta=delta), account.job.unit
                    )
                self.hold()

    def settle(self, interrupted: bool) -> None:
        """Charge what the job has spent in place of what it planned, unless it was `interrupted` and may be resumed."""
        if not (ledger := self.ledger):
            return
        with ledger.journal.transaction():
            resumable, noted = ledger.journal.noted(self.name) is not None, ledger.journal.noted(self._spent_note)
            # Version 2 did not note what a resumable job had spent, so all of its plan stays charged.
            if not (resumable and (interrupted or noted is None)):
                history = self._at_least_spent(self._priced(ledger))
                ledger.write(self.name, self.title, history if history.releases else None)

    def answer(self, trip: int, request: str, kind: Any, compute: Callable[[], Any]) -> Any:
        """For a job that can be resumed, the one answer to its round trip of this number, whichever copy asks."""
        if not self.ledger:
            return compute()
        journal, place = self.ledger.journal, f"{self.name}, trip {trip}"
        with journal.transaction():
            if not journal.has(f"{place}: {request}"):
                if journal.noted(place):
                    raise BudgetError("another copy of this checkpoint has spent its budget on other questions")
                journal.note(self._reserve_note, self.account.reserve.delta)
                self.hold()  # Another copy may have been refused, and have given back the rest of the plan.
                self.note_spent(self._priced(self.ledger))
                journal.note(self.name, True)
                journal.note(place, request)
                journal.record(f"{place}: {request}", self.name, [])
        return journal.answer(f"{place}: {request}", kind, compute)

    def note_spent(self, history: Privacy) -> None:
        """Keep the entry from ever falling below this `history`."""
        assert self.ledger
        self.ledger.journal.note(self._spent_note, self.ledger.journal.registry.dump(history, Privacy))

    @property
    def _spent_note(self) -> str:
        return f"{self.name}, spent"

    @property
    def _reserve_note(self) -> str:
        return f"{self.name}, reserve at delta {self.account.job.delta!r}"

    def _priced(self, ledger: Ledger) -> Privacy:
        spent = self.account.spent
        return ledger.price(spent.jobs[0], spent.releases, spent.private)

    def _at_least_spent(self, history: Privacy) -> Privacy:
        assert self.ledger
        journal, mechanism = self.ledger.journal, self.account.mechanism
        if (noted := journal.noted(self._spent_note)) is None:
            return history
        both = journal.registry.load(noted, Privacy), history
        costlier: Privacy = max(both, key=lambda each: total_cost([each], mechanism))
        return attrs.evolve(costlier, private=all(each.private for each in both))


@contextmanager
def spending(
    budget: PrivacySpec,
    kind: str,
    schema: Schema,
    registry: Registry,
    resumable: str | None = None,
    beside: str | None = None,
) -> Iterator[Spending]:
    """One job of this `kind` on rows under `schema`. If the process is killed, all of its budget stays charged.

    A job that is `resumable` under a name is charged once, however often it runs. One that is `beside` an entry reads
    none of that job's users, so it adds only what it costs beyond that.
    """
    with ExitStack() as stack:
        ledger = stack.enter_context(_ledger(budget, schema.user, registry)) if budget.ledger else None
        if ledger and budget.ledger:
            budget = attrs.evolve(budget, ledger=attrs.evolve(budget.ledger, id=ledger.id))
        name, title = resumable or beside or _name(), f"{kind} for {schema.target.name!r}"
        job = Spending(budget, _account(budget, kind, schema, registry, ledger), ledger, name, title)
        for entry in ledger.entries if ledger and beside else ():
            if entry.account == beside:
                job.note_spent(entry.history)
        job.hold()
        interrupted = False
        try:
            yield job
        except BaseException as error:
            interrupted = not isinstance(error, HedgerowError)  # A refused job would only be refused again.
            raise
        finally:
            job.settle(interrupted)


def planned(budget: PrivacySpec, schema: Schema, ledger: Ledger) -> Privacy:
    """The most that a fit can cost the `ledger`."""
    return _account(budget, "fit", schema, ledger.journal.registry, ledger).planned


def require_room(jobs: Sequence[tuple[PrivacySpec, Schema]], registry: Registry) -> None:
    """Refuse `jobs`, each a budget and a schema, that their ledgers could not pay for together. Nothing is charged."""
    plans: dict[str, dict[str, Privacy]] = {}
    for budget, schema in jobs:
        if budget.ledger:
            with _ledger(budget, schema.user, registry) as ledger, ledger.journal.transaction(keep=False):
                own = plans.setdefault(budget.ledger.file, {})
                own[_name()] = planned(budget, schema, ledger)
                ledger.admit(own, f"{len(own):,} of these {len(jobs):,} runs" if len(jobs) > 1 else "this job")


def model_budget(
    spec: Mapping[str, Any], given: Mapping[str, Any] | None, new_users: bool, registry: Registry | None = None
) -> PrivacySpec:
    """The budget of a later job for a model: the [privacy] of its `spec`, ledger included, with the keys `given`."""
    registry, earlier = registry or installed(), spec.get("privacy") or {"epsilon": "inf"}
    # Without privacy, delta may have been 0.
    own = {key: value for key, value in earlier.items() if value and key != "ledger"}
    changes = registry.load(given or {}, dict[str, Any], "privacy")
    if "delta" in changes:
        own.pop("delta_follows_users", None)
    return PrivacySpec.of(own | changes, registry).after(earlier, new_users)


def _account(budget: PrivacySpec, kind: str, schema: Schema, registry: Registry, ledger: Ledger | None) -> Account:
    """A job's account. Its reserve of delta is taken from the start if the schema leaves labels to be found."""
    if ledger and budget.delta is None:
        budget = attrs.evolve(budget, delta=min(budget.most_delta, ledger.limit.delta))
    account = budget.account(kind, schema.user, registry)
    if ledger and budget.on:
        account.reserve.delta = _reserve_within(ledger, account)
    account.reserve.taken = any(column.kind == "category" and not column.declared for column in schema.columns)
    return account


def _reserve_within(ledger: Ledger, account: Account) -> float:
    """The job's reserve of delta, cut to the part of the ledger's that goes with its cost."""
    cost = account.mechanism.capacity(account.job.epsilon, account.job.delta)
    return min(account.reserve.delta, ledger.reserve_for(cost))


@contextmanager
def _ledger(budget: PrivacySpec, unit: str | None, registry: Registry) -> Iterator[Ledger]:
    """The budget's ledger. The first spec to name one gives it its limit, and later ones must agree."""
    assert budget.ledger
    file, epsilon, delta, wanted = attrs.astuple(budget.ledger)
    if (wanted or epsilon is None) and not Path(file).exists():
        advice = (
            "say where the model's ledger is" if wanted else "name these people's ledger, or give a new one an epsilon"
        )
        raise HedgerowError(f"there is no ledger at {file}; {advice}")
    with Ledger.open(file, registry, create=True) as ledger:
        with ledger.journal.transaction():
            if wanted not in (None, ledger.id):
                raise BudgetError(f"{file} is not the ledger that the model was charged to; say where that one is")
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
