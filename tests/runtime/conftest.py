import subprocess
from pathlib import Path

import pytest

from tests.codegen.processors import lld
from tests.support import needs


@pytest.fixture(scope="session")
def hip(tmp_path_factory):
    """A ROCm prefix with the stand-in. In the test's own process, `hip` is the `StandIn`."""
    pytest.importorskip("msgpack")
    lld()
    (library := tmp_path_factory.mktemp("rocm") / "lib").mkdir()
    source = Path(__file__).with_name("hip_stand_in.c")
    command = [
        needs("gcc"),
        "-shared",
        "-fPIC",
        "-Wl,-soname,libamdhip64.so",
        source,
        "-o",
        library / "libamdhip64.so",
    ]
    subprocess.run(command, check=True)
    return library.parent
