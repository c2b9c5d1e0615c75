"""Going on with a fit that was cut short. Training is fixed by its noisy answers, so to resume is to replay them."""

import json
import logging
import os
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, Self

import attrs

from hedgerow.discovery.registry import Registry, installed
from hedgerow.files.documents import PathLike, as_path, read_document
from hedgerow.ledger import Spending
from hedgerow.ledger.journal import VERSION, Journal, digest
from hedgerow.spec import PrivacySpec
from hedgerow_core import (
    Array,
    HedgerowError,
    LabelCounts,
    LabelQuery,
    Privacy,
    Query,
    Stage,
    Statistic,
    Store,
    Sum,
    traits,
)
from hedgerow_core.privacy.accountant import history_of
from hedgerow_core.privacy.history import Job
from hedgerow_core.privacy.noise import Curator
from hedgerow_core.privacy.store import Secret


class Checkpoint:
    """The spec, each release and each noisy answer: nothing that the model may not hold.

    The secret that splits the users and a fingerprint of the rows go in a second file, which stays with the rows.
    The secret of the noise is written nowhere. `name` is what a ledger calls the fit.
    """

    def __init__(self, path: PathLike, journal: Journal, terms: dict[str, Any], split: Secret) -> None:
        self._path, self._key_path, self._journal = path, key_path(path), journal
        self._paid, self._trips, self._checked = journal.requests(), 0, False
        self.split, self._fingerprint = self._resume(terms) if self._paid else (split, None)
        if not self._paid:
            self._check_key_is_free()
            if journal.version < VERSION or journal.noted("terms") != terms:
                with journal.transaction():
                    journal.upgrade()
                    journal.note("terms", terms)
                    journal.note("name", secrets.token_hex(16))
        self.name: str = journal.noted("name")

    @classmethod
    @contextmanager
    def open(
        cls, path: PathLike, spec: dict[str, Any], noise_seed: int | None, split: Secret, registry: Registry
    ) -> Iterator[Self]:
        """A new checkpoint takes this `split`; one that is under way keeps its own."""
        terms = json.loads(json.dumps(spec | {"privacy.noise_seed": noise_seed is not None}))
        with Journal.open(path, "checkpoint", registry) as journal:
            yield cls(path, journal, terms, split)

    def replaying(self, curator: Curator, job: Spending) -> Store:
        """A store that replays what was paid for, and records the rest."""
        if not self._checked:
            self._checked, take = True, traits.Store.of(curator.store).fingerprint
            fingerprint = take() if take else None
            if not self._paid:
                self._begin(fingerprint)
            elif fingerprint != self._fingerprint:
                raise self._refusal("its rows, or its sites, were not these")
        return _ReplayingStore(curator, partial(self._answer, job))

    def _answer(
        self, job: Spending, questions: Sequence[Query] | Sequence[LabelQuery], kind: Any, ask: Callable[[Any], Any]
    ) -> Any:
        if not questions:
            return []
        request, trip = self._journal.name(questions), self._trips
        if trip >= len(self._paid):
            with self._journal.transaction():
                self._journal.upgrade()
                self._journal.record(request, "", [question.release for question in questions])
                self._journal.note("spent", self._journal.registry.dump(job.account.spent, Privacy))
        elif self._paid[trip] != request:
            raise self._refusal("it asked other questions, so `rounds`, the warm start or a version has changed")
        self._trips += 1
        # Copies of a checkpoint share answers through the ledger, but only those with the same users in each stage.
        shared = digest([request, self._journal.noted("key"), self._fingerprint])
        return self._journal.answer(request, kind, lambda: job.answer(trip, shared, kind, lambda: ask(questions)))

    def _begin(self, fingerprint: int | None) -> None:
        self._check_key_is_free()
        self._key_path.unlink(missing_ok=True)
        self._fingerprint = fingerprint
        self._journal.note("key", _key_name(self.split))
        try:
            with open(self._key_path, "x", opener=partial(os.open, mode=0o600)) as file:
                file.write(json.dumps({"split": self.split.key.hex(), "fingerprint": fingerprint}))
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise HedgerowError(f"cannot write {self._key_path}: {error.strerror}") from None

    def _check_key_is_free(self) -> None:
        if os.path.lexists(self._key_path) and self._own_key() is None:
            raise HedgerowError(
                f"a checkpoint keeps its key in {self._key_path}, and that file belongs to something else; "
                "move it, or give the checkpoint another name"
            )

    def _own_key(self) -> tuple[Secret, int | None] | None:
        try:
            key = read_document(self._key_path, "json") if self._key_path.is_file() else {}
            split, fingerprint = Secret(bytes.fromhex(key["split"])), key["fingerprint"]
            return (split, fingerprint) if _key_name(split) == self._journal.noted("key") else None
        except (ValueError, TypeError, KeyError):
            return None

    def _resume(self, terms: dict[str, Any]) -> tuple[Secret, int | None]:
        kept, version = self._journal.noted("terms"), self._journal.version
        if version == 1 or (version < VERSION and kept != terms):
            raise self._refusal("an earlier release wrote it, and the questions that a fit asks have changed since")
        if changed := [name for name in kept | terms if kept.get(name) != terms.get(name)]:
            raise self._refusal(f"its spec differs in {' and '.join(changed)}")
        if (key := self._own_key()) is None:
            raise self._refusal(f"its key, {self._key_path}, is missing or not its own")
        logging.getLogger("hedgerow").info("Resuming %s: %d round trips are paid for.", self._path, len(self._paid))
        return key

    def _refusal(self, reason: str) -> HedgerowError:
        cost = _spent(self._journal)
        return HedgerowError(
            f"cannot resume the fit in {self._path}: {reason}. It has spent epsilon {cost.epsilon:.4g} at delta "
            f"{cost.delta:g}, and a new checkpoint would spend the budget again."
        )


@attrs.frozen
class _ReplayingStore:
    curator: Curator
    answer: Callable[..., Any]

    @property
    def rounds(self) -> int | None:
        return self.curator.rounds

    def total(self, queries: Sequence[Query]) -> list[Sum]:
        return list(self.answer(queries, list[Sum], self.curator.total))

    def count_labels(self, queries: Sequence[LabelQuery]) -> list[LabelCounts]:
        return list(self.answer(queries, list[LabelCounts], self.curator.count_labels))

    def reveal(self, statistic: Statistic, stage: Stage) -> Array:
        """Raw values cost nothing, and are not kept."""
        return self.curator.reveal(statistic, stage)


def key_path(checkpoint: PathLike) -> Path:
    return Path(f"{as_path(checkpoint)}.key")


def spent(path: PathLike, registry: Registry | None = None) -> Privacy:
    """What the fit in the checkpoint at `path` has released so far, answered or not."""
    with Journal.open(path, "checkpoint", registry or installed(), create=False) as journal:
        return _spent(journal)


def _spent(journal: Journal) -> Privacy:
    registry, terms = journal.registry, journal.noted("terms")
    if not (releases := [release for _, release in journal.releases()]):
        return Privacy(0.0, 0.0, private=True)
    if noted := journal.noted("spent"):
        cost: Privacy = registry.load(noted, Privacy)
        return cost
    # Versions 1 and 2 did not note the total.
    budget: PrivacySpec = registry.load(terms["privacy"], PrivacySpec)
    job = budget.account("fit", terms["data"]["user"], registry).job
    job = registry.load(journal.noted("job"), Job | None) or job
    if any(release.delta for release in releases):
        job = attrs.evolve(job, aside=journal.noted("reserve") or 0.0)
    return history_of(job, releases, budget.mechanism, not terms["privacy.noise_seed"])


def _key_name(split: Secret) -> str:
    return split.derive("checkpoint").hex()
