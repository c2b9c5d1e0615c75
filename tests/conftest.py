import gc
import os

from hypothesis import HealthCheck, settings

# Seeded, and with no deadline, since the first example may wait for a kernel to compile.
settings.register_profile(
    "hedgerow", derandomize=True, deadline=None, max_examples=50, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("hedgerow")

# The workers share the cores, so the idle threads of OpenMP and BLAS should sleep, and not spin.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")
os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def pytest_collection_finish():
    """What is imported by now stays to the end, so the garbage collector need not walk it again."""
    gc.freeze()
