from hedgerow_plugins.clipping.sums import clipped_sum
from hedgerow_plugins.clipping.sums import coding_of as _coding

__all__ = ["_coding", "clipped_sum"]
