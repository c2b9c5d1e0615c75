"""Machine code on disk is never stale, and never needed."""

import os
import subprocess
import sys

import pytest

KERNEL = "from hedgerow_plugins.kernels.jit import kernel\n{}\n@kernel\ndef {}():\n    return {}\n"


def answer(folder, setup=""):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / "cache")}
    script = f"{setup}\nfrom caller import outer\nprint(outer(), len(outer.stats.cache_hits))"
    run = subprocess.run([sys.executable, "-Bc", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout.split()


def write(folder, value):
    (folder / "callee.py").write_text(KERNEL.format("", "inner", value))
    if not (folder / "caller.py").exists():
        (folder / "caller.py").write_text(KERNEL.format("from callee import inner", "outer", "inner()"))


def test_a_kernel_is_compiled_again_when_one_that_it_calls_changes(tmp_path):
    write(tmp_path, 1)
    assert [answer(tmp_path), answer(tmp_path)] == [["1", "0"], ["1", "1"]]
    write(tmp_path, 22)
    assert answer(tmp_path) == ["22", "0"]


def test_kernels_run_with_nowhere_to_write(tmp_path):
    write(tmp_path, 1)
    read_only = "import os\ndef refuse(*a, **k): raise PermissionError\nos.makedirs = refuse"
    assert answer(tmp_path, read_only) == ["1", "0"] and not (tmp_path / "cache").exists()


@pytest.mark.parametrize(("pattern", "content"), [("*.nbi", b""), ("*.nbc", b"\x80\x05damaged")])
def test_a_damaged_cache_is_written_again(tmp_path, pattern, content):
    write(tmp_path, 1)
    answer(tmp_path)
    for file in tmp_path.rglob(pattern):
        file.write_bytes(content)
    assert [answer(tmp_path), answer(tmp_path)] == [["1", "0"], ["1", "1"]]


def test_code_that_was_saved_under_another_signature_is_not_run(tmp_path):
    (tmp_path / "caller.py").write_text(KERNEL.format("", "outer", "x * 2").replace("outer()", "outer(x=1)"))
    warm = "from caller import outer\nouter(1.5)"
    assert answer(tmp_path, warm) == ["2", "0"]
    first, second = sorted(tmp_path.rglob("*.nbc"))
    first.write_bytes(second.read_bytes())
    assert answer(tmp_path, f"{warm}\nassert outer(1.5) == 3") == ["2", "1"]


def test_code_of_an_earlier_source_is_not_run_after_a_save_was_cut_short(tmp_path):
    (tmp_path / "caller.py").write_text(KERNEL.format("", "outer", 1))
    answer(tmp_path)
    (tmp_path / "caller.py").write_text(KERNEL.format("", "outer", 22))
    only_the_index = "from numba.core.caching import IndexDataCacheFile as F\nF._save_data = lambda *_: None"
    assert [answer(tmp_path, only_the_index), answer(tmp_path)] == [["22", "0"]] * 2
