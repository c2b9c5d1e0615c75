"""A site's rows, and the one way to them."""

import hashlib
import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any, Self, TypeVar

import attrs
import numpy as np

from hedgerow.discovery import defaults
from hedgerow.discovery.registry import Registry, installed
from hedgerow.files.documents import PathLike
from hedgerow.files.parts import parquet_parts
from hedgerow.ledger import Ledger
from hedgerow.site.budget import Budget
from hedgerow.site.checks import check_label_counts, check_sums
from hedgerow.site.keys import secret_of
from hedgerow.site.terms import Terms
from hedgerow.spec import DataSpec, Spec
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
    Release,
    Rows,
    Schema,
    Secret,
    SiteFit,
    SiteOffer,
    Stage,
    Statistic,
    Store,
    Sum,
)

Question = TypeVar("Question", Query, LabelQuery)

_PROTOCOL = 2  # masks cancel only between sites with the same version
_log = logging.getLogger("hedgerow")


class Site:
    """Every error that it raises follows from the request, the terms and the ledger, and never from a row."""

    def __init__(self, terms: Terms, ledger: Ledger, registry: Registry, stack: ExitStack) -> None:
        self.terms, self.name, self.resolver = terms, terms.name, registry
        ledger.set_limit(terms.privacy, terms.data.user)
        self.budget, self._journal, self._secret = Budget(ledger, terms.privacy), ledger.journal, secret_of(ledger)
        if terms.honest_sites > len({terms.name, *terms.peers}):
            raise HedgerowError(f"honest_sites: {terms.honest_sites} is more than this site and those under [peers]")
        self._masks = None
        if terms.peers:
            from hedgerow.site.masks import Masks

            self._masks = Masks(terms.name, self._secret, terms.peers)
        self._table = open_table(terms.table, **terms.reading)
        self._contents = _contents(Path(terms.table))
        # This secret changes with all that an answer rests on, but the request. The ledger alone does not give it.
        versions = sorted(entry.dist.version for entry in metadata.entry_points(group="hedgerow") if entry.dist)
        reading = self._contents, repr(registry.dump(terms.data, DataSpec)), repr(terms.reading)
        self._state = Secret(self._secret.derive("state", *reading, *versions, np.__version__))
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

    def admit(self, fit: SiteFit, spec: dict[str, Any]) -> SiteOffer:
        planned: Spec = self.resolver.load(spec, Spec)
        self.budget.admit(_split(fit), planned.privacy, planned.first_schema())
        return SiteOffer(
            self.terms.honest_among(fit.federation.sites), self._keys(fit), self._salt(fit) * bool(self._masks)
        )

    def store(self, fit: SiteFit) -> Store:
        federation, shares = fit.federation, fit.holdouts.values()
        if self.name not in federation.sites or len(set(federation.sites)) < len(federation.sites):
            raise HedgerowError("a fit must list each of its sites once, this one included")
        if federation.trusts_coordinator and self.terms.privacy.on and not self.terms.trust_coordinator:
            raise HedgerowError("it adds its own noise, unless its operator sets trust_coordinator = true")
        if federation.honest not in range(1, (most := self.terms.honest_among(federation.sites)) + 1):
            raise HedgerowError(f"its terms count on at most {most} of these sites to be honest")
        if not (all(share >= 0 for share in shares) and sum(shares) <= 1):
            raise HedgerowError("each holdout, and their sum, must be from 0 to 1")
        if not all(stage.isidentifier() and stage != "train" for stage in fit.holdouts):
            raise HedgerowError("the name of a holdout must be one word, and not 'train'")
        self.terms.allow(fit.schema)
        if self._journal.noted(_split(fit)) not in (None, self._fingerprint):
            raise HedgerowError("its table has changed since this fit began")
        return _FitStore(self, fit)

    def _settle(self, fit: SiteFit, questions: Sequence[Question], kind: Any) -> Any:
        """Charge, record, compute, store, and only then answer. The same request again gets the stored answer."""
        if not questions:
            return []
        context = [
            self.resolver.dump(attrs.evolve(fit, run="", salts={}), SiteFit),
            None,
            self.budget.ledger.limit.mechanism,
        ]
        if fit.federation.honest > 1:
            salts = sorted((fit.salts | {self.name: self._salt(fit)}).items())
            layouts = [question.layout.signature for question in questions if isinstance(question, Query)]
            context[1] = [_PROTOCOL, self._keys(fit), salts, layouts]
        request = self._journal.name(questions, context)  # it keys both the stored answer and the masks
        with self._journal.transaction():
            priced = [self._priced(question) for question in questions]
            if not self._journal.has(request):
                self._charge(fit, request, [question.release for question in priced])
        return self._journal.answer(request, kind, lambda: self._compute(fit, request, priced))

    def _dry_run(self, fit: SiteFit, queries: Sequence[Query]) -> None:
        """Try each query on blank rows. One that passes raises nothing on the real ones."""
        with self._reading(fit) as rows:
            try:
                for query in queries:
                    rows.dry_run(query)
                return
            except Exception as error:
                problem = f"{query.release.name} fails even on blank rows: {error}"
        raise HedgerowError(problem)

    def _charge(self, fit: SiteFit, request: str, releases: list[Release]) -> None:
        split, title = _split(fit), f"fit {fit.name[:8]!r} for {fit.schema.target.name!r}"
        title += f" in run {fit.run}" * bool(fit.run)
        self.budget.charge(split, title, releases)
        self._journal.note(split, self._fingerprint)
        self._journal.record(request, split, releases)
        _log.info("Charged for %r, in the %s; epsilon %.4g is spent.", releases[0].name, title, self.budget.epsilon)

    def _compute(self, fit: SiteFit, request: str, questions: list[Any]) -> list[Sum] | list[LabelCounts]:
        federation, mechanism = fit.federation, self.terms.privacy.mechanism
        noisy = questions[0].release.noise_multiplier and not federation.trusts_coordinator
        # Each query needs an index of its own, which draws its cohort.
        numbered = [attrs.evolve(each, index=int(request, 16) + place) for place, each in enumerate(questions)]
        with self._reading(fit) as rows:
            store = Curator(rows, mechanism, Secret()) if noisy else rows
            if isinstance(questions[0], LabelQuery):
                return store.count_labels(numbered)
            if not (noisy and federation.honest > 1):
                return store.total(numbered)
            exact = [each.steps for each in rows.total(numbered)]
        # The noise under a mask follows from the site's state, as the mask does through the salt. So if the ledger has
        # forgotten this answer, the site gives the very same one, and no mask ever covers two. The exact sums enter the
        # key too, so that nothing could ever put one noise on two different sums.
        key = Secret(
            self._state.derive("noise", request, *(hashlib.sha256(each.tobytes()).hexdigest() for each in exact))
        )
        sums = map(Curator(rows, mechanism, key, federation.honest).add_noise, numbered, exact)
        assert self._masks  # or it would count on no other site
        return self._masks.apply(list(sums), federation.sites, request)

    def _salt(self, fit: SiteFit) -> str:
        return self._state.derive("salt", _split(fit)).hex()

    def _keys(self, fit: SiteFit) -> dict[str, str]:
        pinned = self._masks.keys if self._masks else {}
        return {site: pinned[site] for site in fit.federation.sites if site in pinned}

    def _priced(self, question: Any) -> Any:
        if isinstance(question, LabelQuery):
            return self.budget.price_labels(question)
        return attrs.evolve(question, release=self.budget.price(question.release))

    @contextmanager
    def _reading(self, fit: SiteFit) -> Iterator[Any]:
        """The fit's rows. Warnings are dropped, and the text of an error stays here, since either may quote a row."""
        try:
            with warnings.catch_warnings(action="ignore"):
                yield self._rows(_split(fit), fit.schema, fit.holdouts)
        except Exception:
            _log.exception("A request failed.")
            raise HedgerowError("the request failed; the site's log says why") from None

    def _rows(self, split: str, schema: Schema, holdouts: Holdouts) -> Any:
        if self._held[0] != (wanted := (split, schema)):
            self._held = None, None
            self._opened.close()
            context = BackendContext(
                schema, holdouts, Secret(self._secret.derive(split)), self._state, self._read, self.resolver
            )
            local: Backend = self.resolver.load(defaults.BACKEND, Backend)
            self._held = wanted, self._opened.enter_context(local.open(self._table, context))
        return self._held[1]

    def _read(self, table: Any, schema: Schema) -> Rows:
        rows = read_rows(table, self.terms.as_offered(schema))
        if _contents(Path(self.terms.table)) != self._contents:
            raise HedgerowError(f"{self.terms.table} has changed since the site started")
        return rows


@attrs.frozen
class _FitStore:
    """The site as one fit's store."""

    site: Site
    fit: SiteFit
    rounds: int | None = None

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        check_sums(queries, self.fit)
        if queries:
            self.site._dry_run(self.fit, queries)
        return list(self.site._settle(self.fit, queries, list[Sum]))

    def count_labels(self, queries: Sequence[LabelQuery]) -> list[LabelCounts]:
        check_label_counts(queries, self.fit)
        return list(self.site._settle(self.fit, queries, list[LabelCounts]))

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        self.site.budget.allow_exact()
        with self.site._reading(self.fit) as rows:
            return rows.reveal(statistic, stage)


def _split(fit: SiteFit) -> str:
    """The name of one way to split the users."""
    holdouts = fit.holdouts
    others = "".join(f", {stage} {share!r}" for stage, share in sorted(holdouts.items()) if stage != "calibrate")
    return f"fit {fit.name[:64]!r} with holdout {holdouts.get('calibrate', 0.0)!r}{others}"


def _contents(table: Path) -> str:
    """A digest of the table's files, and of their subfolders' names, which may hold columns."""
    digests = []
    for path in parquet_parts(table) or [table]:
        with path.open("rb") as file:
            digests.append(
                (path.parent.parts[len(table.resolve().parts) :], hashlib.file_digest(file, "sha256").hexdigest())
            )
    return repr(digests)
