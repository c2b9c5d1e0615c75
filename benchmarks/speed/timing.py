"""Timing two things side by side."""

import subprocess
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

TURN = 0.05  # seconds


class Result(NamedTuple):
    case: str
    ours: float
    peer: str
    theirs: float
    note: str = ""


def race(*runners: Callable[[], object], patience: float = 1.0) -> list[float]:
    """Each runner's best wall time. They take turns, so that a busy spell slows all alike.

    A turn outlasts the threads of the last runner, which go on spinning for some milliseconds.
    """
    best, start = [float("inf")] * len(runners), time.perf_counter()
    while time.perf_counter() - start < patience * len(runners):
        for index, run in enumerate(runners):
            end = time.perf_counter() + TURN
            while (began := time.perf_counter()) < end:
                run()
                best[index] = min(best[index], time.perf_counter() - began)
    return best


def process(*command: object) -> Callable[[], object]:
    return lambda: subprocess.run([str(word) for word in command], check=True, capture_output=True)


def fastest(names: Sequence[str], times: Sequence[float]) -> tuple[str, float]:
    return min(zip(names, times, strict=True), key=lambda pair: pair[1])


def seconds(value: float) -> str:
    unit, scale = next(step for step in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 0)) if value >= step[1])
    return f"{value / (scale or 1e-9):.3g} {unit}"


def row(result: Result) -> str:
    ratio = result.theirs / result.ours
    shown = f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"
    cells = result.case, seconds(result.ours), f"{result.peer}: {seconds(result.theirs)}", shown
    return "| " + " | ".join([*cells, result.note]) + " |"
