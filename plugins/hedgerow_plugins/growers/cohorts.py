"""Sharing a budget among releases that may each ask only some of the users."""

from collections.abc import Sequence

from hedgerow_core import Population
from hedgerow_core.privacy.population import Ticket


def allot(
    population: Population, users: float, share: float, steps: Sequence[tuple[str, float, float | None]], purpose: str
) -> list[float | Ticket]:
    """What pays for each step, (name, weight, cohort size or None for everyone), out of `share`."""
    total = sum(weight for _, weight, _ in steps)
    if all(size is None for _, _, size in steps):
        return [share * weight / total for _, weight, _ in steps]
    plan = [
        (name, share * weight / total, 1.0 if size is None else min(1.0, size / users)) for name, weight, size in steps
    ]
    return list(population.plan(plan, purpose))
