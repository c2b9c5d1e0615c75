"""A second process compiles what a first private fit needs late."""

import os
import subprocess
import sys

START = "from hedgerow_plugins.backends.ahead import LATE_KERNELS, compile_ahead\n"


def run(script, **environment):
    result = subprocess.run([sys.executable, "-c", START + script], env=os.environ | environment, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


def test_the_late_kernels_are_those_that_a_default_fit_calls():
    fit = (
        "import hedgerow; from hedgerow.demo import *; rows = demo_table(40_000); hedgerow.build(demo_spec()).fit(rows)"
    )
    run(f"{fit}; assert all(each in k.signatures for k, each in LATE_KERNELS)")


def test_they_reach_the_disk_and_later_runs_start_no_process(tmp_path):
    loads = "[k.compile(each) for k, each in LATE_KERNELS]; assert all(k.stats.cache_hits for k, _ in LATE_KERNELS)"
    first = "import numpy; from hedgerow_plugins.clipping.bounds import row_lengths; row_lengths(numpy.ones((1, 1)))"
    environment = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_NUM_THREADS": "2"}
    run("assert compile_ahead() is None", **environment | {"NUMBA_NUM_THREADS": "1"})
    odd_path = "import pathlib, sys; sys.path.append(pathlib.Path())"
    run(f"{odd_path}; assert compile_ahead().wait() == 0; {loads}; {first}", **environment)
    run("assert compile_ahead() is None", **environment)
