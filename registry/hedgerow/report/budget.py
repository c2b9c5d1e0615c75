"""Where the privacy budget went."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import htpy as h

from hedgerow.report.axes import number, percent, round_percent
from hedgerow.report.charts import Row, bars
from hedgerow.report.markup import figure, folded, named, section, table
from hedgerow_core import Privacy, Release
from hedgerow_core.privacy.history import Job

_STAGES = {"train": "Training", "calibrate": "Calibration", "tune": "Tuning the score", "evaluate": "Evaluation"}
_MOST_PURPOSES = 12


def budget(privacy: Privacy) -> h.Element | None:
    stages = dict.fromkeys(each.stage for each in privacy.releases)
    charts = [_stage(stage, [each for each in privacy.releases if each.stage == stage]) for stage in stages]
    if not charts:
        return None
    note = "Each sum that was taken of the rows had noise added, and was paid for from a budget. "
    if len(privacy.jobs) > 1:
        note += "Several jobs made this model, and their costs add up unless they read different people. "
        charts.insert(0, _jobs(privacy.jobs))
    elif len(charts) > 1:
        note += "The stages read different people, so each may spend all of it. "
    if math.isinf(privacy.epsilon):
        note += "Training had no budget, so the model as a whole is not private."
    else:
        note += f"It came to epsilon {privacy.epsilon:g} and delta {_odds(privacy.delta)}. Smaller is safer."
        note += "" if privacy.private else " But noise from a known seed protects nobody."
    header = ["Release", "Job", "Stage", "Count", "Noise multiplier", "Users asked"]
    rows: list[list[h.Node]] = [
        [
            named(release.name),
            release.job + 1,
            _STAGES.get(release.stage, release.stage),
            f"{release.count:,}",
            number(release.noise_multiplier, 6),
            round_percent(release.sample_rate),
        ]
        for release in privacy.releases
    ]
    releases = folded(
        "Every release, from which epsilon can be recomputed", table(header, rows, "plain"), appendix=True
    )
    return section("Where the privacy budget went", h.p[note], h.div(".flow")[charts], releases)


def _jobs(jobs: Sequence[Job]) -> h.Element:
    rows: list[list[h.Node]] = [
        [
            f"{place}. {job.kind.capitalize()}",
            number(job.epsilon),
            "new, as was declared" if job.new_users else "may be the same",
        ]
        for place, job in enumerate(jobs, 1)
    ]
    rows[0][2] = None
    return figure("Jobs", "In their order.", table(["", "Epsilon", "Its people"], rows, "plain"))


def _odds(chance: float) -> str:
    return f"1 in {1 / chance:,.0f}" if 1e-13 < chance < 0.01 else f"{chance:g}"


def _stage(stage: str, releases: Sequence[Release]) -> h.Element:
    costs: dict[str, float] = defaultdict(float)
    counts: Counter[str] = Counter()
    for release in releases:
        purpose = release.purpose or release.name
        costs[purpose] += release.cost * release.count
        counts[purpose] += release.count
    total, names = sum(costs.values()) or 1.0, sorted(costs, key=lambda name: -costs[name])
    parts = [(name, [name]) for name in names[:_MOST_PURPOSES]]
    if others := names[_MOST_PURPOSES:]:
        parts.append((f"{len(others):,} more", others))
    rows = []
    for label, members in parts:
        share, count = sum(costs[name] for name in members) / total, sum(counts[name] for name in members)
        rows.append(Row(named(label), [share], [percent(share), f"{count:,} sum{'s' * (count > 1)}"]))
    caption = "What the sums were for, and their shares of what this stage spent."
    return figure(_STAGES.get(stage, stage), caption, bars(rows))
