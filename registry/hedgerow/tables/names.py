"""Column names: finding them in a header, making them up, and quoting them in messages."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from hedgerow.tables.labels import fold
from hedgerow_core import HedgerowError

_SHOWN = 12


def locate(
    wanted: Sequence[str], header: Sequence[object], source: str = "the table", others: bool = False
) -> dict[str, int]:
    """The position of each wanted column and, if asked, of the `others` that have a name.

    Letter case and stray spaces matter only to tell two columns apart.
    """
    names = [str(name) for name in header]
    if others:
        claimed = {place: name for name, place in locate(wanted, names, source).items()}
        wanted = [claimed.get(place, name.strip()) for place, name in enumerate(names) if name.strip()]
    exact = {name: place for place, name in enumerate(names)}
    if len(exact) == len(names) and all(name in exact for name in wanted):
        return {name: exact[name] for name in wanted}

    alike, taken = defaultdict(list), {name.strip() for name in wanted}
    for place, name in enumerate(names):
        alike[fold(name)].append(place)
    places: dict[str, int] = {}
    for name in wanted:
        near = alike[fold(name)]
        found = (
            [place for place in near if names[place] == name]
            or [place for place in near if names[place].strip() == name.strip()]
            or [place for place in near if names[place].strip() not in taken]
        )
        if len(found) > 1:
            raise HedgerowError(f"{source} has {len(found)} columns named {name!r}; rename or remove all but one")
        if found and found[0] not in places.values():
            places[name] = found[0]
    if absent := [name for name in dict.fromkeys(wanted) if name not in places]:
        spare = [names[place] for place in sorted({*range(len(names))} - {*places.values()})]
        close = get_close_matches(absent[0], [name[:100] for name in spare], n=1)
        hint = f"is {close[0]!r} meant?" if close else f"its columns are {listed(names)}"
        raise HedgerowError(f"{source} has no column {listed(absent)}; {hint}")
    return places


def listed(values: Sequence[object], limit: int = _SHOWN) -> str:
    """The first few values, quoted so that none can steer a terminal."""
    shown = ", ".join(repr(value if len(str(value)) <= 60 else f"{value!s:.60}...") for value in values[:limit])
    return f"{shown} and {len(values) - limit:,} more" if len(values) > limit else shown or "none"


def positional_names(count: int) -> list[str]:
    """Names for columns that have none: f0, f1 and so on, as in XGBoost."""
    return [f"f{position}" for position in range(count)]


def free_name(name: str, taken: Collection[str]) -> str:
    """The name, with underscores added until it is not taken."""
    while name in taken:
        name += "_"
    return name
