"""Bringing a model file of an earlier format version up to the current one."""

from collections.abc import Callable
from typing import Any

from hedgerow_core import HedgerowError

Document = dict[str, Any]


def _add_job(document: Document) -> None:
    """Version 1 kept a model's releases as if they were of one job."""
    privacy = document["privacy"]
    if privacy["releases"] and privacy["epsilon"] != "inf":
        budget = document.get("budget") or document["spec"]["privacy"]
        job = {"kind": "fit" if "predictor" in document else "calibration", "mechanism": budget["mechanism"]}
        job |= {"epsilon": privacy["epsilon"], "delta": privacy["delta"], "new_users": True}
        job["aside"] = sum(each["delta"] * each["count"] for each in privacy["releases"])
        # A recalibration may have had another unit than training.
        units = [document["spec"].get("data", document["schema"])["user"], document["schema"]["user"]]
        privacy["jobs"] = [job | {"unit": unit} for unit in dict.fromkeys(units)]


def _update_calibration(document: Document) -> None:
    """Version 1 did not note that classes had been found."""
    if document["calibration"] is not None:
        target = document["schema"]["target"]
        document["calibration"]["open_classes"] = target["found"] and target["kind"] == "category"


def _update_scorer(document: Document) -> None:
    """Up to version 2 the scorer was a plugin, and did not note the alpha for which quantiles were predicted."""
    if calibration := document.get("calibration"):
        del calibration["scorer"]["use"]
        calibration["scorer"]["alpha"] = calibration["promise"]["alpha"]


def _merge_predictors(document: Document) -> None:
    """Up to version 2, trees with heads and trees with networks were predictors of their own, around plain trees."""

    def merged(stored: Any) -> Any:
        if isinstance(stored, list):
            return [merged(each) for each in stored]
        if not isinstance(stored, dict):
            return stored
        if stored.get("use") not in ("boosted_trees", "headed_trees", "hybrid"):  # Another predictor may hold some.
            return {key: merged(value) for key, value in stored.items()}
        inner = stored.pop("point", None) or stored.pop("trees", {})
        model = inner | stored | {"use": "additive"}
        if model.get("anchor") == len(model["forest"]["trees"]):
            model["anchor"] = None
        for head in model.get("further", ()):
            trees = head.pop("trees")
            head |= {"forest": trees["forest"], "loss": trees["loss"]}
        return model

    if "predictor" in document:
        document["predictor"] = merged(document["predictor"])


# For each earlier version, the steps that turn its documents, in place, into those of the next.
_STEPS: dict[int, tuple[Callable[[Document], None], ...]] = {
    1: (_add_job, _update_calibration),
    2: (_update_scorer, _merge_predictors),
}

VERSION = len(_STEPS) + 1


def migrate(document: Document, version: int) -> None:
    try:
        for earlier in range(version, VERSION):
            for step in _STEPS[earlier]:
                step(document)
    except (LookupError, TypeError, AttributeError) as error:
        raise HedgerowError(f"it is damaged, and not a file of version {version} ({error!r:.200})") from None
