"""Refit the table in growers/smooth/plan.py, or measure what each constant of `smooth` and `hybrid` is worth.

Both compare pairs of fits that share a split and a noise seed, on the development tables and on seeds that the
benchmark does not use. Single fits are noisy, so it takes hours to settle the table, and minutes to see a large effect.
"""

import argparse
import functools
import importlib
import itertools
import math
import pkgutil
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from unittest import mock

import numpy as np
from tables import CONTESTED, DEVELOPMENT, Table, load, show

from hedgerow_plugins.growers import smooth
from hedgerow_plugins.growers.smooth import plan
from hedgerow_plugins.learners import hybrid

Change = AbstractContextManager[object]
EPSILONS = (0.05, 0.1, 0.3, 1.0, 3.0, 10.0)
SPREAD, RATE = 0.35, 0.01  # of a perturbation, and of a step, in the settings' logarithms
FACTOR = 1.5  # a constant is multiplied and divided by this
MOST = {"survey_share": 0.4, "target_share": 0.2, "gram_part": 0.2, "interaction_part": 0.9}


def error(table: Table, epsilon: float, seed: int, change: Change) -> float:
    """The logarithm of the squared error or, for classes, of the log loss and the protocol's error in equal parts."""
    with change:
        ((model, test),) = table.fits(epsilon, range(seed, seed + 1), model={"use": options.learner})
    if table.metric == "rmse":
        return 2 * math.log(table.score(model, test))
    own = model.predict_proba(test)[test[table.data["target"]].to_numpy()[:, None] == np.array(table.data["classes"])]
    return math.log(-np.log(own + 1e-9).mean() * (1 + 1e-6 - table.score(model, test))) / 2


def cases() -> Iterator[tuple[Table, float, int]]:
    while True:
        yield load(rng.choice(options.tables), options.data), float(rng.choice(EPSILONS)), int(rng.integers(100, 10**6))


def settings_of(logarithms: np.ndarray) -> dict[str, tuple[float, ...]]:
    values = zip(plan.SETTINGS, np.exp(logarithms).tolist(), strict=True)
    return {name: tuple(min(each, MOST.get(name, math.inf)) for each in row) for name, row in values}


def refit() -> None:
    """Simultaneous perturbation (Spall 1992), averaged over its second half. A fit moves the nearest columns."""
    path, end = [np.log(list(plan.SETTINGS.values()))], time.monotonic() + 60 * options.minutes
    for table, epsilon, seed in itertools.takewhile(lambda _: time.monotonic() < end, cases()):
        signs = rng.choice([-1.0, 1.0], (len(plan.SETTINGS), 1))
        changes = (mock.patch.dict(plan.SETTINGS, settings_of(path[-1] + side * SPREAD * signs)) for side in (1, -1))
        up, down = (error(table, epsilon, seed, change) for change in changes)
        signal = 0.27 * epsilon * 0.8 * len(table.rows)
        near = [np.interp(math.log(signal), np.log(plan.SIGNALS), column) for column in np.eye(len(plan.SIGNALS))]
        path.append(path[-1] - RATE * np.clip((up - down) / 0.04, -2, 2) * signs * near)
    print(f"# After {len(path) - 1} pairs of fits\nSETTINGS = {{")
    for name, row in settings_of(np.mean(path[len(path) // 2 :], axis=0)).items():
        print(f'    "{name}": ({", ".join(f"{each:.2g}" for each in row)}),')
    print("}")


def with_row_times(name: str, factor: float) -> Change:
    steps = [[math.log(factor) * (each == name)] for each in plan.SETTINGS]
    return mock.patch.dict(plan.SETTINGS, settings_of(np.log(list(plan.SETTINGS.values())) + steps))


def knobs() -> Iterator[tuple[str, Callable[[float], Change]]]:
    """Each row of the table and each constant that is a float, with a way to multiply it."""
    for name in plan.SETTINGS:
        yield name, functools.partial(with_row_times, name)
    for package in (smooth, hybrid) if options.learner == "hybrid" else (smooth,):
        for found in pkgutil.iter_modules(package.__path__):
            module = importlib.import_module(f"{package.__name__}.{found.name}")
            for name, value in list(vars(module).items()):
                if name.isupper() and isinstance(value, float):
                    yield f"{found.name}.{name}", lambda by, m=module, n=name, v=value: mock.patch.object(m, n, v * by)


def ablate() -> Iterator[list[str]]:
    chosen = list(itertools.islice(cases(), options.pairs))
    usual = np.array([error(*case, mock.patch.dict({})) for case in chosen])
    for name, times in knobs():
        if not options.only or any(part in name for part in options.only):
            changes = [100 * ([error(*case, times(by)) for case in chosen] - usual) for by in (1 / FACTOR, FACTOR)]
            yield [name, *(f"{each.mean():+.1f} ± {each.std() / math.sqrt(len(each)):.1f}" for each in changes)]


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("job", choices=["refit", "ablate"])
parser.add_argument("--data", type=Path, metavar="DIR")
parser.add_argument("--tables", nargs="+", choices=CONTESTED | DEVELOPMENT, default=[*CONTESTED, *DEVELOPMENT])
parser.add_argument("--learner", choices=["gbdt", "hybrid"], default="gbdt")
parser.add_argument("--minutes", type=float, default=60, help="to refit for")
parser.add_argument("--pairs", type=int, default=100, help="of fits, for each change that is measured")
parser.add_argument("--only", nargs="+", help="measure the constants whose names hold one of these")
options, rng = parser.parse_args(), np.random.default_rng(0)
warnings.simplefilter("ignore")
if options.job == "refit":
    refit()
else:
    show(["change of the error, in percent", f"divided by {FACTOR}", f"times {FACTOR}"], ablate())
