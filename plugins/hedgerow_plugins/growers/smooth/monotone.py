"""Keeping curves and oblivious trees monotone while they are fitted, so that later steps make up for the change."""

from collections.abc import Sequence

import attrs
import numpy as np

from hedgerow_core import Answer, Boosting
from hedgerow_plugins.growers.smooth.conversion import expand
from hedgerow_plugins.growers.smooth.marginal import Marginal
from hedgerow_plugins.growers.smooth.model import BinnedModel, ObliviousTree
from hedgerow_plugins.growers.tree_builder import leaf_weights
from hedgerow_plugins.trees.grid import Grid
from hedgerow_plugins.trees.monotone import Monotone


def monotone_curves(model: BinnedModel, marginals: Sequence[Marginal], boosting: Boosting) -> BinnedModel:
    """With each monotone feature's curve replaced by its isotonic regression. Missing values keep their own."""
    if not (monotone := Monotone.of(boosting)):
        return model
    from scipy.optimize import isotonic_regression

    curves = model.curves.copy()
    for curve, marginal, direction in zip(model.grid.by_feature(curves), marginals, monotone.directions, strict=True):
        for values, sign in zip(curve[:-1].T, direction * monotone.signs, strict=True):
            if sign:
                values[:] = isotonic_regression(values, weights=marginal.mass[:-1] + 1e-9, increasing=sign > 0).x
    return attrs.evolve(model, curves=curves)


def monotone_tree(tree: ObliviousTree, sums: Answer, grid: Grid, boosting: Boosting) -> ObliviousTree:
    """With the nearest values that never go the wrong way. `sums` are those of its leaves."""
    if not (monotone := Monotone.of(boosting)).directions[tree.features].any():
        return tree
    categorical, values = np.array([c.kind == "category" for c in boosting.schema.features]), tree.values.copy()
    numbered = expand(attrs.evolve(tree, values=np.arange(len(values), dtype=float)[:, None]), grid, categorical)
    leaves, paths = numbered.feature < 0, numbered.value[:, 0].astype(np.int64)
    fitted = monotone.enforce(attrs.evolve(numbered, value=values[paths]), leaf_weights(sums.steps[:, 0], sums)[paths])
    values[paths[leaves]] = fitted.value[leaves]
    return attrs.evolve(tree, values=values)
