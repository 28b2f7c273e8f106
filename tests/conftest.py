import gc
import os

from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")
# With torch, JAX and numba loaded, frequent searches for garbage would take a tenth of the run.
gc.set_threshold(100_000)

# The first call of a kernel compiles it, so deadlines would measure numba.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
