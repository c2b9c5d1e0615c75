"""All that hedgerow takes from Flower's private modules, which may change in any release. Its version is pinned."""

import hashlib
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

import httpx
from flwr.app import Error, Message
from flwr.app.message import remove_content_from_message
from flwr.cli.build import build_fab_from_files
from flwr.common.constant import HEARTBEAT_MIN_INTERVAL, ErrorCode, SubStatus
from flwr.common.serde import message_from_proto, message_to_proto
from flwr.proto import control_pb2, fab_pb2, fleet_pb2, heartbeat_pb2, message_pb2, node_pb2, runtime_pb2
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.inflatable import inflatable_object, inflatable_protobuf_utils, inflatable_utils
from flwr.supercore.interceptors import RuntimeTokenHttpInterceptor, SuperExecAuthHttpInterceptor
from flwr.supercore.primitives.asymmetric import public_key_to_bytes
from flwr.supercore.retry import RetryInvoker, exponential
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.supercore.task_identity import TaskIdentity
from flwr.supernode.fleet_http_client import FleetHttpClient
from flwr.supernode.node_auth_http_interceptor import NodeAuthHttpInterceptor

from hedgerow_core import HedgerowError

if TYPE_CHECKING:
    from hedgerow_plugins.backends.flower import Flower

# The whole app bundle. It holds no code: it names what is installed.
BUNDLE = """
[project]
name = "hedgerow"
version = "1.0.0"

[tool.flwr.app]
publisher = "hedgerow"
components = { serverapp = "hedgerow.flower:server_app", clientapp = "hedgerow.flower:client_app" }
"""
TransferError = (inflatable_utils.ObjectPullError, inflatable_utils.ObjectPushError)
_TRIES = 4  # for each call to a SuperLink that has stopped answering
_SMALL = 2**16  # bytes that no proxy refuses


class _Endpoint:
    """One node's end of the SuperLink. A message is announced first, and its parts follow as objects."""

    def __init__(self, client: Any, node_id: int, patience: float) -> None:
        self._client, self._node, self._patience = client, node_pb2.Node(node_id=node_id), patience

    def _announce(self, messages: Iterable[Message]) -> tuple[dict[str, Any], dict[str, bytes]]:
        """The fields of a request that announces the messages, and their objects by id."""
        protos, trees = [], []
        objects: dict[str, Any] = {}
        with inflatable_object.no_object_id_recompute():
            for message in messages:
                vars(message.metadata)["_message_id"] = message.object_id
                protos.append(message_to_proto(remove_content_from_message(message)))
                trees.append(inflatable_object.get_object_tree(message))
                objects |= inflatable_object.get_all_nested_objects(message)
            contents = {name: part.deflate() for name, part in objects.items()}
        return {"messages_list": protos, "message_object_trees": trees}, contents

    def _push(self, run: int, response: Any, contents: dict[str, bytes]) -> None:
        make = inflatable_protobuf_utils.make_push_object_fn_protobuf
        push = make(self._client.PushObject, self._node, run, response.session_id)
        for name in response.objects_to_push:
            push(name, contents[name])

    def _pull(self, proto: Any, tree: Any) -> Message:
        """Flower's own clients wait a second for an object that is still on its way."""
        run, name = proto.metadata.run_id, proto.metadata.message_id
        contents = inflatable_utils.pull_objects(
            [part.object_id for part in inflatable_object.iterate_object_tree(tree)],
            inflatable_protobuf_utils.make_pull_object_fn_protobuf(self._client.PullObject, self._node, run),
            max_concurrent_pulls=1,
            max_time=self._patience,
            max_tries_per_object=None,
            initial_backoff=0.005,
            backoff_cap=0.5,
        )
        self._client.ConfirmMessageReceived(
            message_pb2.ConfirmMessageReceivedRequest(node=self._node, run_id=run, message_object_id=name)
        )
        message: Message = inflatable_utils.inflate_object_from_contents(name, contents)
        vars(message.metadata)["_message_id"] = name
        return message


class RunGrid(_Endpoint):
    """The coordinator's end, with the three methods of Flower's `Grid` that a fit calls."""

    def get_node_ids(self) -> list[int]:
        return [node.node_id for node in self._client.GetNodes(runtime_pb2.GetNodesRequest()).nodes]

    def push_messages(self, messages: list[Message]) -> list[str]:
        fields, contents = self._announce(messages)
        response = self._client.PushMessages(runtime_pb2.PushAppMessagesRequest(**fields))
        self._push(messages[0].metadata.run_id, response, contents)
        return list(response.message_ids)

    def pull_messages(self, names: list[str]) -> Iterator[Message]:
        response = self._client.PullMessages(runtime_pb2.PullAppMessagesRequest(message_ids=names))
        for proto, tree in zip(response.messages_list, response.message_object_trees, strict=True):
            try:
                yield self._pull(proto, tree)
            except inflatable_utils.ObjectPullError:
                lost = Error(ErrorCode.MESSAGE_UNAVAILABLE, "only a part of its reply came")
                yield Message(error=lost, metadata=message_from_proto(proto).metadata)


class FleetNode(_Endpoint):
    """A site's end, in place of a SuperNode. It never fetches a run's app bundle, so it can run no code from one."""

    _largest = _SMALL  # of the objects that went through

    def receive(self) -> Message | None:
        response = self._client.PullMessages(fleet_pb2.PullMessagesRequest(node=self._node))
        return (
            self._pull(response.messages_list[0], response.message_object_trees[0]) if response.messages_list else None
        )

    def send(self, reply: Message) -> bool:
        """False if the reply is too large, and another may then be sent in its place."""
        (fields, contents), run = self._announce([reply]), reply.metadata.run_id
        name = max(contents, key=lambda name: len(contents[name]))
        if len(contents[name]) > self._largest:
            # An announced reply cannot be replaced, so its size is tried first. The SuperLink drops the object.
            early = {"node": self._node, "run_id": run, "object_id": name, "object_content": contents[name]}
            try:
                self._client.PushObject(message_pb2.PushObjectRequest(**early))
            except httpx.HTTPStatusError as error:
                if error.response.status_code == httpx.codes.REQUEST_ENTITY_TOO_LARGE:
                    return False
                raise
            self._largest = len(contents[name])
        self._push(run, self._client.PushMessages(fleet_pb2.PushMessagesRequest(node=self._node, **fields)), contents)
        return True


@contextmanager
def started_run(flower: "Flower", secret: bytes | None) -> Iterator[RunGrid]:
    """Start a run, and be its ServerApp. Only this run has its bundle's hash, so no other can be claimed by mistake."""
    bundle, _ = build_fab_from_files({"pyproject.toml": f'{BUNDLE}config.run = "{secrets.token_hex(16)}"\n'.encode()})
    fab = fab_pb2.Fab(hash_str=hashlib.sha256(bundle).hexdigest(), content=bundle)
    with _connect(ControlHttpClient, flower) as control:
        control.StartRun(control_pb2.StartRunRequest(fab=fab))
    methods = ["/flwr.proto.Runtime/AcquireTask"]
    signers = [SuperExecAuthHttpInterceptor(master_secret=secret, protected_methods=methods)] if secret else []
    with _connect(RuntimeHttpClient, flower, *signers) as runtime:
        token = runtime.AcquireTask(runtime_pb2.AcquireTaskRequest(agentapp_fab_hashes=[fab.hash_str])).token
    if not token:
        raise HedgerowError("another process took this fit's run; start the SuperLink with --isolation process")
    retries = _retries()
    with _connect(RuntimeHttpClient, flower, RuntimeTokenHttpInterceptor(token), retries=retries) as client:
        task, outcome = client.PullTaskInput(runtime_pb2.PullTaskInputRequest()), SubStatus.FAILED
        TaskIdentity.task_id, TaskIdentity.run_id = task.task_id, task.run.run_id
        TaskIdentity.node_id = task.context.node_id
        try:
            with _heartbeat(lambda: client.SendTaskHeartbeat(runtime_pb2.SendTaskHeartbeatRequest())):
                yield RunGrid(client, task.context.node_id, flower.patience)
            outcome = SubStatus.COMPLETED
        finally:
            retries.max_tries = 1
            _try(client.PushTaskOutput, runtime_pb2.PushTaskOutputRequest(sub_status=outcome))


@contextmanager
def joined_node(flower: "Flower", key: Any, register: bool) -> Iterator[FleetNode]:
    """Come online under this private `key`. A SuperLink without node authentication lets a node `register` itself."""
    public, interval = public_key_to_bytes(key.public_key()), HEARTBEAT_MIN_INTERVAL
    with ExitStack() as stack:
        client = stack.enter_context(_connect(FleetHttpClient, flower, NodeAuthHttpInterceptor(key, key.public_key())))
        if register:
            node_id = client.RegisterNode(fleet_pb2.RegisterNodeFleetRequest(public_key=public)).node_id
            stack.callback(_try, client.UnregisterNode, fleet_pb2.UnregisterNodeFleetRequest(node_id=node_id))
        node_id = client.ActivateNode(
            fleet_pb2.ActivateNodeRequest(public_key=public, heartbeat_interval=interval)
        ).node_id
        stack.callback(_try, client.DeactivateNode, fleet_pb2.DeactivateNodeRequest(node_id=node_id))
        beat = heartbeat_pb2.SendNodeHeartbeatRequest(node=node_pb2.Node(node_id=node_id), heartbeat_interval=interval)
        stack.enter_context(_heartbeat(lambda: client.SendNodeHeartbeat(beat)))
        client._retry_invoker = retries = _retries()
        stack.callback(setattr, retries, "max_tries", 1)
        yield FleetNode(client, node_id, flower.patience)


def _connect(kind: Any, flower: "Flower", *interceptors: Any, retries: Any = None) -> Any:
    client = kind(flower.url, interceptors=interceptors, verify=False, retry_invoker=retries)
    client._client.close()
    client._client = flower.http_client()  # Flower's own would send loopback calls to HTTP_PROXY
    return client


def _retries() -> Any:
    return RetryInvoker(exponential, httpx.TransportError, max_tries=_TRIES, max_time=None)


@contextmanager
def _heartbeat(beat: Callable[[], object]) -> Iterator[None]:
    """Flower's own sender interrupts the process when a beat is refused. Here the next call fails instead."""
    stopped = threading.Event()

    def keep_beating() -> None:
        while not stopped.wait(HEARTBEAT_MIN_INTERVAL / 2):
            _try(beat)

    (thread := threading.Thread(target=keep_beating, daemon=True)).start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def _try(call: Callable[..., object], *arguments: Any) -> None:
    with suppress(httpx.HTTPError):
        call(*arguments)
