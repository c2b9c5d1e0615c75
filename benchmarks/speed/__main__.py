"""Times each feature through each interface, beside its peer, and prints Markdown tables."""

import argparse
import os
from pathlib import Path

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "parts", nargs="*", help="defaults opacus fit real stopped predict conformal pfl ebm commands scaling growth"
)
parser.add_argument("--data", type=Path, required=True, help="the folder of the real tables")
parser.add_argument("--pfl-python", type=Path, default=Path(".venv/pfl/bin/python"))
parser.add_argument("--opacus-python", type=Path, default=Path(".venv/opacus/bin/python"))
parser.add_argument("--threads", type=int, default=os.cpu_count())
options = parser.parse_args()
for variable in ("NUMBA_NUM_THREADS", "OMP_NUM_THREADS", "POLARS_MAX_THREADS"):
    os.environ[variable] = str(options.threads)


def main() -> None:
    # Imported once the thread counts are set.
    from commands import commands
    from conformal import conformal
    from growth import growth
    from private import beside_ebm, beside_lightgbm, beside_opacus, beside_pfl
    from timing import row
    from trees import fits, predictions, real_fits, scaling, stopped_fits

    parts = {
        "defaults": beside_lightgbm(options.threads),
        "opacus": beside_opacus(options.threads, options.opacus_python),
        "fit": fits(options.threads),
        "real": real_fits(options.threads, options.data),
        "stopped": stopped_fits(options.threads, options.data),
        "predict": predictions(options.threads),
        "conformal": conformal(),
        "pfl": beside_pfl(options.threads, options.data, options.pfl_python),
        "ebm": beside_ebm(options.threads, options.data),
        "commands": commands(options.threads),
        "scaling": scaling(options.threads),
        "growth": growth(),
    }
    for name in options.parts or parts:
        print(f"\n### {name}\n\n| Case | hedgerow | Peer | Ratio | Note |\n|---|---|---|---|---|")
        for result in parts[name]:
            print(row(result), flush=True)


main()
