from hypothesis import HealthCheck, settings

# Seeded, and with no deadline, since the first example may wait for a kernel to compile.
settings.register_profile(
    "hedgerow", derandomize=True, deadline=None, max_examples=50, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("hedgerow")
