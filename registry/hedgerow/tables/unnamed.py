"""Names for columns that came without any."""

from collections.abc import Collection


def positional_names(count: int) -> list[str]:
    """f0, f1 and so on, as XGBoost has them."""
    return [f"f{position}" for position in range(count)]


def free_name(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name
