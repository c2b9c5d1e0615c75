"""What hedgerow raises and warns of."""


class HedgerowError(ValueError):
    """Bad input. The message names the cause."""


class BudgetError(HedgerowError):
    """A release would cost more privacy than is left."""


class HedgerowWarning(UserWarning):
    """The result is valid, but probably not what was hoped for."""
