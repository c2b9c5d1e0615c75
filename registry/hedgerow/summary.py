"""A model in plain words, for the terminal, notebooks and the report."""

import html
import math
import shutil
import textwrap
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from hedgerow.calibration import wording
from hedgerow.ledger.wording import promise
from hedgerow.storage.contents import ModelContents
from hedgerow.tables.names import listed
from hedgerow_core import EXPOSURE, traits
from hedgerow_core.losses import has_log_link

_NOTABLE_CUT = 0.15
UNKNOWN_RATIO = math.log(1e6)  # An interval whose ends are a millionfold apart says nothing.
_LISTED = 20  # The summary lists at most this many coefficients.
_MOSTLY_NOISE = 0.3  # Such an error in the level adds a tenth to the squared error, or is a third of a rare outcome.
_NOISY_CALIBRATION = " Only its calibration added noise."


def facts(model: ModelContents) -> dict[str, str]:
    """Plain text under a heading each. Nothing here comes from rows, only from the model."""
    lines = {
        "Caution": caution(model),
        "Model": trained(model),
        "Budget": spent(model),
        "Privacy": privacy(model),
        "Coverage": coverage(model),
        "Monotone": monotone(model),
        "Effects": effects(model),
    }
    if model.decision:
        lines["Decision"] = wording.decision_statement(model.decision, model.schema)
    return {heading: text for heading, text in lines.items() if text}


def as_text(model: ModelContents) -> str:
    return aligned(facts(model))


def as_html(model: ModelContents) -> str:
    row = '<tr><th style="text-align:left">{}</th><td style="text-align:left;white-space:pre-line">{}</td></tr>'
    return f"<table>{''.join(row.format(heading, html.escape(text)) for heading, text in facts(model).items())}</table>"


def aligned(lines: dict[str, str]) -> str:
    """Each text beside its heading, wrapped to the terminal."""
    indent, width = max(map(len, lines), default=0) + 2, min(max(shutil.get_terminal_size((120, 0)).columns, 40), 120)
    return "\n".join(
        textwrap.fill(
            line,
            width,
            initial_indent=(heading * (not place)).ljust(indent),
            subsequent_indent=" " * indent,
            break_on_hyphens=False,
        )
        for heading, text in lines.items()
        for place, line in enumerate(text.split("\n"))
    )


def trained(model: ModelContents) -> str:
    adjustment = traits.Predictor.of(model.predictor).adjustment
    predictor = getattr(model.predictor, "predictor", model.predictor) if adjustment else model.predictor
    schema, offered = model.schema, traits.Predictor.of(predictor)
    if offered.coefficients is not None:
        what = "A proportional hazards model" if schema.further else "A linear model"
        what += "" if schema.further else f" with {model._registry.describe(offered.loss)},"
    elif (forest := offered.forest) is None:
        what = f"A model of {model._registry.describe(predictor)},"
    else:
        what = _counted(len(forest.trees), "boosted tree")
    describe = traits.Target.of(model.kind).describe
    outcome = f": {describe(schema)}" if describe else ""
    outcome += "".join(f", in proportion to {column.name!r}" for column in schema.context.get(EXPOSURE, ()))
    targets = " and ".join(repr(column.name) for column in schema.targets)
    moved = f" Its predictions were adjusted to later rows by {adjustment}." if adjustment else ""
    return f"{what} on {_counted(len(schema.features), 'feature')}, to predict {targets}{outcome}.{moved}"


def effects(model: ModelContents) -> str:
    """The coefficients, one to a line, as ratios if they multiply."""
    if not (found := traits.Predictor.of(model.predictor).coefficients):
        return ""
    ratio, classes = ratio_name(model), model.schema.classes
    found = {name: each for name, each in found.items() if not (ratio and name.rpartition(": ")[2] == "intercept")}
    against = "" if not classes else f" of {classes[1]!r}" if len(classes) == 2 else f" against {classes[0]!r}"
    lines = [f"{(ratio or 'coefficient').capitalize()}s{against}, per unit or beside the first category."]
    lines[0] += f" {allowance(model)}"
    shown = {" ".join(name.split())[:40]: each for name, each in list(found.items())[:_LISTED]}
    for name, each in shown.items():
        value, interval = effect_texts(each["value"], each["interval"], bool(ratio))
        lines.append(f"{name:<{max(map(len, shown))}}  {value:>9}  ({interval})")
    if more := len(found) - len(shown):
        lines.append(f"And {more:,} more, which `hedgerow export MODEL -o tariff.csv` lists.")
    return "\n".join(lines)


def ratio_name(model: ModelContents) -> str | None:
    """What the exponential of a coefficient is called, or None if effects add up."""
    schema, loss = model.schema, traits.Predictor.of(model.predictor).loss
    if schema.classes is not None:
        return "odds ratio"
    if loss is None or not has_log_link(loss):
        return None
    counts = EXPOSURE in schema.context or model._registry.name_of("loss", loss) == "poisson"
    return "hazard ratio" if schema.further else "rate ratio" if counts else "mean ratio"


def allowance(model: ModelContents) -> str:
    """What the coefficients' intervals allow for."""
    noisy = any(release.stage == "train" for release in model.privacy.releases)
    causes = ["sampling", *["several rows per user"] * bool(model.schema.user), *["the added noise"] * noisy]
    weighted = " Rows with unusual features count for less, which moves an effect that is not linear." * noisy
    return f"Each range is a 95% interval, which allows for {' and for '.join(causes)}.{weighted}"


def effect_texts(value: float, interval: Iterable[float], ratio: bool) -> tuple[str, str]:
    """An effect and its interval, with enough digits to tell its ends apart. A `ratio` is the effect's exponential."""
    low, high = interval
    if high - low >= (UNKNOWN_RATIO if ratio else math.inf):
        return "unknown", "not determined"
    if not ratio:
        return figure(value), f"{figure(low)} to {figure(high)}"
    digits = int(np.clip(2 - math.floor(math.log10(high - low or 1.0)), 3, 9))
    with np.errstate(over="ignore"):
        point, start, end = (figure(each, digits) for each in np.exp([value, low, high]))
    return point, f"{start} to {end}"


def figure(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e7 else f"{value:#.{digits}g}"


def caution(model: ModelContents) -> str:
    """All `cautions` as one text, which a fit also gives as a warning."""
    return " ".join(cautions(model).values())


def cautions(model: ModelContents) -> dict[str, str]:
    """Reasons to distrust the predictions, as headlines and their explanations. Training found them in noisy counts."""
    schema, known, found = model.schema, traits.Predictor.of(model.predictor), {}
    name, advice = repr(schema.target.name), "More users or a larger epsilon would help."
    if known.outside:
        found["A declared range does not fit the data."] = (
            f"About half or more of the values of {listed(known.outside, 6)} lie beyond the declared range, and "
            "count as its nearest end. Check the range and the unit."
        )
    if known.cut_off >= 1 or known.level_error > _MOSTLY_NOISE:
        level = f"the mean of {name}" if schema.classes is None else f"how common each class of {name} is"
        advice += " So may a tighter target_range." * (schema.classes is None and not schema.target.found)
        found["This model is mostly noise."] = (
            f"At this epsilon, too few {'users' if schema.user else 'rows'} show even {level}, so the predictions "
            f"are mostly noise. {advice}"
        )
    elif known.cut_off > _NOTABLE_CUT:
        found["The mean rests on a thin tail."] = (
            f"About {known.cut_off:.0%} of the mean of {name} lies in a tail that is too thin to measure, so the "
            f"predictions may be off by that much. {advice}"
        )
    return found


def monotone(model: ModelContents) -> str:
    """Each constraint's class and direction. The schema states it for the second class, the spec for the positive."""
    classes, asked, sentences = model.schema.classes, model.spec.get("data", {}).get("features", {}), []
    for column in model.schema.features:
        if column.monotone:
            direction = asked.get(column.name, {}).get("monotone") or column.monotone
            what = f"the probability of {classes[-(direction == column.monotone)]!r}" if classes else "the prediction"
            sentences.append(
                f"As {column.name!r} rises, {what} never {'falls' if direction == 'increasing' else 'rises'}."
            )
    return " ".join(sentences)


def spent(model: ModelContents) -> str:
    if not math.isfinite(model.privacy.epsilon):
        return ""
    counts: dict[str, int] = defaultdict(int)
    for release in model.privacy.releases:
        counts[release.stage] += release.count
    stages = ", ".join(f"{_counted(count, 'noisy sum')} to {stage}" for stage, count in counts.items())
    return f"Spent epsilon {model.privacy.epsilon:g} at delta {model.privacy.delta:g} on {stages or 'nothing'}."


def privacy(model: ModelContents) -> str:
    budget = model.privacy
    if not math.isfinite(budget.epsilon):
        noisy = model.calibration is not None and model.calibration.noisy
        return "Not private: the model may reveal the rows that it was trained on." + noisy * _NOISY_CALIBRATION
    if not budget.private:
        return "Not private: the noise came from noise_seed, so whoever knows the seed can remove it."
    return f"{promise(budget)} Every new fit spends the budget again."


def coverage(model: ModelContents) -> str:
    if (calibration := model.calibration) is None:
        return "None promised: sets and intervals need a [conformal] section in the spec."
    return wording.calibration_statement(calibration, model.schema)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
