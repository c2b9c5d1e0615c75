"""Belief propagation in a Pólya tree.

A node's state is its level of mass, and whether that mass reaches the node's left end (bit 2) and right end (bit 1).
`left` has each node's left child, which comes after it and just before the right one, or -1. `priors` is (nodes, 4,
shares): the chance of each share of the mass in the left child, from none to all. Where a node is `joined`, mass in
both children reaches the cut between them. `child` is (levels, shares): the level of that share of a level.
"""

from typing import Any

import numpy as np

from hedgerow_core import Bools, Floats, Ints
from hedgerow_plugins.kernels.jit import inner, kernel

_NEGLIGIBLE = 1e-9
_Index = np.uint64  # numba tests each signed index for being negative.


@inner
def _children(first: int, meet: bool, ends: int, child: Ints, level: int, share: int) -> tuple[Any, Any]:
    """The states of the two children, if the left one has this share."""
    own, last = _Index(level), child.shape[1] - 1
    meet &= (share > 0) & (share < last)
    low = _Index(first), _Index(ends & 2 | meet), _Index(child[own, _Index(share)])
    return low, (_Index(first + 1), _Index(ends & 1 | 2 * meet), _Index(child[own, _Index(last - share)]))


@kernel
def pass_up(left: Ints, joined: Bools, priors: Floats, child: Ints, up: Floats) -> None:
    """Turn (nodes, 4, levels) likelihoods of each node's own counts into those of all counts in and below it."""
    for node in range(len(left) - 1, -1, -1):
        first, meet, total = left[node], joined[node], 1e-300
        for ends in range(4):
            for level in range(len(child)):
                below = 1.0 if first < 0 else 1e-100
                for share in range(child.shape[1] if first >= 0 and up[node, ends, level] > _NEGLIGIBLE else 0):
                    low, high = _children(first, meet, ends, child, level, share)
                    below += priors[_Index(node), _Index(ends), _Index(share)] * up[low] * up[high]
                up[node, ends, level] *= below
                total += up[node, ends, level]
        for ends in range(4):
            for level in range(len(child)):
                up[node, ends, level] /= total


@kernel
def pass_down(left: Ints, joined: Bools, priors: Floats, child: Ints, up: Floats, posterior: Floats) -> None:
    """Fill in the (nodes, 4, levels) `posterior` from the root's, given the likelihoods of `pass_up`."""
    for node in range(len(left)):
        first, meet = left[node], joined[node]
        for ends in range(4 if first >= 0 else 0):
            for level in range(len(child)):
                total, mass = 1e-300, posterior[node, ends, level]
                for share in range(child.shape[1] if mass > _NEGLIGIBLE else 0):
                    low, high = _children(first, meet, ends, child, level, share)
                    total += priors[_Index(node), _Index(ends), _Index(share)] * up[low] * up[high]
                for share in range(child.shape[1] if mass > _NEGLIGIBLE else 0):
                    low, high = _children(first, meet, ends, child, level, share)
                    dealt = priors[_Index(node), _Index(ends), _Index(share)] * up[low] * up[high] * (mass / total)
                    posterior[low] += dealt
                    posterior[high] += dealt
