"""A large Parquet dataset on Dask workers with capped memory: time, memory, and the cost of a round trip.

python benchmarks/dask_scale.py --folder DIR [--rows 30000000] [--workers 1 2] [--memory 4] [--users]
"""

import argparse
import resource
import time
from pathlib import Path

import dask
import numpy as np
import polars as pl
import psutil

import hedgerow
from hedgerow_plugins.backends.dask import cluster

FEATURES = [f"x{j}" for j in range(28)]
FILE_ROWS = 1_000_000
USERS = 10_000_000  # each one's rows are spread over the files
PROJECTED_WORKERS = 100


def generate(rows: int, seed: int) -> pl.DataFrame:
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((len(FEATURES), rows), np.float32)
    odds = X[0] + X[1] * X[2] + np.abs(X[3]) - 0.8 + 0.3 * X[4:10].sum(axis=0)
    y, users = (rng.logistic(size=rows) < odds).astype(np.int8), rng.integers(0, USERS, rows)
    return pl.DataFrame(dict(zip(FEATURES, X, strict=True)) | {"y": y, "user": users})


def dataset(folder: Path, rows: int) -> Path:
    """Written once, and kept for later runs."""
    folder = folder / f"{rows}-rows-with-users"
    folder.mkdir(parents=True, exist_ok=True)
    for number, first in enumerate(range(0, rows, FILE_ROWS)):
        if not (path := folder / f"{number:05}.parquet").exists():
            part = generate(min(FILE_ROWS, rows - first), number)
            part.write_parquet(path.with_suffix(".tmp"), compression="lz4", row_group_size=250_000)
            path.with_suffix(".tmp").rename(path)
    return folder


def spec(options: argparse.Namespace, address: str, trees: int) -> dict:
    features = {name: {"min": -5, "max": 5} for name in FEATURES}
    return {
        "data": {"target": "y", "classes": [0, 1], "features": features, "user": "user" if options.users else None},
        "privacy": {"epsilon": 1.0, "delta": 1e-9, "noise_seed": 0},
        "model": {"grower": options.grower, "trees": trees},
        "conformal": {"alpha": 0.1},
        "backend": {"use": "dask", "address": address},
    }


def measure(options: argparse.Namespace, table: Path, workers: int) -> float:
    memory = options.memory / workers
    with cluster.start(workers, f"{memory}GB") as client:
        key, certificate = client.security.tls_client_key, client.security.tls_client_cert
        tls = {"ca-file": certificate, "client.cert": certificate, "client.key": key}
        dask.config.set({f"distributed.comm.tls.{name}": value for name, value in tls.items()})  # each fit joins it
        address, started = client.scheduler.address, set(client.nthreads())
        hedgerow.build(spec(options, address, 2)).fit(generate(20_000, 0))  # loads the kernels
        marks = []

        def mark(stage: str, done: float) -> None:
            # The scheduler's thread also does the client's sending, and loopback counts each hop of a message.
            sent = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
            marks.append((time.perf_counter(), client.run_on_scheduler(time.thread_time), sent))

        start = time.perf_counter()
        model = hedgerow.build(spec(options, address, options.trees)).fit(table, progress=mark)
        seconds = time.perf_counter() - start
        peak = max(client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss).values()) * 1024 / 1e9
        restarted = len(started - set(client.nthreads()))
    wall, scheduler, sent = np.diff(marks, axis=0).mean(axis=0)
    result, times = model.evaluate(generate(200_000, 10**6)), PROJECTED_WORKERS / workers
    print(f"{workers} worker(s) of {memory:g} GB: {seconds:.1f} s, of which loading {marks[0][0] - start:.1f} s")
    print(f"  peak memory of a worker {peak:.2f} GB, {restarted} restarted")
    print(f"  AUC {result['auc']:.4f}, coverage {result['coverage']:.4f}, {len(marks)} round trips")
    print(f"  a round trip: {wall:.2f} s, {scheduler * 1e3:.1f} ms of scheduler time, {sent / 1e3:.0f} kB")
    print(
        f"  projected to {PROJECTED_WORKERS} workers with as many rows each: "
        f"{scheduler * times:.2f} s of scheduler time, {sent * times / 1e6:.1f} MB"
    )
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--folder", type=Path, required=True, help="where the generated files are kept")
    parser.add_argument("--rows", type=int, default=30_000_000)
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--memory", type=float, default=4, help="GB for all workers together")
    parser.add_argument("--users", action="store_true", help="name a user column, so that the rows are shuffled")
    parser.add_argument("--grower", default="greedy")
    parser.add_argument("--trees", type=int, default=10)
    options = parser.parse_args()
    table = dataset(options.folder, options.rows)
    seconds = [measure(options, table, workers) for workers in options.workers]
    for workers, each in zip(options.workers[1:], seconds[1:], strict=True):
        print(f"{workers} workers are {seconds[0] / each:.2f} times as fast as {options.workers[0]}")


if __name__ == "__main__":
    main()
