"""`hedgerow audit`."""

import json
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from hedgerow.cli.terminal import columns, printable, progress_bar


def audit(
    spec: Path,
    /,
    *,
    runs: int = 100,
    users: int = 10_000,
    confidence: float = 0.95,
    seed: int = 0,
    as_json: Annotated[bool, Parameter(name="--json")] = False,
) -> int:
    """Attack a spec's privacy on made-up tables, and give a lower bound on its epsilon. Exits with 1 if it fails.

    Parameters
    ----------
    spec
        A TOML, JSON or YAML file. No data is needed.
    runs
        How many fits to run with a worst-case user, and how many without, for each stage. More give a tighter bound.
    users
        How many users the generated tables have. Choose about as many as in your own table.
    confidence
        The chance that the bound is at most the true epsilon.
    seed
        The seed of the generated tables and of the noise.
    as_json
        Print JSON.
    """
    import attrs

    from hedgerow.audit import audit as attack

    with progress_bar("Choosing an attack") as progress:
        result = attack(spec, runs, users, confidence, seed, progress=progress)
    if as_json:
        print(
            json.dumps({"passed": result.passed, "lower_bound": result.lower_bound, **attrs.asdict(result)}, indent=2)
        )
        return int(not result.passed)
    header = "stage", "canary", "attack", "found", "false alarms", "epsilon at least"
    rows = [
        (g.stage, g.canary, g.attack, f"{g.hits}/{g.runs}", f"{g.false_alarms}/{g.runs}", f"{g.lower_bound:.3f}")
        for g in result.guesses
    ]
    print(printable(f"Releases audited: {', '.join(result.releases)}."))
    print(columns([header, *rows]), *(printable(f"Fault: {fault}.") for fault in result.faults), sep="\n")
    print(
        f"{'Passed' if result.passed else 'FAILED'}: the spec claims epsilon {result.claimed:g}, and with "
        f"{100 * result.confidence:g}% confidence it is at least {result.lower_bound:.3f}."
    )
    if result.passed and result.ceiling <= result.claimed:
        print(f"But {runs} runs could show no more than {result.ceiling:.3g}, so raise --runs to test that claim.")
    return int(not result.passed)
