"""Secure aggregation: pairwise masks that cancel in the sum over all sites (Bonawitz et al. 2017, without dropouts).

A mask must never cover two answers, even if the ledger forgets the first. So a site has a secret state, which follows
from all that its answers rest on. The state gives the site's noise, and a salt that enters every mask. The same state
then repeats a reply bit for bit, and another state changes the masks and the noise of every site.
"""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from importlib import metadata
from typing import Any

import attrs
import numpy as np

from hedgerow.discovery.registry import Registry
from hedgerow.files.documents import PathLike
from hedgerow.ledger import Ledger
from hedgerow_core import Federation, HedgerowError, Ints, Query, SiteFit, Sum
from hedgerow_core.privacy.noise import Curator
from hedgerow_core.privacy.sites import SiteOffer
from hedgerow_core.privacy.store import Secret

_PROTOCOL = 2  # masks cancel only between sites with the same version


def secret_of(ledger: Ledger) -> Secret:
    """The site's secret, which is made on first use and kept in its `ledger`."""
    with ledger.journal.transaction():
        if ledger.journal.noted("secret") is None:
            ledger.journal.note("secret", Secret().key.hex())
        return Secret(bytes.fromhex(ledger.journal.noted("secret")))


def public_key(ledger: PathLike, registry: Registry | None = None) -> str:
    """What other sites pin for the site with this `ledger`, which is made if it is missing."""
    with Ledger.open(ledger, registry, create=True) as opened:
        return Masks("", secret_of(opened), {}, "").keys[""]


class Masks:
    """The masks of the site `name`, given its `secret`, the public keys of its `peers`, and a digest of its `rows`."""

    def __init__(self, name: str, secret: Secret, peers: Mapping[str, str], rows: str) -> None:
        from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

        versions = sorted(entry.dist.version for entry in metadata.entry_points(group="hedgerow") if entry.dist)
        self._state = Secret(secret.derive("state", rows, *versions, np.__version__))
        self._name, private = name, X25519PrivateKey.from_private_bytes(secret.derive("X25519"))
        self.keys = {name: base64.b64encode(private.public_key().public_bytes_raw()).decode()}
        self._shared: dict[str, bytes] = {}
        for peer, key in peers.items():
            if self.keys.setdefault(peer, key) != key:
                raise HedgerowError(f"peers.{peer}: this is not the key of this site's ledger; run `hedgerow keys`")
            try:
                self._shared[peer] = private.exchange(X25519PublicKey.from_public_bytes(base64.b64decode(key)))
            except ValueError:
                raise HedgerowError(f"peers.{peer}: this is not a key that `hedgerow keys` printed") from None
        if len(set(self.keys.values())) < len(self.keys):
            raise HedgerowError("peers: two sites have one key")

    def offer(self, fit: SiteFit, honest: int) -> SiteOffer:
        keys = {site: self.keys[site] for site in fit.federation.sites if site in self.keys}
        return SiteOffer(honest, keys, self._state.derive("salt", fit.name).hex())

    def context(self, fit: SiteFit, questions: Sequence[Any]) -> list[Any]:
        """What the digest of a masked request binds, beyond the fit and its questions."""
        own = self.offer(fit, fit.federation.honest)
        layouts = [question.layout.signature for question in questions if isinstance(question, Query)]
        return [_PROTOCOL, own.keys, sorted((fit.salts | {self._name: own.salt}).items()), layouts]

    def total(self, curator: Curator, queries: Sequence[Query], federation: Federation, request: str) -> list[Sum]:
        """The sums, with this site's part of the noise, and masks that cancel if all had the same `request` digest."""
        exact = [each.steps for each in curator.store.total(queries)]
        # The exact sums enter the key too, so that no fault could ever put the same noise on two different sums.
        key = self._state.derive("noise", request, *(hashlib.sha256(each.tobytes()).hexdigest() for each in exact))
        sums = [*map(attrs.evolve(curator, noise_key=Secret(key), parts=federation.honest).add_noise, queries, exact)]
        sizes = [each.steps.size + 1 for each in sums]  # one more word masks a zero, to show whether they cancelled
        total = sum(self._mask(peer, request, sum(sizes)) for peer in federation.sites if peer != self._name)
        return [
            attrs.evolve(each, steps=each.steps + mask[1:].reshape(each.steps.shape), check=int(mask[0]))
            for each, mask in zip(sums, np.split(np.asarray(total), np.cumsum(sizes[:-1], dtype=np.intp)), strict=True)
        ]

    def _mask(self, peer: str, request: str, size: int) -> Ints:
        """A stream that one site of the pair adds, modulo 2^64, and the other subtracts."""
        from cryptography.hazmat.primitives import hashes
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
        from cryptography.hazmat.primitives.kdf.hkdf import HKDF

        key = HKDF(hashes.SHA256(), 32, None, f"hedgerow mask {request}".encode()).derive(self._shared[peer])
        stream = Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor().update(bytes(8 * size))
        mask: Ints = np.frombuffer(stream, "<i8")
        return mask if self._name < peer else -mask
