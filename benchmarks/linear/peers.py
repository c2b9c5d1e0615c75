"""The accuracy of `linear` beside the private linear model of benchmarks/accuracy/peers.csv, under its protocol.

python benchmarks/linear/peers.py [--data DIR] [--seeds 5] [--epsilons 0.3 1 3] [--tables adult ...]
"""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

ACCURACY = Path(__file__).parents[1] / "accuracy"
sys.path.insert(0, str(ACCURACY))

from tables import CONTESTED, figure, load, show  # noqa: E402


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--epsilons", type=float, nargs="+", default=[0.3, 1.0, 3.0])
    parser.add_argument("--tables", nargs="+", default=list(CONTESTED))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    peers = pd.read_csv(ACCURACY / "peers.csv").query("peer == 'private linear model'")
    best = peers.set_index(["table", "epsilon"])["value"]

    def cell(name: str, epsilon: float) -> str:
        table = load(name, options.data)
        # The peer's model of a number is least squares, whatever the target's skew.
        model = {"use": "linear"} | ({"loss": "squared"} if table.metric == "rmse" else {})
        ours = np.mean([table.score(*each) for each in table.fits(epsilon, range(options.seeds), model=model)])
        if (peer := best.get((name, epsilon))) is None:
            return figure(ours)
        return f"{figure(ours)} ({figure(peer)}){'' if table.matches(ours, peer) else ' short'}"

    lines = ([name, *(cell(name, epsilon) for epsilon in options.epsilons)] for name in options.tables)
    show(["Table", *(f"Epsilon {epsilon:g} (peer)" for epsilon in options.epsilons)], lines)


if __name__ == "__main__":
    main()
