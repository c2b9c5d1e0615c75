"""The one place where releases and jobs are added up."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import attrs

from hedgerow_core.privacy.history import Job, Privacy, Release, Stage
from hedgerow_core.privacy.mechanism import Mechanism
from hedgerow_core.privacy.store import Resolver


def history_of(job: Job, releases: Iterable[Release], mechanism: Mechanism, private: bool) -> Privacy:
    """The history of one `job`, whose epsilon becomes that of its costliest stage. Equal `releases` are merged."""
    counts: Counter[Release] = Counter()
    for release in releases:
        counts[attrs.evolve(release, count=1)] += release.count
    merged = tuple(attrs.evolve(release, count=count) for release, count in counts.items())
    stages = _by_stage(merged)
    epsilon = max(mechanism.epsilon(cost, job.delta - max(aside, job.aside)) for cost, aside in stages)
    if any(math.isinf(cost) for cost, _ in stages):
        epsilon, private = math.inf, False
    job = attrs.evolve(job, epsilon=epsilon, aside=max(job.aside, *(aside for _, aside in stages)))
    return Privacy(_round_up(epsilon), job.delta, private, merged, (job,))


def compose(
    histories: Sequence[Privacy], resolver: Resolver, new_users: bool = False, delta: float | None = None
) -> Privacy:
    """The `histories` one after another. Costs add up, unless the last one read only `new_users`.

    Jobs under one mechanism, which the `resolver` finds, add up in its currency. Across mechanisms, epsilons add.
    Epsilon is stated at this `delta`, and by default at the largest of the jobs'.
    """
    jobs: list[Job] = []
    releases: list[Release] = []
    for position, history in enumerate(histories, 1):
        releases += [attrs.evolve(release, job=release.job + len(jobs)) for release in history.releases]
        apart = position == 1 or (new_users and position == len(histories))
        jobs += [
            attrs.evolve(job, new_users=apart and (job.new_users or not at)) for at, job in enumerate(history.jobs)
        ]
    costs = [(0.0, 0.0), *(_cost_of_jobs(shared, releases, resolver, delta) for shared in _overlaps(jobs))]
    epsilon, delta = map(max, zip(*costs, strict=True))
    bounded = all(math.isfinite(history.epsilon) for history in histories)
    private = all(history.private for history in histories)
    return Privacy(_round_up(epsilon) if bounded else math.inf, delta, private, tuple(releases), tuple(jobs))


def compose_batch(history: Privacy, batch: Privacy, resolver: Resolver, new_users: bool) -> Privacy:
    """As `compose`, for one more `batch` of a stream. The history does not grow with batches that are alike."""
    (job,), at = batch.jobs, len(history.jobs) - 1
    job, last = attrs.evolve(job, new_users=new_users), history.jobs[-1:]
    if new_users and last == (job,) and (batch.private or not history.private):
        return history  # New users pay only for their own batch.
    if new_users or job.aside or not at > 0 or attrs.evolve(last[0], epsilon=job.epsilon) != job:
        return compose([history, batch], resolver, new_users)
    earlier = attrs.evolve(
        history, releases=tuple(each for each in history.releases if each.job != at), jobs=history.jobs[:-1]
    )
    own = [attrs.evolve(each, job=0) for each in history.releases if each.job == at]
    both = history_of(job, [*own, *batch.releases], resolver.load(job.mechanism, Mechanism), batch.private)
    return compose([earlier, both], resolver)


def total_cost(histories: Iterable[Privacy], mechanism: Mechanism) -> float:
    """In the currency of their `mechanism`, the cost to a user who is in every job of the `histories`."""
    return sum(_cost(job, at, each.releases, mechanism) for each in histories for at, job in enumerate(each.jobs))


def _overlaps(jobs: Sequence[Job]) -> Iterator[dict[int, Job]]:
    """The largest sets of jobs that one user can be in: a first one, and all later ones that may have met them."""
    for first, start in enumerate(jobs):
        if start.new_users:
            yield {at: job for at, job in enumerate(jobs) if at == first or (at > first and not job.new_users)}


def _cost_of_jobs(
    jobs: dict[int, Job], releases: Sequence[Release], resolver: Resolver, at_delta: float | None
) -> tuple[float, float]:
    """The epsilon and delta of a user who is in the costliest stage of each job."""
    totals = []
    for name in {repr(job.mechanism): job.mechanism for job in jobs.values()}.values():
        alike = {at: job for at, job in jobs.items() if job.mechanism == name}
        aside = sum(job.aside for job in alike.values())
        delta = at_delta or max(2 * aside, *(job.delta for job in alike.values()))  # the noise keeps at least half
        if [job.delta for job in alike.values()] == [delta]:
            totals += [(job.epsilon, job.delta) for job in alike.values()]
            continue
        mechanism: Mechanism = resolver.load(name, Mechanism)
        cost = sum(_cost(job, at, releases, mechanism) for at, job in alike.items())
        totals.append((mechanism.epsilon(cost, delta - aside), delta))
    return sum(epsilon for epsilon, _ in totals), sum(delta for _, delta in totals)


def _cost(job: Job, at: int, releases: Sequence[Release], mechanism: Mechanism) -> float:
    """A job that is only planned, or that failed, has an epsilon that its releases do not show."""
    stated = mechanism.capacity(job.epsilon, job.delta - job.aside) if 0 < job.epsilon < math.inf else job.epsilon
    return max(stated, *(cost for cost, _ in _by_stage([release for release in releases if release.job == at])))


def _by_stage(releases: Sequence[Release]) -> list[tuple[float, float]]:
    """The cost and the delta of each stage. Each also pays for the shared releases."""
    shared = sum(release.cost * release.count for release in releases if release.shared)
    totals: dict[Stage, tuple[float, float]] = {"train": (shared, 0.0)}
    for release in releases:
        cost, delta = totals.get(release.stage, (shared, 0.0))
        own = 0.0 if release.shared else release.cost * release.count
        totals[release.stage] = cost + own, delta + release.delta * release.count
    return list(totals.values())


def _round_up(epsilon: float) -> float:
    """To six decimals, past the error of floating point."""
    return math.ceil(epsilon * 1e6 * (1 - 1e-14)) / 1e6 if math.isfinite(epsilon) else epsilon
