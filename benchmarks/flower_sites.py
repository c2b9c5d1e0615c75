"""adult dealt evenly to sites: the accuracy of shared noise and of local noise, and what a round trip costs.

python benchmarks/flower_sites.py accuracy --data DIR [--sites 10 25] [--seeds 5] [--processes]
python benchmarks/flower_sites.py trips --data DIR [--sites 3] [--seeds 5] [--processes] [--latency MS]

The sites run in this process, or with --processes each in its own, behind a real SuperLink on loopback.
`trips` times a default fit with sets and metrics at epsilon 1. --latency delays each call of a site by so long.
"""

import argparse
import asyncio
import itertools
import json
import tempfile
import threading
import time
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import hedgerow
from hedgerow.site import Rehearsal, Site, public_key
from hedgerow_plugins.backends.flower import connections

PRIVACY = {"epsilon": 0.3, "delta": 1e-5}


def delayed(address: str, seconds: float) -> str:
    """The address of a relay to this one on loopback, through which a call and its answer take so much longer."""
    loop = asyncio.new_event_loop()

    async def carry(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            while piece := await reader.read(2**20):
                loop.call_later(seconds / 2, writer.write, piece)
        loop.call_later(seconds, writer.close)

    async def relay(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        answers, calls = await asyncio.open_connection(*address.split(":"))
        await asyncio.gather(carry(reader, calls), carry(answers, writer))

    server = loop.run_until_complete(asyncio.start_server(relay, "127.0.0.1"))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    return f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


@contextmanager
def federation(
    train: pl.DataFrame, data: dict, count: int, honest: int, processes: bool, latency: float = 0.0
) -> Iterator[Callable]:
    """A function that fits the default model across so many sites."""
    names = [f"site {number}" for number in range(count)]
    with tempfile.TemporaryDirectory() as temporary, ExitStack() as stack:
        folder, backend, sites = Path(temporary), {"use": "flower", "sites": names, "patience": 900}, []
        peers = {name: public_key(folder / f"{name}.ledger") for name in names}
        terms = {"data": data, "privacy": {"epsilon": 10.0}, "honest_sites": honest, "peers": peers}
        rehearsal = stack.enter_context(Rehearsal(folder)) if processes else None
        if rehearsal and latency:
            terms["backend"] = {"address": delayed(rehearsal.address, latency / 1000)}
        for number, name in enumerate(names):
            train.gather_every(count, number).write_csv(table := folder / f"{name}.csv")
            if rehearsal:
                rehearsal.start_site(name, table, terms)
                backend["address"] = rehearsal.address
            else:
                own = {"name": name, "table": str(table), "ledger": f"{name}.ledger"}
                (folder / "terms.json").write_text(json.dumps(terms | own))
                sites.append(stack.enter_context(Site.open(folder / "terms.json")))
        spec = {"data": data, "privacy": PRIVACY, "backend": backend}
        yield lambda seed=0, **sections: hedgerow.build(spec | {"seed": seed} | sections).fit(sites or None)


def split(table: pl.DataFrame, seed: int) -> list[pl.DataFrame]:
    order = np.random.default_rng(seed).permutation(len(table))
    return [table[part] for part in np.split(order, [int(0.8 * len(table))])]


def accuracy(table: pl.DataFrame, data: dict, options: argparse.Namespace) -> None:
    results: dict[str, list[float]] = {}
    for seed in range(options.seeds):
        train, test = split(table, seed)
        models = {"pooled": hedgerow.build({"data": data, "privacy": PRIVACY, "seed": seed}).fit(train)}
        for count in options.sites:
            for noise, honest in (("shared", count), ("local", 1)):
                with federation(train, data, count, honest, options.processes) as fit:
                    models[f"{count} sites, {noise} noise"] = fit(seed)
        for name, model in models.items():
            results.setdefault(name, []).append(model.evaluate(test)["auc"])
        print(f"seed {seed}:", *(f"{each[-1]:.4f}" for each in results.values()), flush=True)
    for name, aucs in results.items():
        print(f"{name:24} AUC {np.mean(aucs):.4f}, from {min(aucs):.4f} to {max(aucs):.4f}")


def trips(table: pl.DataFrame, data: dict, options: argparse.Namespace) -> None:
    ask, read = connections.Connections.ask, connections._read
    sections = {"privacy": {"epsilon": 1.0}, "conformal": {}, "evaluation": {}}
    for count, seed in itertools.product(options.sites, range(options.seeds)):
        (train, test), seconds, requests, replies = split(table, seed), [], [], []

        def timed(self, request, resolver, seconds=seconds, requests=requests):
            started, answer = time.perf_counter(), ask(self, request, resolver)
            seconds.append(time.perf_counter() - started)
            requests.append(len(request))
            return answer

        def measured(text, resolver, replies=replies):
            replies.append(len(text))
            return read(text, resolver)

        with (
            federation(train, data, count, count, options.processes, options.latency) as fit,
            patch.object(connections.Connections, "ask", timed),
            patch.object(connections, "_read", measured),
        ):
            model = fit(seed, **sections)
        pooled = hedgerow.build({"data": data, "seed": seed} | sections).fit(train)
        # The greeting waits for the sites to start.
        print(
            f"{count} sites: {len(seconds)} round trips in {sum(seconds[1:]):.1f} s, "
            f"median {np.median(seconds[1:]):.3f} s; "
            f"AUC {model.evaluate(test)['auc']:.4f}, pooled {pooled.evaluate(test)['auc']:.4f}. "
            f"To each site {np.mean(requests) / 1e3:.1f} kB a trip (most {max(requests) / 1e3:.0f}), "
            f"and back {np.mean(replies) / 1e3:.1f} kB (most {max(replies) / 1e3:.0f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["accuracy", "trips"])
    parser.add_argument("--data", type=Path, required=True, help="a folder with adult.csv.gz and adult.toml")
    parser.add_argument("--sites", type=int, nargs="+")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--processes", action="store_true")
    parser.add_argument("--latency", type=float, default=0.0)
    options = parser.parse_args()
    options.sites = options.sites or ([10, 25] if options.measure == "accuracy" else [3])
    data = tomllib.loads((options.data / "adult.toml").read_text())["data"]
    {"accuracy": accuracy, "trips": trips}[options.measure](pl.read_csv(options.data / "adult.csv.gz"), data, options)


if __name__ == "__main__":
    main()
