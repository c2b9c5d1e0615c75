"""Starting a cluster on this machine, and joining one."""

import json
import logging
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
from dask.utils import parse_bytes
from distributed import Client, LocalCluster, Security
from distributed.client import ClosedClientError
from distributed.comm import CommClosedError

from hedgerow_core import HedgerowError
from hedgerow_plugins.backends.dask.memory import MACHINE_MEMORY
from hedgerow_plugins.kernels.threads import all_cores

_LEAST_MEMORY = 500_000_000  # its imports take most of this
_LOOPBACK = {"protocol": "tls", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
# Moving a partition costs more than any wait for it.
_SCHEDULER = {
    "distributed.scheduler.work-stealing": False,
    "distributed.scheduler.active-memory-manager.start": False,
    "distributed.scheduler.http.routes": [],
}
# Partitions keep themselves within the limit, which costs less than being spilled.
_WORKER = {
    "DASK_DISTRIBUTED__WORKER__MEMORY__TARGET": "False",
    "DASK_DISTRIBUTED__WORKER__MEMORY__SPILL": "False",
    "DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE": "False",
    "DASK_DISTRIBUTED__P2P__COMM__BUFFER": "32 MiB",  # the shuffle by user would take a gigabyte
    "DASK_DISTRIBUTED__P2P__STORAGE__BUFFER": "32 MiB",
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
    "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    "DASK_LOGGING__DISTRIBUTED": "error",
    # Dask has freed memory given back at once, so that every temporary array faults its pages in again.
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_ARENA_MAX": "1",
    "ARROW_DEFAULT_MEMORY_POOL": "system",  # Arrow's own would keep what reading took
    "POLARS_MAX_THREADS": "1",
}


@contextmanager
def join(address: str, security: Any = None) -> Iterator[Any]:
    try:
        client = Client(address, set_as_default=False, security=security)
    except (OSError, ValueError) as error:
        raise HedgerowError(f"no Dask scheduler answers at {address}: {error}") from None
    with client:
        try:
            yield client
        except (CancelledError, CommClosedError, ClosedClientError) as error:
            raise HedgerowError(f"the Dask cluster at {address} was lost: {error}") from None


@contextmanager
def start(workers: int | None, memory: str | None) -> Iterator[Any]:
    """A scheduler in this process, and workers that end with it.

    All listen on loopback only, and take no connection without a key that is made for this cluster: a task is code,
    and any user of the machine can reach loopback.
    """
    workers = workers or all_cores()
    try:
        limit = MACHINE_MEMORY // workers if memory is None else parse_bytes(memory)
    except ValueError:
        raise HedgerowError(f'backend.memory: expected a size such as "2GB", got {memory!r}') from None
    if limit < _LEAST_MEMORY:
        raise HedgerowError("backend.memory: each worker needs at least 500MB; set more memory, or fewer workers")
    with ExitStack() as stack:
        folder = stack.enter_context(
            TemporaryDirectory(prefix="hedgerow-dask-", dir=dask.config.get("temporary-directory"))
        )
        stack.enter_context(dask.config.set(_SCHEDULER))
        security = Security.temporary()
        scheduler = LocalCluster(
            n_workers=0,
            silence_logs=logging.ERROR,
            scheduler_kwargs={"dashboard": False},
            security=security,
            **_LOOPBACK,
        )
        stack.enter_context(scheduler)
        options = {"nthreads": 1, "memory_limit": limit, "local_directory": folder, "death_timeout": 60}
        nannies = {n: {"cls": "distributed.Nanny", "opts": options | _LOOPBACK} for n in range(workers)}
        # A command of their own: multiprocessing would run the user's script again in each worker.
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", "spec", scheduler.scheduler_address, "--spec", json.dumps(nannies)],
            env=_WORKER
            | os.environ
            | _credentials(security, Path(folder))
            | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            stdin=subprocess.DEVNULL,
        )
        stack.callback(process.wait)
        stack.callback(process.terminate)
        client = stack.enter_context(join(scheduler.scheduler_address, security))
        while len(client.nthreads()) < workers:
            if process.poll() is not None:
                raise HedgerowError("the Dask workers failed to start; their messages are above")
            time.sleep(0.05)
        yield client


def _credentials(security: Any, folder: Path) -> dict[str, str]:
    """The workers' settings for TLS. Only this user may open the folder."""
    (key := folder / "key.pem").write_text(security.tls_worker_key)
    (certificate := folder / "certificate.pem").write_text(security.tls_worker_cert)
    files = {"CA_FILE": certificate, "WORKER__CERT": certificate, "WORKER__KEY": key}
    settings = {f"DASK_DISTRIBUTED__COMM__TLS__{name}": str(file) for name, file in files.items()}
    return settings | {"DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True"}
