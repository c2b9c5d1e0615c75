"""A site's SuperNode, and the loop that hands its messages to one ClientApp, which lasts and so keeps its rows."""

import os
import secrets
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import httpx
from flwr.app import Error, Message
from flwr.clientapp import ClientApp
from flwr.common.constant import ErrorCode
from flwr.supercore.constant import TaskType
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supernode.runtime.run_clientapp import pull_task_input, push_message

from hedgerow_core import HedgerowError
from hedgerow_plugins.backends.flower.tasks import TaskClient

if TYPE_CHECKING:
    from hedgerow_plugins.backends.flower import Flower

_PAUSE = 0.25  # seconds between looks for a task
_QUIET = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
# `flower-supernode`, made to end with this process however that ends.
_SUPERNODE = """
from flwr.supercore.app_utils import start_parent_process_monitor
from flwr.supernode.cli import flower_supernode
start_parent_process_monitor({parent})
flower_supernode()
"""


def serve(flower: "Flower", app: ClientApp) -> None:
    with ExitStack() as stack:
        # Without the secret, any user of this machine could take the site's messages.
        secret = Path(stack.enter_context(TemporaryDirectory()), "secret")
        secret.write_bytes(secrets.token_bytes(32))
        port = _free_port()
        node = subprocess.Popen(
            [sys.executable, "-c", _SUPERNODE.format(parent=os.getpid()), *_options(flower, port, secret)],
            env={"FLWR_LOG_LEVEL": "WARNING"} | os.environ | _QUIET,
            stdin=subprocess.DEVNULL,
        )
        stack.callback(node.wait)
        stack.callback(node.terminate)
        task_client = stack.enter_context(closing(TaskClient(f"127.0.0.1:{port}", False, None, secret.read_bytes())))
        while node.poll() is None:
            time.sleep(_PAUSE)
            offer = None
            with suppress(httpx.TransportError):  # it is starting, or ending
                offer = task_client.next_task(TaskType.CLIENT_APP)
            if offer:
                with task_client.working_on(offer.token) as client:
                    _answer(client, app)
    raise HedgerowError("the site's SuperNode has stopped; its messages are above")


def _options(flower: "Flower", port: int, secret: Path) -> list[str]:
    options = {
        "--superlink": flower.address,
        "--isolation": "process",
        "--host": "127.0.0.1",
        "--port": port,
        "--superexec-auth-secret-file": secret,
        "--root-certificates": flower.root_certificates,
        "--auth-supernode-private-key": flower.node_key,
    }
    given = [f"{name}={value}" for name, value in options.items() if value is not None]
    return given if flower.encrypted else [*given, "--insecure"]


def _answer(client: RuntimeHttpClient, app: ClientApp) -> None:
    message, context, _, _ = pull_task_input(client)
    if message.metadata.message_type == "query":
        reply = app(message, context)
    else:  # the SuperNode waits for a reply to every message
        reply = Message(Error(ErrorCode.UNKNOWN, "this node is a hedgerow site"), reply_to=message)
    push_message(client, reply, context)


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])
