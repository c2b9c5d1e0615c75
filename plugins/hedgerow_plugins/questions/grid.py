"""From a question generator to the bins of every feature."""

import numpy as np
from numpy.typing import ArrayLike

from hedgerow_core import Column, Population, Questions, Singles, traits
from hedgerow_plugins.trees.grid import Grid


def lay_grid(questions: Questions, count: int, population: Population, share: float, rng: np.random.Generator) -> Grid:
    """`count` questions per number, unless the generator has its own count. It may spend up to `share`."""
    own, columns = traits.Questions.of(questions), population.schema.features
    count = own.count or count
    ranged = [j for j, column in enumerate(columns) if needs_questions(column)]
    if own.propose and ranged:
        proposed = own.propose(ranged, count, population, share, rng)
    else:
        proposed = [questions.generate(*columns[j].bounds, count) for j in ranged]
    thresholds = dict(zip(ranged, proposed, strict=True))
    return Grid.of([distinct_edges(column, thresholds.get(j)) for j, column in enumerate(columns)])


def distinct_edges(column: Column, thresholds: ArrayLike | None) -> Singles:
    """The thresholds that split a column, each in its own way. None gives every split of a discrete column."""
    low, high = column.bounds
    if thresholds is None:
        return (
            np.arange(low, high, dtype=np.float32) + np.float32(0.5) if _discrete(column) else np.zeros(0, np.float32)
        )
    edges = np.asarray(thresholds, np.float64)
    edges = edges[(low <= edges) & (edges < high)]
    return np.unique((np.floor(edges) + 0.5 if column.integer else edges).astype(np.float32))


def _discrete(column: Column) -> bool:
    return column.kind == "category" or column.integer


def needs_questions(column: Column) -> bool:
    """False for a category, a boolean or a constant, which can be split in every way."""
    low, high = column.bounds
    return column.kind == "number" and high - low > (1 if column.integer else 0)
