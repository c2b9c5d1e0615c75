"""All that bounds one user's effect on a sum, on every backend. Start at `sums.clipped_sum`."""
