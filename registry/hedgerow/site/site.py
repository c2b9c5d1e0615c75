"""A site's rows, and the one way to them."""

import itertools
import logging
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import attrs

from hedgerow.discovery import defaults
from hedgerow.discovery.registry import Registry, installed
from hedgerow.files.documents import PathLike
from hedgerow.ledger import Ledger
from hedgerow.site.budget import Budget
from hedgerow.site.terms import Terms
from hedgerow.spec import Spec
from hedgerow.tables import open_table, read_rows
from hedgerow_core import (
    Array,
    Backend,
    BackendContext,
    Curator,
    HedgerowError,
    Holdouts,
    LabelCounts,
    LabelQuery,
    Query,
    Schema,
    Secret,
    Stage,
    Statistic,
    Store,
    Sum,
)

Question = TypeVar("Question", Query, LabelQuery)

_log = logging.getLogger("hedgerow")
_MOST_NOISE = 2.0**46  # steps; far more would leave the low bits of a sum bare, or overflow
_MOST_ENTRIES = 2**25  # in the sums of one request
_HALTED = (
    "a request failed on its rows, and it answers nothing more until its operator has read the log and restarted it"
)


class Site:
    """Every error that it raises follows from the request, the terms and the ledger, or says that it has halted."""

    def __init__(self, terms: Terms, ledger: Ledger, registry: Registry, stack: ExitStack) -> None:
        self.terms, self.name, self.resolver = terms, terms.name, registry
        ledger.set_limit(terms.privacy, terms.data.user)
        self.budget, self._journal = Budget(ledger, terms.privacy), (journal := ledger.journal)
        with journal.transaction():
            if journal.noted("secret") is None:
                journal.note("secret", Secret().key.hex())
        self._splits = Secret(bytes.fromhex(journal.noted("secret")))
        # A secret that dies with the process and a count that never goes back: no noise is ever drawn twice.
        self._noise_key, self._serials = Secret(), itertools.count()
        self._table = open_table(terms.table, **terms.reading)
        self._stamp = _stamp(Path(terms.table))
        self._halted = False
        self._opened = stack.enter_context(ExitStack())
        self._held: tuple[object, Any] = None, None
        # Here a fault in the table is shown to the operator, before anyone can ask.
        self._fingerprint = self._rows("", terms.data.schema(), {}).fingerprint()

    @classmethod
    @contextmanager
    def open(cls, path: PathLike, registry: Registry | None = None) -> Iterator[Self]:
        registry = registry or installed()
        terms = Terms.read(path, registry)
        with Ledger.open(terms.ledger, registry, create=True) as ledger, ExitStack() as stack:
            yield cls(terms, ledger, registry, stack)

    def admit(self, fit: str, holdouts: Holdouts, spec: dict[str, Any]) -> None:
        planned: Spec = self.resolver.load(spec, Spec)
        self.budget.admit(_split(fit, holdouts), planned.privacy, planned.first_schema())

    def store(self, fit: str, schema: Schema, holdouts: Holdouts, exact: bool) -> Store:
        """With `exact`, sums are clipped and charged, but the noise is left to the coordinator."""
        if self._halted:
            raise HedgerowError(_HALTED)
        if exact and self.terms.privacy.on and not self.terms.trust_coordinator:
            raise HedgerowError("it adds its own noise, unless its operator sets trust_coordinator = true")
        if not (all(share >= 0 for share in holdouts.values()) and sum(holdouts.values()) <= 1):
            raise HedgerowError("each holdout, and their sum, must be from 0 to 1")
        self.terms.allow(schema)
        split = _split(fit, holdouts)
        if self._journal.noted(split) not in (None, self._fingerprint):
            raise HedgerowError("its table has changed since this fit began")
        return _FitStore(self, split, schema, holdouts, exact)

    def _settle(self, fit: "_FitStore", questions: Sequence[Question], kind: Any) -> Any:
        """Charge, record, compute, store, and only then answer. The same request again gets the stored answer."""
        if len({question.release.stage for question in questions}) > 1:
            raise HedgerowError("one request cannot read both stages")
        request = self._journal.name(questions, [fit.split, self.resolver.dump(fit.schema, Schema), fit.exact])
        with self._journal.transaction():
            questions = [self._priced(question) for question in questions]
            releases = [question.release for question in questions]
            if not self._journal.has(request):
                self.budget.charge(fit.split, f"fit for {fit.schema.target.name!r}", releases)
                self._journal.note(fit.split, self._fingerprint)
                self._journal.record(request, fit.split, releases)
                _log.info("Charged for %r; epsilon %.4g is spent.", releases[0].name, self.budget.epsilon)

        def compute() -> Any:
            of_labels = isinstance(questions[0], LabelQuery)
            with self._reading(fit) as rows:
                store = rows if fit.exact or not releases[0].noise_multiplier else self._curator(rows)
                numbered: Any = [attrs.evolve(question, index=next(self._serials)) for question in questions]
                return store.count_labels(numbered) if of_labels else store.total(numbered)

        return self._journal.answer(request, kind, compute)

    def _priced(self, question: Any) -> Any:
        if isinstance(question, LabelQuery):
            return self.budget.price_labels(question)
        return attrs.evolve(question, release=self.budget.price(question.release))

    def _curator(self, rows: Store) -> Curator:
        return Curator(rows, self.terms.privacy.mechanism, self._noise_key)

    @contextmanager
    def _reading(self, fit: "_FitStore") -> Iterator[Store]:
        """Whether a request fails may hang on one row. Halting keeps that from being asked again and again."""
        try:
            yield self._rows(fit.split, fit.schema, fit.holdouts)
        except Exception:
            self._halted = True
            _log.exception("Halted: a request failed on the rows.")
            raise HedgerowError(_HALTED) from None

    def _rows(self, split: str, schema: Schema, holdouts: Holdouts) -> Any:
        if self._held[0] != (wanted := (split, schema)):
            self._held = None, None
            self._opened.close()
            context = BackendContext(
                schema, holdouts, Secret(self._splits.derive(split)), self._noise_key, read_rows, self.resolver
            )
            local: Backend = self.resolver.load(defaults.BACKEND, Backend)
            self._held = wanted, self._opened.enter_context(local.open(self._table, context))
            if _stamp(Path(self.terms.table)) != self._stamp:
                raise HedgerowError(f"{self.terms.table} has changed since the site started")
        return self._held[1]


@attrs.frozen
class _FitStore:
    """The site as one fit's store."""

    site: Site
    split: str
    schema: Schema
    holdouts: Holdouts
    exact: bool
    rounds: int | None = None

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        if not queries:
            return []
        if sum(math.prod(query.layout.shape) for query in queries) > _MOST_ENTRIES:
            raise HedgerowError(f"one request may ask for at most {_MOST_ENTRIES:,} sums")
        if len({query.private for query in queries}) > 1:
            raise HedgerowError("one request cannot mix sums with and without noise")
        for query in queries:
            _check_noise(query.release.noise_multiplier * query.layout.sensitivity)
            if query.private and query.layout.exact_only:
                raise HedgerowError("that statistic cannot be made private")
        return list(self.site._settle(self, queries, list[Sum]))

    def count_labels(self, queries: Sequence[LabelQuery]) -> list[LabelCounts]:
        if not queries:
            return []
        columns = [*self.schema.features, self.schema.target, *itertools.chain(*self.schema.context.values())]
        for query in queries:
            _check_noise(query.release.noise_multiplier)
            if not any(
                column.name == query.column and column.kind == "category" and not column.declared for column in columns
            ):
                raise HedgerowError("only an undeclared category has labels to count")
        return list(self.site._settle(self, queries, list[LabelCounts]))

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        self.site.budget.allow_exact()
        with self.site._reading(self) as rows:
            return rows.reveal(statistic, stage)


def _split(fit: str, holdouts: Holdouts) -> str:
    """The name of one way to split the users."""
    others = "".join(f", {stage} {share!r}" for stage, share in sorted(holdouts.items()) if stage != "calibrate")
    return f"fit {fit[:64]!r} with holdout {holdouts.get('calibrate', 0.0)!r}{others}"


def _stamp(table: Path) -> list[tuple[int, int]]:
    """A file may be read again for another schema, and must then hold the same rows in the same places."""
    files = [file for file in (table, *sorted(table.rglob("*.parquet"))) if file.is_file()]
    return [(file.stat().st_size, file.stat().st_mtime_ns) for file in files]


def _check_noise(scale: float) -> None:
    if not 0 <= scale <= _MOST_NOISE:
        raise HedgerowError("a release's noise is out of range")
