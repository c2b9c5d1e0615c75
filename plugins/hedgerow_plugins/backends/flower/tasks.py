"""Taking tasks from a SuperLink or SuperNode that runs with `--isolation process`, in place of Flower's SuperExec.

SuperExec would install the run's app bundle and run the code in it. Here the bundle is never opened.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import httpx
from flwr.common.constant import SubStatus
from flwr.proto.runtime_pb2 import AcquireTaskRequest, PushTaskOutputRequest
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.runtime import RuntimeHttpClient


class TaskClient:
    """The Runtime API at one address. Its clients do not retry: a lost server is an error, never a hang."""

    def __init__(self, address: str, encrypted: bool, certificates: bytes | None, secret: bytes | None) -> None:
        self._server = address, not encrypted, certificates
        methods = ["/flwr.proto.Runtime/AcquireTask"]
        signer = [SuperExecAuthHttpInterceptor(master_secret=secret, protected_methods=methods)] if secret else []
        self._client = RuntimeHttpClient.from_server_address(*self._server, signer)

    def next_task(self, kind: str) -> Any:
        """A waiting task with its token, or None."""
        offer = self._client.AcquireTask(AcquireTaskRequest(supported_task_types=[kind]))
        return offer if offer.token else None

    @contextmanager
    def working_on(self, token: str) -> Iterator[RuntimeHttpClient]:
        with RuntimeHttpClient.from_server_address(*self._server, [RuntimeTokenHttpInterceptor(token)]) as client:
            heartbeat = HeartbeatSender(make_task_heartbeat_fn_http(client))
            heartbeat.start()
            outcome = SubStatus.FAILED
            try:
                yield client
                outcome = SubStatus.COMPLETED
            finally:
                # In this order, since a heartbeat for a finished task interrupts the process.
                if heartbeat.is_running:
                    heartbeat.stop()
                with suppress(httpx.HTTPError):
                    client.PushTaskOutput(PushTaskOutputRequest(sub_status=outcome))

    def close(self) -> None:
        self._client.close()
