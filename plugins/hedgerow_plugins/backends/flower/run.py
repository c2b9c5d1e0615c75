"""Starting a run on a SuperLink, and being its ServerApp."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import httpx
from flwr.cli.build import build_fab_from_files
from flwr.common.serde import run_from_proto
from flwr.proto.control_pb2 import StartRunRequest
from flwr.proto.fab_pb2 import Fab
from flwr.proto.runtime_pb2 import PullTaskInputRequest
from flwr.serverapp import Grid
from flwr.supercore.constant import TaskType
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.task_identity import TaskIdentity
from flwr.superlink.grid import HttpGrid

from hedgerow_core import HedgerowError
from hedgerow_plugins.backends.flower.tasks import TaskClient

if TYPE_CHECKING:
    from hedgerow_plugins.backends.flower import Flower

# The whole app bundle. It holds no code: it names what is installed.
_BUNDLE = b"""
[project]
name = "hedgerow"
version = "1.0.0"

[tool.flwr.app]
publisher = "hedgerow"
components = { serverapp = "hedgerow.flower:server_app", clientapp = "hedgerow.flower:client_app" }
"""
_TRIES = 4  # for each call to a SuperLink that has stopped answering


@contextmanager
def running(flower: "Flower") -> Iterator[Grid]:
    certificates, secret = _read(flower.root_certificates), _read(flower.secret_file)
    token = None
    try:
        with ExitStack() as stack:
            task_client = stack.enter_context(
                closing(TaskClient(flower.address, flower.encrypted, certificates, secret))
            )
            token = _claim(task_client, _start(flower, certificates))
            client = stack.enter_context(task_client.working_on(token))
            task = client.PullTaskInput(PullTaskInputRequest())
            TaskIdentity.task_id, TaskIdentity.run_id = task.task_id, task.run.run_id
            TaskIdentity.node_id = task.context.node_id
            grid = stack.enter_context(
                closing(HttpGrid(flower.address, not flower.encrypted, certificates, token=token))
            )
            grid.set_run(run_from_proto(task.run))
            # As it comes, the grid retries for ever, and interrupts this process if its run is stopped.
            grid._retry_invoker.max_tries = _TRIES
            grid._retry_invoker.should_giveup = lambda error: isinstance(error, httpx.HTTPStatusError)
            yield grid
    except httpx.HTTPStatusError as error:
        hint = "it has restarted or stopped this run" if token else "check backend.secret_file"
        raise HedgerowError(
            f"the SuperLink at {flower.address} refuses ({error.response.status_code}); {hint}"
        ) from None
    except httpx.HTTPError as error:
        raise HedgerowError(f"cannot reach the SuperLink at {flower.address}: {error}") from None


def _start(flower: "Flower", certificates: bytes | None) -> int:
    bundle, _ = build_fab_from_files({"pyproject.toml": _BUNDLE})
    with ControlHttpClient.from_server_address(flower.address, not flower.encrypted, certificates, []) as control:
        fab = Fab(hash_str=hashlib.sha256(bundle).hexdigest(), content=bundle)
        return int(control.StartRun(StartRunRequest(fab=fab)).run_id)


def _claim(task_client: TaskClient, run: int) -> str:
    """Tasks come oldest first, and those of runs that were abandoned before they began lapse."""
    while offer := task_client.next_task(TaskType.SERVER_APP):
        if offer.task.run_id == run:
            return str(offer.token)
    raise HedgerowError("another process took this fit's run; start the SuperLink with --isolation process")


def _read(path: str | None) -> bytes | None:
    try:
        return None if path is None else Path(path).expanduser().read_bytes()
    except OSError as error:
        raise HedgerowError(f"cannot read {path}: {error.strerror}") from None
