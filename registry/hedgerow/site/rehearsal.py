"""A whole federation on this machine's loopback, to try a spec before real sites spend their budgets on it."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from hedgerow.files.documents import PathLike, as_path
from hedgerow.site.masks import public_key
from hedgerow_core import HedgerowError

_LINK = "superlink"
_QUIET = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1"}
# A command, made to end with this process however that ends: its standard input is a pipe from here.
_COMMAND = """
import os, signal, threading
threading.Thread(target=lambda: (os.read(0, 1), os.kill(os.getpid(), signal.SIGTERM)), daemon=True).start()
from {module} import {function} as main
raise SystemExit(main())
"""


class Rehearsal:
    """A real SuperLink, and real sites as they are started. Their files and logs go in `folder`.

    It is a context, at whose end all that it started is stopped. `options` go to `flower-superlink`.
    """

    def __init__(self, folder: PathLike, options: Sequence[str] = ("--insecure", "--isolation", "process")) -> None:
        if find_spec("flwr") is None:
            raise HedgerowError("a rehearsal needs flwr: pip install 'hedgerow[flower]'")
        self.folder, self._options = Path(folder).resolve(), options
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self.address = f"127.0.0.1:{self._port}"

    def __enter__(self) -> Self:
        self.folder.mkdir(parents=True, exist_ok=True)
        options = ["--host", "127.0.0.1", "--port", str(self._port), "--disable-runtime-dependency-installation"]
        link = self.run(_LINK, "flwr.superlink.cli:flower_superlink", [*options, *self._options])
        while link.poll() is None:
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", self._port)):
                    return self
            time.sleep(0.1)
        raise HedgerowError(f"the SuperLink did not start:\n{self.log(_LINK)[-2000:]}")

    def __exit__(self, *_: object) -> None:
        self.stop(*self.processes.keys() - {_LINK})
        self.stop(*self.processes)

    def peers(self, names: Iterable[str]) -> dict[str, str]:
        """The public keys of the sites with these `names`, for `peers` in the terms of each."""
        return {name: public_key(self.folder / f"{name}.ledger") for name in names}

    def start_site(self, name: str, table: PathLike, terms: Mapping[str, Any]) -> None:
        """Run `hedgerow site`. `terms` needs `data` and `privacy`. A site that starts again finds its ledger."""
        path = self.folder / f"{name}.json"
        backend = {"use": "flower", "address": self.address, **terms.get("backend", {})}
        place = {"name": name, "table": str(as_path(table).absolute()), "ledger": f"{name}.ledger"}
        path.write_text(json.dumps({**place, **terms, "backend": backend}), encoding="utf-8")
        self.run(name, "hedgerow.cli:main", ["site", str(path)])

    def run(self, name: str, entry_point: str, arguments: Sequence[str]) -> "subprocess.Popen[bytes]":
        """Start a command, given as module:function, whose output goes to the log of this name."""
        module, function = entry_point.split(":")
        script = _COMMAND.format(module=module, function=function)
        # Flower starts its own commands by name.
        path = os.pathsep.join([os.path.dirname(sys.executable), os.environ.get("PATH", "")])
        environment = os.environ | _QUIET | {"FLWR_HOME": str(self.folder / "flwr"), "PATH": path}
        environment["no_proxy"] = environment["NO_PROXY"] = "*"  # all of it is on loopback
        with (self.folder / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                [sys.executable, "-c", script, *arguments],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=environment,
            )
        return self.processes[name]

    def stop(self, *names: str) -> None:
        """End the processes that were started under these names."""
        processes = [self.processes.pop(name) for name in names]
        for process in processes:
            process.terminate()
        for process in processes:
            try:
                process.communicate(timeout=20)
            except subprocess.TimeoutExpired:
                process.kill()
                process.communicate()

    def log(self, name: str) -> str:
        """What the process of this name has printed."""
        return (self.folder / f"{name}.log").read_text(errors="replace")
