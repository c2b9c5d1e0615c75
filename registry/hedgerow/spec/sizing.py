"""The defaults that follow the number of users: holdouts and delta."""

import math

import attrs

from hedgerow_core import limits

MOST_DELTA = 1e-5  # The default, on tables of up to 50,000 users.
FIXED_HOLDOUT = 0.2  # Of the users who calibrate, where they cannot be counted first.

# A threshold is tight once so many users lie beyond it, and so many standard deviations of the noise.
_LEAST_MISSES, _LEAST_SIGMAS = 50, 13
_DECAY = 0.3


@attrs.frozen
class Size:
    """About how many `users` a table has, and the `noise` in a count that takes a whole budget."""

    users: float
    noise: float

    def holdout(self, most: float, alpha: float, parts: float) -> float:
        """The share of the users who set a threshold at level `alpha` in each of so many `parts`, such as classes.

        It is `most` while the whole table is too small for tight thresholds. Beyond that it falls slowly, so that the
        number of users who are held out still grows, and ever rarer classes get enough of them.
        """
        enough = parts * max(_LEAST_MISSES, _LEAST_SIGMAS * self.noise) / alpha
        return float(f"{most * (enough / max(self.users, enough)) ** _DECAY:.2g}")


def default_delta(users: float) -> float:
    """At most half of one in so many `users`, rounded down to one digit."""
    exact = 0.5 / max(users, 1)
    power = math.floor(math.log10(exact))
    return min(max(float(f"{int(exact / 10.0**power)}e{power}"), limits.LEAST_DELTA), MOST_DELTA)
