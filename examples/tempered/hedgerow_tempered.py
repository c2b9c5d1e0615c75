import attrs

from hedgerow_core import hookimpl


@attrs.frozen
class Tempered:
    """One minus the class probability raised to a power."""

    power: float = 0.5

    def nonconformity(self, prob, u):  # (N, K) probabilities, (N,) uniform draws -> (N, K); higher fits worse
        return 1 - prob**self.power


@hookimpl
def hedgerow_scores():
    return {"tempered": Tempered}
