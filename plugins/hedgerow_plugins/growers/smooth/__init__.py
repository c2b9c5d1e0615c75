"""The default grower under privacy. docs/explanation/learners.md explains the method."""

from hedgerow_core import Plugins
from hedgerow_plugins.growers.smooth.grower import Smooth
from hedgerow_plugins.growers.smooth.statistics import (
    ColumnCounts,
    LeafSums,
    Level,
    RowGradients,
    ShapeProducts,
    ShapeSums,
)
from hedgerow_plugins.growers.smooth.users import Agreement

STATISTICS: Plugins = {
    "agreement": Agreement,
    "column_counts": ColumnCounts,
    "shape_sums": ShapeSums,
    "row_gradients": RowGradients,
    "shape_products": ShapeProducts,
    "level": Level,
    "leaf_sums": LeafSums,
}

__all__ = ["STATISTICS", "Smooth"]
