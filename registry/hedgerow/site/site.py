"""A site's rows, and the only way to reach them."""

import hashlib
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

import attrs
import numpy as np

from hedgerow.discovery import defaults
from hedgerow.discovery.registry import Registry, installed
from hedgerow.files.documents import PathLike
from hedgerow.files.parts import table_files
from hedgerow.ledger import Ledger
from hedgerow.site.budget import SiteBudget, check_request
from hedgerow.site.masks import Masks, secret_of
from hedgerow.site.terms import Terms
from hedgerow.spec import DataSpec, Spec
from hedgerow.tables import open_table, read_rows
from hedgerow_core import (
    Backend,
    BackendContext,
    HedgerowError,
    LabelCounts,
    LabelQuery,
    Query,
    Rows,
    Schema,
    SiteFit,
    Stage,
    Statistic,
    Store,
    Sum,
)
from hedgerow_core.privacy.history import Holdouts
from hedgerow_core.privacy.noise import Curator
from hedgerow_core.privacy.sites import SiteOffer
from hedgerow_core.privacy.split import held_stages, split_users
from hedgerow_core.privacy.store import FitSplit, LaterJob, Secret

_log = logging.getLogger("hedgerow")


class Site:
    """Rows behind their holder's own noise and ledger. No error that it raises depends on a row."""

    def __init__(self, terms: Terms, ledger: Ledger, registry: Registry, stack: ExitStack) -> None:
        self.terms, self.name, self.resolver = terms, terms.name, registry
        ledger.set_limit(terms.privacy, terms.data.user)
        self.budget, self._secret = SiteBudget(ledger, terms.privacy), secret_of(ledger)
        if terms.honest_sites > len({terms.name, *terms.peers}):
            raise HedgerowError(f"honest_sites: {terms.honest_sites} is more than this site and those under [peers]")
        self._table, self._contents = open_table(terms.table, **terms.reading), _contents(terms.table)
        rows = repr((self._contents, registry.dump(terms.data, DataSpec), terms.reading))
        self.masks = Masks(terms.name, self._secret, terms.peers, rows) if terms.peers else None
        self._opened = stack.enter_context(ExitStack())
        self._held: tuple[object, Any] = None, None
        # Reading the table now shows any fault in it to the operator, before anyone can ask.
        self.fingerprint = self._rows("", terms.data.schema(), {}).fingerprint()

    @classmethod
    @contextmanager
    def open(cls, path: PathLike, registry: Registry | None = None) -> Iterator[Self]:
        """The site whose terms are in the file at `path`."""
        registry = registry or installed()
        terms = Terms.read(path, registry)
        with Ledger.open(terms.ledger, registry, create=True) as ledger, ExitStack() as stack:
            yield cls(terms, ledger, registry, stack)

    def admit(self, fit: SiteFit, spec: dict[str, Any]) -> SiteOffer:
        planned: Spec = self.resolver.load(spec, Spec)
        self.budget.admit(
            _account(fit), _kind(fit), planned.privacy, fit.schema if fit.later else planned.first_schema()
        )
        return self.masks.offer(fit, self.terms.honest_among(fit.federation.sites)) if self.masks else SiteOffer()

    def store(self, fit: SiteFit) -> Store:
        self.terms.allow(fit)
        if self.budget.ledger.journal.noted(_account(fit)) not in (None, self.fingerprint):
            raise HedgerowError("its table has changed since this fit began")
        if fit.later:
            self._allow_later(fit.later)
        return _FitStore(self, fit)

    def _allow_later(self, later: LaterJob) -> None:
        """Refuse a job for a model that would read users who trained it, or for which the site cannot tell."""
        table_then = later.fit and self.budget.ledger.journal.noted(_split_name(later.fit))
        if later.stage is None:
            if table_then == self.fingerprint:
                raise HedgerowError("its table is the one that trained the model, so its users are not new")
        elif not (later.fit and table_then is not None):
            raise HedgerowError("its ledger does not hold the model's fit; pass new_users if its users had no part")
        elif later.stage not in held_stages(later.fit.holdouts):
            raise HedgerowError(f"a later {later.kind} can only read users whom the model's fit held out")
        elif table_then != self.fingerprint and self.terms.data.user is None:
            raise HedgerowError(
                "its table has changed since the fit, and without a user column it cannot tell who trained; "
                "restore that table, or give it only new users and pass new_users"
            )

    @contextmanager
    def _reading(self, fit: SiteFit) -> Iterator[Any]:
        """The fit's rows. Warnings are dropped, and the text of an error stays here, since either may quote a row."""
        try:
            with warnings.catch_warnings(action="ignore"):
                yield self._rows(_account(fit), fit.schema, fit.holdouts, fit.later)
        except Exception:
            _log.exception("A request failed.")
            raise HedgerowError("the request failed; the site's log says why") from None

    def _rows(self, account: str, schema: Schema, holdouts: Holdouts, later: LaterJob | None = None) -> Any:
        if self._held[0] != (account, schema):
            self._held = None, None
            self._opened.close()
            split, cohorts = (Secret(self._secret.derive(account, *use)) for use in ([], ["cohorts"]))
            context = BackendContext(schema, holdouts, split, cohorts, partial(self._read, later), self.resolver)
            local: Backend = self.resolver.load(defaults.BACKEND, Backend)
            self._held = (account, schema), self._opened.enter_context(local.open(self._table, context))
        return self._held[1]

    def _read(self, later: LaterJob | None, table: Any, schema: Schema) -> Rows:
        """The rows that a job may split: all of them or, for a `later` one, a stage of its model's fit."""
        rows = read_rows(table, self.terms.as_offered(self.terms.in_table(schema)))
        if _contents(self.terms.table) != self._contents:
            raise HedgerowError(f"{self.terms.table} has changed since the site started")
        codes = {role: code for role in schema.context if (code := self.terms.own_code(schema, role)) is not None}
        named = {role: np.full(len(rows), float(code)) for role, code in codes.items()}
        rows = attrs.evolve(rows, context=rows.context | named)
        if not (later and later.fit and later.stage):
            return rows
        stages, secret = held_stages(later.fit.holdouts), Secret(self._secret.derive(_split_name(later.fit)))
        drawn = split_users(rows.user, [later.fit.holdouts[stage] for stage in stages], secret)
        return rows.take(np.flatnonzero(drawn == stages.index(later.stage)))


@attrs.frozen
class _FitStore:
    """The site as one fit's store."""

    site: Site
    fit: SiteFit
    rounds: int | None = None

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        return self._answer(queries, list[Sum]) if queries else []

    def count_labels(self, queries: Sequence[LabelQuery]) -> list[LabelCounts]:
        return self._answer(queries, list[LabelCounts]) if queries else []

    def reveal(self, statistic: Statistic, stage: Stage) -> Any:
        self.site.budget.allow_exact()
        with self.site._reading(self.fit) as rows:
            return rows.reveal(statistic, stage)

    def _answer(self, questions: Sequence[Any], kind: Any) -> list[Any]:
        """Check, charge, compute, store, and only then answer. The same request again gets the stored answer."""
        site, fit, ledger, account = self.site, self.fit, self.site.budget.ledger, _account(self.fit)
        check_request(questions, fit)
        self._dry_run([question for question in questions if isinstance(question, Query)])
        masked = site.masks.context(fit, questions) if site.masks and fit.federation.honest > 1 else None
        described = site.resolver.dump(attrs.evolve(fit, run="", salts={}), SiteFit)
        request = ledger.journal.name(questions, [described, masked, ledger.limit.mechanism])
        with ledger.journal.transaction():
            # Each question gets an index of its own, which draws its cohort.
            priced = [site.budget.price(each, int(request, 16) + place) for place, each in enumerate(questions)]
            if not ledger.journal.has(request):
                title = f"{_kind(fit)} {fit.name[:8]!r} for {fit.schema.target.name!r}"
                title += f" in run {fit.run}" * bool(fit.run)
                site.budget.charge(account, _kind(fit), title, request, [question.release for question in priced])
                ledger.journal.note(account, site.fingerprint)
        return list(ledger.journal.answer(request, kind, lambda: self._compute(request, priced)))

    def _dry_run(self, queries: Sequence[Query]) -> None:
        """Try each query on blank rows. One that passes raises nothing on the real ones."""
        with self.site._reading(self.fit) as rows:
            try:
                for query in queries:
                    rows.dry_run(query)
                return
            except Exception as error:
                problem = f"{query.release.name} fails even on blank rows: {error}"
        raise HedgerowError(problem)

    def _compute(self, request: str, questions: list[Any]) -> list[Sum] | list[LabelCounts]:
        federation, masks = self.fit.federation, self.site.masks
        noisy = questions[0].release.noise_multiplier and not federation.trusts_coordinator
        with self.site._reading(self.fit) as rows:
            store = Curator(rows, self.site.terms.privacy.mechanism, Secret()) if noisy else rows
            if isinstance(questions[0], LabelQuery):
                return store.count_labels(questions)
            if noisy and masks and federation.honest > 1:
                return masks.total(store, questions, federation, request)
            return store.total(questions)


def _kind(fit: SiteFit) -> str:
    return fit.later.kind if fit.later else "fit"


def _account(fit: SiteFit) -> str:
    """The ledger's name for a job. It includes all that decides the split, since only its stages share no users."""
    name = _split_name(FitSplit(fit.name, fit.holdouts))
    if not (later := fit.later):
        return name
    return f"{later.kind} as {name}, on {later.stage!r} of {later.fit and _split_name(later.fit)}"


def _split_name(fit: FitSplit) -> str:
    others = "".join(f", {stage} {share!r}" for stage, share in sorted(fit.holdouts.items()) if stage != "calibrate")
    return f"fit {fit.name[:64]!r} with holdout {fit.holdouts.get('calibrate', 0.0)!r}{others}"


def _contents(table: str) -> dict[str, str]:
    """A digest of each of the table's files, by its path. SQLite may hold recent rows in a second file."""
    digests = {}
    for path in (Path(f"{file}{suffix}") for file in table_files([table]) for suffix in ("", "-wal")):
        if path.is_file() and path.stat().st_size:
            with path.open("rb") as file:
                digests[str(path)] = hashlib.file_digest(file, "sha256").hexdigest()
    return digests
