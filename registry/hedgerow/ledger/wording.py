"""A privacy history in plain words."""

import math

from hedgerow_core import Federation, Privacy


def unit_name(unit: str | None) -> str:
    return "one row" if unit is None else f"one user (all rows with the same {unit!r})"


def protected(privacy: Privacy) -> str:
    """Whom the epsilon holds for. Where jobs had different units, that is someone who is one unit in each."""
    units = dict.fromkeys(job.unit for job in privacy.jobs) or {None: None}
    if len(units) == 1:
        return unit_name(*units)
    if None in units:
        return "someone who has only one row"
    return "someone who is exactly " + " and ".join(f"one {unit!r}" for unit in units)


def promise(privacy: Privacy) -> str:
    """What a private history guarantees."""
    factor = f"{math.exp(privacy.epsilon):.3g}" if privacy.epsilon < 100 else f"e^{privacy.epsilon:g}"
    sentences = [
        f"Adding or removing {protected(privacy)} changes the chance of any result by a factor of at most {factor}, "
        f"plus {privacy.delta:g}."
    ]
    if len({job.unit for job in privacy.jobs}) > 1:
        sentences.append("Its parts were made with different units of privacy, so anyone else is protected less.")
    if any(job.new_users for job in privacy.jobs[1:]):
        sentences.append("That rests on the word, given with new_users, that nobody was in both tables.")
    sentences += map(_trust, dict.fromkeys(job.federation for job in privacy.jobs if job.federation))
    return " ".join(sentences)


def sites(privacy: Privacy) -> list[str]:
    """The sites that took part in any of the jobs."""
    return sorted({site for job in privacy.jobs if job.federation for site in job.federation.sites})


def _trust(federation: Federation) -> str:
    count, honest = len(federation.sites), federation.honest
    across = f"Across {count} site{'s' * (count > 1)}"
    if federation.trusts_coordinator:
        return f"{across}, the coordinator saw exact sums and added the noise, so it has to be honest."
    if honest == 1:
        return f"{across}, each added the whole noise, so only a person's own site has to be honest."
    enough = f"all {count}" if honest == count else f"at least {honest} of them, a person's own included,"
    shared = f"{across}, secure aggregation shared the noise"
    return f"{shared}: {enough} have to be honest, and not collude with the coordinator."


def rounded_down(epsilon: float) -> float:
    """Epsilon rounded down to three decimals, so that a job which asks for it fits."""
    return math.floor(epsilon * 1000) / 1000 if math.isfinite(epsilon) else epsilon
