"""Belief propagation in a Pólya tree.

A node's state is its level of mass, and whether that mass reaches the node's left end (bit 2) and right end (bit 1).
`left` has each node's left child, which comes after it and just before the right one, or -1. `priors` is (nodes, 4,
shares): the chance of each share of the mass in the left child, from none to all. Where a node is `joined`, mass in
both children reaches the cut between them. `child` is (levels, shares): the level of that share of a level.
"""

from hedgerow_core import Bools, Floats, Ints
from hedgerow_plugins.kernels.jit import kernel

_NEGLIGIBLE = 1e-9


@kernel
def pass_up(left: Ints, joined: Bools, priors: Floats, child: Ints, up: Floats) -> None:
    """Turn (nodes, 4, levels) likelihoods of each node's own counts into those of all counts in and below it."""
    last = child.shape[1] - 1
    for node in range(len(left) - 1, -1, -1):
        first, total = left[node], 1e-300
        for ends in range(4):
            for level in range(len(child)):
                below = 1.0 if first < 0 else 1e-100
                for share in range(last + 1 if first >= 0 and up[node, ends, level] > _NEGLIGIBLE else 0):
                    meet = joined[node] & (0 < share < last)
                    low = up[first, ends & 2 | meet, child[level, share]]
                    high = up[first + 1, ends & 1 | 2 * meet, child[level, last - share]]
                    below += priors[node, ends, share] * low * high
                up[node, ends, level] *= below
                total += up[node, ends, level]
        for ends in range(4):
            for level in range(len(child)):
                up[node, ends, level] /= total


@kernel
def pass_down(left: Ints, joined: Bools, priors: Floats, child: Ints, up: Floats, posterior: Floats) -> None:
    """Fill in the (nodes, 4, levels) `posterior` from the root's, given the likelihoods of `pass_up`."""
    last = child.shape[1] - 1
    for node in range(len(left)):
        first = left[node]
        for ends in range(4 if first >= 0 else 0):
            for level in range(len(child)):
                total = 1e-300
                # The first turn sums the chances, and the second deals them out.
                for turn in range(2 if posterior[node, ends, level] > _NEGLIGIBLE else 0):
                    for share in range(last + 1):
                        meet = joined[node] & (0 < share < last)
                        low = first, ends & 2 | meet, child[level, share]
                        high = first + 1, ends & 1 | 2 * meet, child[level, last - share]
                        chance = priors[node, ends, share] * up[low] * up[high]
                        if turn:
                            posterior[low] += chance / total * posterior[node, ends, level]
                            posterior[high] += chance / total * posterior[node, ends, level]
                        else:
                            total += chance
