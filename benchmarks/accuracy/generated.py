"""The worst of many default fits, on generated tables of 200 to 30,000 rows with nothing declared."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import proper
from scipy.special import softmax
from tables import show

import hedgerow

TEST_ROWS = 4000
Generator = np.random.Generator


def _classes(base: list[float]) -> Callable[[np.ndarray, Generator], np.ndarray]:
    def draw(effect: np.ndarray, rng: Generator) -> np.ndarray:
        chances = softmax(np.log(base) + effect[:, None] * np.linspace(0, 1, len(base)), axis=1)
        return (chances.cumsum(axis=1)[:, :-1] < rng.random((len(effect), 1))).sum(axis=1)

    return draw


# Each draws outcomes, given every row's effect. Those of whole numbers come with their number of classes, or 0.
TARGETS: dict[str, tuple[int, Callable[[np.ndarray, Generator], np.ndarray]]] = {
    "two classes": (2, _classes([0.6, 0.4])),
    "a rare class": (2, _classes([0.95, 0.05])),
    "five classes": (5, _classes([0.35, 0.25, 0.2, 0.1, 0.1])),
    "normal": (0, lambda effect, rng: 120 + 15 * rng.normal(effect)),
    "log-normal": (0, lambda effect, rng: 3e4 * rng.lognormal(effect / 3, 0.7)),
    "count": (0, lambda effect, rng: rng.poisson(0.7 * np.exp(effect / 3))),
    "mostly zero": (0, lambda effect, rng: rng.gamma(rng.poisson(0.3 * np.exp(effect / 3)), 900)),
}
FEATURES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "number": lambda z: 50 + 10 * z,
    "integer": lambda z: np.rint(2000 + 6 * z),
    "skewed": lambda z: np.exp(7 + z),
    "mostly zero": lambda z: (z > 1.5) * np.exp(2 * z),
    "boolean": lambda z: z > 0.5,
    "rare": lambda z: z > 2.2,
    "category": lambda z: np.array(list("abcde"))[np.digitize(z, [-1, -0.3, 0.3, 1])],
}
DECLARED = {"skewed": "number", "mostly zero": "number", "rare": "boolean"}


def one_fit(seed: int) -> dict[str, Any]:
    """`loss` is the model's on new rows, over that of the training rows' exact mean."""
    rng = np.random.default_rng(seed)
    rows, width = round(200 * 150 ** rng.random()), int(rng.integers(2, 16))
    name, strength = str(rng.choice(list(TARGETS))), float(rng.choice([0, 0.3, 0.7, 1.5]))
    kinds, (classes, draw) = rng.choice(list(FEATURES), width).tolist(), TARGETS[name]
    hidden = 0.9 * rng.normal(size=(rows + TEST_ROWS, width)) + 0.4 * rng.normal(size=(rows + TEST_ROWS, 1))
    effect = hidden @ rng.laplace(size=width)
    truth = draw(strength * effect / effect.std(), rng)
    table = {f"x{j}": FEATURES[kind](hidden[:, j]) for j, kind in enumerate(kinds)} | {"y": truth}
    data = {"target": "y", "features": {f"x{j}": DECLARED.get(kind, kind) for j, kind in enumerate(kinds)}}
    data |= {"classes": list(range(classes))} if classes else {"target_type": "number"}
    result = {"seed": seed, "target": name, "rows": rows, "features": width, "effect": strength}
    spec = {"data": data, "privacy": {"epsilon": 1.0, "noise_seed": seed}, "conformal": {}}
    try:
        model = hedgerow.build(spec).fit({column: values[:rows] for column, values in table.items()})
    except hedgerow.HedgerowError:
        return result
    predicted = (model.predict_proba if classes else model.predict)({c: values[rows:] for c, values in table.items()})
    flat = proper.loss(truth[rows:], proper.constant(truth[:rows], classes, TEST_ROWS))
    return result | {"loss": proper.loss(truth[rows:], predicted) / flat, "said so": not str(model).startswith("Model")}


def report(count: int) -> None:
    fits = pd.DataFrame(map(one_fit, range(count)))

    def line(name: object, part: pd.DataFrame) -> list[object]:
        worse = part[part.loss > 1.02]
        return [name, len(part), part.loss.isna().sum(), len(worse), (worse["said so"] == 0).sum(), part.loss.max()]

    header = ["fits", "refused", "2% worse than a constant", "of those, in silence", "worst loss over a constant's"]
    for by in ("target", pd.cut(fits.rows, [199, 400, 800, 3000, 30_000])):
        show(["", *header], (line(*each) for each in fits.groupby(by, observed=True)))
    show(list(fits), fits.nlargest(10, "loss").itertuples(index=False))
