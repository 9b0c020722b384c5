"""The wheel, used from outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from tests.support import ROOT


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    shutil.copytree(
        ROOT / "pymlir", folder / "pymlir", ignore=shutil.ignore_patterns("__pycache__")
    )
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"],
        cwd=folder,
        check=True,
        capture_output=True,
    )
    return next((folder / "dist").iterdir())


def test_the_wheel_has_every_file_and_needs_only_lark(wheel):
    archive = zipfile.ZipFile(wheel)
    files = [
        path for path in (ROOT / "pymlir").rglob("*") if path.is_file() and path.suffix != ".pyc"
    ]
    assert {str(path.relative_to(ROOT)) for path in files} <= set(archive.namelist())
    metadata = archive.read(
        next(name for name in archive.namelist() if name.endswith("METADATA"))
    ).decode()
    required = [
        line
        for line in metadata.splitlines()
        if line.startswith("Requires-Dist") and "extra ==" not in line
    ]
    assert len(required) == 1 and "lark" in required[0]


@pytest.mark.parametrize(
    ("tool", "flags", "code", "text"),
    [
        ("opt", ["--air-to-rocdl"], 0, "gpu.launch"),
        ("opt", ["--help"], 0, "--gpu-module-to-binary"),
        ("cc", [], 1, "its 'codegen' extra"),
        ("run", [], 1, "its 'codegen' extra"),
    ],
)
def test_with_lark_alone_the_core_works_and_the_rest_names_its_extra(
    wheel, tmp_path, tool, flags, code, text
):
    import lark

    zipfile.ZipFile(wheel).extractall(tmp_path)
    (tmp_path / "lark").symlink_to(os.path.dirname(lark.__file__))
    command = [
        sys.executable,
        "-S",
        "-m",
        f"pymlir.tools.{tool}",
        ROOT / "examples/air_matmul.mlir",
        *flags,
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (
        done.returncode == code
        and text in done.stdout + done.stderr
        and "Traceback" not in done.stderr
    )
