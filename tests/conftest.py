import os

import pytest
from hypothesis import HealthCheck, settings

from pymlir.driver import flow
from pymlir.rewrite import instrumented
from tests.support import VerifyEachStep

_QUIET = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **_QUIET)
settings.register_profile("long", max_examples=3000, **_QUIET)
settings.load_profile("quick")


def pytest_configure(config):
    """Keep the disk cache out of the user's, but share it between the tests of a run."""
    os.environ.setdefault("PYMLIR_CACHE_DIR", str(config.rootpath / ".pytest_cache" / "pymlir"))


@pytest.fixture(autouse=True)
def verify_each_step_of_the_driver(monkeypatch):
    def verifying(compile):
        def wrapped(*arguments, **keywords):
            with instrumented(VerifyEachStep()):
                return compile(*arguments, **keywords)

        return wrapped

    for name in ("compile", "compile_work_group"):
        monkeypatch.setattr(flow, name, verifying(getattr(flow, name)))


@pytest.fixture(autouse=True)
def compile_anew(monkeypatch):
    """Tests watch and patch the compiler, which an artifact from the cache would pass by."""
    monkeypatch.setattr("pymlir.driver.cache._MOST_BYTES", 0)
