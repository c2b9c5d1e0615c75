"""A privacy history in plain words."""

import math

from hedgerow_core import Privacy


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
    return " ".join(sentences)


def rounded_down(epsilon: float) -> float:
    """To three decimals, so that a job which asks for it gets it."""
    return math.floor(epsilon * 1000) / 1000 if math.isfinite(epsilon) else epsilon
