"""Pairwise masks that cancel in the sum over all sites (Bonawitz et al. 2017, without dropouts)."""

import base64
from collections.abc import Mapping, Sequence

import attrs
import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from hedgerow_core import HedgerowError, Secret, Sum


class Masks:
    """The site `name`, whose key follows from its `secret`, and the `peers` whose public keys it has pinned."""

    def __init__(self, name: str, secret: Secret, peers: Mapping[str, str]) -> None:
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

    def apply(self, sums: Sequence[Sum], sites: Sequence[str], request: str) -> list[Sum]:
        """Add a mask for each other site, modulo 2^64. It cancels only if that site had the same `request` digest."""
        sizes = [each.steps.size + 1 for each in sums]  # one more word masks a zero, to show whether they cancelled
        total, zeros = np.zeros(sum(sizes), np.int64), bytes(8 * sum(sizes))
        for peer in set(sites) - {self._name}:
            key = HKDF(hashes.SHA256(), 32, None, f"hedgerow mask {request}".encode()).derive(self._shared[peer])
            mask = np.frombuffer(Cipher(algorithms.ChaCha20(key, bytes(16)), None).encryptor().update(zeros), "<i8")
            total += mask if self._name < peer else -mask
        return [
            attrs.evolve(each, steps=each.steps + mask[1:].reshape(each.steps.shape), check=int(mask[0]))
            for each, mask in zip(sums, np.split(total, np.cumsum(sizes[:-1], dtype=np.intp)), strict=True)
        ]
