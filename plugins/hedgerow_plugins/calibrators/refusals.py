"""What some calibrators cannot do."""

import numpy as np

from hedgerow_core import Floats, HedgerowError, Schema


def refuse_privacy(name: str, private: bool) -> None:
    if private:
        raise HedgerowError(
            f"the calibrator {name!r} needs raw scores, so it cannot be private; "
            "marginal, per_class, per_group, cluster, risk and online can"
        )


def check_reference(reference: Floats | None, schema: Schema) -> None:
    if reference is None:
        return
    if reference.ndim not in (1, 2) or not reference.size or not np.isfinite(reference).all():
        raise HedgerowError("reference must be rows of finite numbers, with no NaN")
    width, wanted = reference.size // len(reference), len(schema.context.get("embedding", ()))
    if wanted and width != wanted:
        raise HedgerowError(f"reference has {width} columns, but the embedding has {wanted}")
