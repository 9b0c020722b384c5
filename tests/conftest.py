import os

from hypothesis import HealthCheck, settings

_QUIET = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **_QUIET)
settings.register_profile("long", max_examples=3000, **_QUIET)
settings.load_profile("quick")


def pytest_configure(config):
    """Keep the disk cache out of the user's, but share it between the tests of a run."""
    os.environ.setdefault("PYMLIR_CACHE_DIR", str(config.rootpath / ".pytest_cache" / "pymlir"))
