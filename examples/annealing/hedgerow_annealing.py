"""Two ideas for private boosting: smaller steps as the trees go on, and finer questions where skewed values gather."""

import math

import attrs
from attrs.validators import ge, gt, le

from hedgerow_core import Plugins, TrainingPosition, hookimpl


@attrs.frozen
class Cosine:
    """Falls from `base` to `floor` x `base` along half a cosine, over `trees` trees (Loshchilov and Hutter 2017)."""

    base: float
    trees: int = attrs.field(default=30, validator=ge(1))
    floor: float = attrs.field(default=0.2, validator=[gt(0), le(1)])

    def current_value(self, model: TrainingPosition) -> float:
        left = (1 + math.cos(math.pi * min(model.current_tree / self.trees, 1))) / 2
        return self.base * (self.floor + (1 - self.floor) * left)


@attrs.frozen
class Geometric:
    """Thresholds that come closer to the low end by a constant factor, down to `finest` of the range."""

    finest: float = attrs.field(default=0.001, validator=[gt(0), le(0.5)])
    count: int = attrs.field(default=12, validator=ge(1))

    def generate(self, min_val: float, max_val: float, num_questions: int) -> list[float]:
        if not min_val < max_val:
            return []
        parts = (self.finest ** (step / num_questions) for step in range(num_questions, 0, -1))
        return [min_val + (max_val - min_val) * part for part in parts]


@hookimpl
def hedgerow_schedules() -> Plugins:
    return {"cosine": Cosine}


@hookimpl
def hedgerow_questions() -> Plugins:
    return {"geometric": Geometric}
