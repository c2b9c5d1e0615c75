"""Pointing from a wrong name to the right one."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggestion(name: object, valid: Iterable[str]) -> str:
    valid = sorted(valid)
    if nearest := get_close_matches(str(name)[:100].lower(), valid, n=1, cutoff=0.5):
        return f"did you mean {nearest[0]!r}?"
    return f"choose from {', '.join(valid)}" if valid else "there is nothing to set here"
