"""Run the fuzzer of tests/fuzzing.py under a cap on memory and time: `python benchmarks/fuzz.py [CASES] [FIRST]`."""

import faulthandler
import resource
import sys
import tempfile
import traceback
from collections import Counter
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from fuzzing import attempt

MEMORY, SECONDS = 6 * 2**30, 120  # the first cases may wait for kernels to compile


def main(cases: int = 100_000, first: int = 0) -> int:
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    faulthandler.enable()
    outcomes: Counter[tuple[str, bool]] = Counter()
    faults: Counter[str] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for number in range(first, first + cases):
            faulthandler.dump_traceback_later(SECONDS, exit=True)
            try:
                outcomes[attempt(number, Path(folder))] += 1
            except KeyboardInterrupt:
                raise
            except BaseException as error:  # a panic in a library is no Exception
                frames = traceback.extract_tb(error.__traceback__)
                frame = [frame for frame in frames if "site-packages" not in frame.filename][-1]
                faults[place := f"{type(error).__name__} at {frame.filename}:{frame.lineno}"] += 1
                if faults[place] == 1:
                    print(f"case {number}: {place}: {error!r:.150}", flush=True)
    for kind in sorted({kind for kind, _ in outcomes}):
        print(f"{kind:14}{outcomes[kind, True]:8,} refused{outcomes[kind, False]:8,} valid")
    print(f"{faults.total():,} faults in {cases:,} cases")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
