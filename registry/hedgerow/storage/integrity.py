"""Whether the parts of a loaded file fit each other, so that damage shows at once and not at first use."""

import math
import warnings

import numpy as np

from hedgerow.calibration import Calibration
from hedgerow.storage.contents import ConformalContents, CutoffContents, ModelContents
from hedgerow_core import EXPOSURE, SAMPLE_WEIGHT, Array, Column, Forest, HedgerowError, Privacy, Schema, limits, traits

_KINDS = {"group": "category"} | dict.fromkeys(("weight", "embedding", EXPOSURE, SAMPLE_WEIGHT), "number")


def check(loaded: ModelContents | ConformalContents | CutoffContents) -> None:
    """Check what is public, then try one row. Predictors check their own indices before a kernel sees them."""
    if loaded.schema is None or loaded.privacy is None:
        raise HedgerowError("it has no schema, or no privacy record")
    _check_schema(loaded.schema)
    _check_privacy(loaded.privacy)
    try:
        with warnings.catch_warnings(action="ignore"):
            if isinstance(loaded, ModelContents):
                _try_model(loaded)
            elif isinstance(loaded, ConformalContents):
                _try_conformal(loaded, loaded.schema)
            elif loaded.decision is None:
                raise HedgerowError("it has no decision")
            repr(loaded)
    except (HedgerowError, MemoryError):
        raise
    except Exception as error:  # parts that do not fit, a stranger's too, can fail in any way
        raise HedgerowError(f"its parts do not fit each other ({error!r:.200})") from None


def _check_schema(schema: Schema) -> None:
    limits.check(len(schema.features), limits.FEATURES, "features")
    if len({column.name for column in schema.features}) < len(schema.features):
        raise HedgerowError("two features have one name")
    if schema.classes == ():
        raise HedgerowError("it lists no classes")
    for role, columns in schema.context.items():
        kinds = {column.kind for column in columns}
        if (
            len(kinds) != 1
            or _KINDS.get(role, min(kinds)) not in kinds
            or (role in ("group", "weight") and len(columns) > 1)
        ):
            raise HedgerowError(f"the columns of its context do not suit the role {role!r:.60}")
    for column in schema.columns:
        if not _sound(column):
            raise HedgerowError(f"the column {column.name!r:.60} has a range or categories that make no sense")


def _sound(column: Column) -> bool:
    if column.kind == "category":
        labels = column.categories
        return labels is not None and len({label for label in labels if label == label}) == len(labels)
    ends = [end for end in (column.min, column.max) if end is not None]
    return column.categories is None and all(map(math.isfinite, ends)) and ends == sorted(ends)


def _check_privacy(privacy: Privacy) -> None:
    sound = privacy.epsilon >= 0 and 0 <= privacy.delta < 1 and (privacy.epsilon < math.inf or not privacy.private)
    for release in privacy.releases:
        sound &= 0 < release.noise_multiplier < math.inf and 0 < release.sample_rate <= 1
        sound &= 0 < release.count < 2**53 and 0 < release.cost < math.inf and 0 <= release.delta < 1
        sound &= privacy.epsilon == math.inf or 0 <= release.job < len(privacy.jobs)
    sound &= all(0 <= job.epsilon < math.inf and 0 <= job.aside < job.delta < 1 for job in privacy.jobs)
    if not sound:
        raise HedgerowError("its privacy record holds a number that is out of range")


def _try_model(model: ModelContents) -> None:
    features, classes = np.zeros((1, len(model.schema.features)), np.float32), model.schema.classes
    limits.check(len(classes or ()), limits.CLASSES, "classes")
    outputs, offered = model.predictor.predict(features), traits.Predictor.of(model.predictor)
    if isinstance(forest := offered.forest, Forest):
        limits.check(len(forest.trees), limits.TREES, "trees")
        # Trees are finite everywhere, unlike some predictors.
        if not np.isfinite([*forest.base, *outputs.flat]).all():
            raise HedgerowError("its trees are damaged: their base or their predictions are not finite")
        if classes is not None and not np.isclose(outputs.sum(), 1):
            raise HedgerowError("its predictor does not fit its target: its probabilities do not add up to 1")
    if not features.size or outputs.shape != (1, outputs.size if classes is None else max(len(classes), 2)):
        raise HedgerowError("its predictor does not fit its features or its target")
    if len(offered.distributions) not in (0, features.size):
        raise HedgerowError("its features' distributions do not fit its features")
    columns = [(column.name, column.kind) for column in model.schema.targets]
    if [(column.name, column.kind) for column in model.kind.columns(model.schema.target)] != columns:
        raise HedgerowError("its kind of target does not fit its columns")
    model.kind.outputs(model.schema, model.predictor)["point"](outputs)
    if calibration := model.calibration:
        cases = calibration.scorer.cases_of(model.predictor, outputs, features, _context(model.schema, calibration))
        (calibration.intervals if classes is None else calibration.sets)(cases)


def _try_conformal(conformal: ConformalContents, schema: Schema) -> None:
    calibration, score = conformal.calibration, conformal.spec.score
    if calibration is None or not (traits.Score.of(score).aside or type(score) is type(calibration.scorer.score)):
        raise HedgerowError("it has no calibration for its score")
    outputs = np.full((1, width := len(schema.classes or [0])), 1 / width)
    cases = calibration.scorer.cases(outputs, outputs, _context(schema, calibration))
    # The file does not say how many predictions a score for numbers reads.
    (calibration.limits if schema.classes is None and calibration.for_numbers else calibration.sets)(cases)


def _context(schema: Schema, calibration: Calibration) -> dict[str, Array]:
    """The last group stands for all, since it is the one that too few thresholds would miss."""
    context: dict[str, Array] = {}
    for role in calibration.needs:
        columns = schema.context[role]
        value = len(columns[0].categories or ()) - 1.0 if columns[0].kind == "category" else 1.0
        context[role] = np.full((1, len(columns)) if role == "embedding" or len(columns) > 1 else 1, value)
    return context
