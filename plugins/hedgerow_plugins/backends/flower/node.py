"""A site as a node of a SuperLink. It connects outward, and opens no port."""

import logging
import os
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from flwr.app import Message

from hedgerow_core import HedgerowError
from hedgerow_plugins.backends.flower.connections import pause_after, text_of, to_content
from hedgerow_plugins.backends.flower.internals import FleetNode, TransferError, joined_node
from hedgerow_plugins.backends.flower.messages import Responder

if TYPE_CHECKING:
    from hedgerow_plugins.backends.flower import Flower

_log = logging.getLogger("hedgerow")
_RETRY = 2.0  # seconds between tries to join
_STILL_ONLINE = 30.0  # seconds for which a SuperLink may refuse a node that was killed, since it seems to be online


def serve(flower: "Flower", responder: Responder) -> None:
    """Answer until stopped. A SuperLink that is lost is waited for; one that keeps refusing this node is an error."""
    key, link = _read_key(flower) if flower.node_key else None, f"the SuperLink at {flower.address}"
    refused_since, problem = None, ""
    while True:
        joined = False
        try:
            with joined_node(flower, key or _new_key(), register=key is None) as node:
                joined, refused_since, problem = True, None, ""
                _log.info("Joined %s.", link)
                _answer_all(node, responder)
        except httpx.HTTPError as error:
            status = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else None
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise HedgerowError(f"cannot trust {link}; check backend.root_certificates: {error}") from None
            if not joined and status and status not in (502, 503, 504):  # those are a proxy's, while it waits too
                refused_since = refused_since or time.monotonic()
                if (
                    key is None
                    or status == httpx.codes.UNAUTHORIZED
                    or time.monotonic() - refused_since > _STILL_ONLINE
                ):
                    hint = "its coordinator must register the key in backend.node_key, which no other site may use"
                    raise HedgerowError(f"{link} does not let this site join ({status}); {hint}") from None
            if problem != (problem := f"it answers {status}" if status else str(error)):
                _log.warning("Waiting for %s: %s", link, problem)
        time.sleep(_RETRY)


def reply_to(message: Message, responder: Responder) -> Message:
    if message.has_content() and "json" in message.content.get("hedgerow", ()):
        return Message(to_content(responder.respond(text_of(message), str(message.metadata.run_id))), reply_to=message)
    return Message(to_content(responder.refuse("this node is a hedgerow site")), reply_to=message)


def make_key(path: Path) -> Path:
    """Write a key for node authentication, unless there is one. Returns the file of its public half."""
    public = path.with_name(f"{path.name}.pub")
    if not path.exists():
        key, form = _new_key(), (serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH)
        with open(public, "xb") as file:
            file.write(
                key.public_key().public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
            )
        with open(path, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(key.private_bytes(*form, serialization.NoEncryption()))
    return public


def _answer_all(node: FleetNode, responder: Responder) -> None:
    idle_since, last_wait = time.monotonic(), 0.0
    while True:
        try:
            if (message := node.receive()) is None:
                # Round trips take about equally long, and early polls by many sites would only slow the SuperLink.
                time.sleep(pause_after(max(time.monotonic() - idle_since, last_wait)))
                continue
            last_wait = time.monotonic() - idle_since
            if not node.send(reply := reply_to(message, responder)):
                reason = f"its reply of {len(text_of(reply)):,} bytes is too large for the SuperLink, or its proxy"
                node.send(Message(to_content(responder.refuse(reason)), reply_to=message))
        except (httpx.HTTPStatusError, *TransferError, ValueError) as error:
            # Those say that its run has ended, or that it is no message at all. Any other status is about this node.
            if isinstance(error, httpx.HTTPStatusError) and error.response.status_code != httpx.codes.FORBIDDEN:
                raise
            _log.warning("A message was lost: %s", type(error).__name__)
            time.sleep(pause_after(_RETRY))
        idle_since = time.monotonic()


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP384R1())


def _read_key(flower: "Flower") -> Any:
    if not flower.encrypted:
        raise HedgerowError("backend.node_key needs TLS; give backend.root_certificates")
    content = flower.read(flower.node_key or "")
    try:
        key = serialization.load_ssh_private_key(content, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, ec.EllipticCurvePrivateKey):
        raise HedgerowError(f"{flower.node_key} is not an ECDSA key without a password; `hedgerow keys` makes one")
    return key
