"""What the tests share: running pymlir and upstream's tools on text."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

import pymlir
from pymlir.rewrite import Instrument
from pymlir.syntax import print_op

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
IS_LONG = "PYMLIR_LONG_TESTS" in os.environ
"""Whether to run all of the cases that are sampled otherwise."""


class VerifyEachStep(Instrument):
    """A pass may break the IR on its way, so those that it runs itself are left out."""

    depth = 0

    def before_pass(self, current, op):
        self.depth += 1

    def after_pass(self, current, op):
        self.depth -= 1
        if not self.depth:
            pymlir.verify(op)


def needs(tool):
    """The path of an outside tool; skips the test without it."""
    return shutil.which(tool) or pytest.skip(f"{tool} is not installed")


def shared(path):
    """A file or folder under ../shared; skips the test without it."""
    if not (SHARED / path).exists():
        pytest.skip(f"../shared/{path} is absent")
    return SHARED / path


def opt(text, *passes, generic=False):
    """Our text for a module, after passes or pipelines."""
    return print_op(pymlir.parse(text, allow_unregistered=True).run(*passes), generic=generic)


def run_tool(tool, text, *flags):
    """An outside tool's output; fails the test with its message if it refuses the text."""
    done = subprocess.run([needs(tool), *flags], input=text, capture_output=True, text=True)
    assert done.returncode == 0, f"{tool} failed:\n{done.stderr}\n{text}"
    return done.stdout.strip()


def upstream_opt(text, *flags):
    return run_tool("mlir-opt-22", text, "--allow-unregistered-dialect", *flags)


def upstream_run(text, result, *libraries):
    """What mlir-runner prints for `@main`, with libraries such as `c_runner_utils`."""
    folder = Path(needs("mlir-runner-22")).resolve().parent.parent / "lib"
    found = [next(folder.glob(f"libmlir_{name}.so*"), None) for name in libraries]
    if None in found:
        pytest.skip("upstream's runner libraries are not installed")
    flags = [f"--shared-libs={each}" for each in found]
    return run_tool("mlir-runner-22", text, f"--entry-point-result={result}", *flags)


def same_as_upstream(text, *passes):
    """Assert that both forms of the text equal upstream's, and that ours reads back."""
    flags = ["--" + each.replace("{", "=", 1).removesuffix("}") for each in passes]
    ours = opt(text, *passes)
    assert ours == upstream_opt(text, *flags)
    generic = opt(ours, generic=True)
    assert generic == upstream_opt(ours, "--mlir-print-op-generic")
    assert opt(generic) == opt(ours)


def refused(text, message, *passes):
    """Assert a located error that holds `message`. Gives the error."""
    with pytest.raises(pymlir.MLIRError) as caught:
        opt(text, *passes)
    assert message in str(caught.value)
    assert caught.value.diagnostic.position is not None
    return caught.value


def filecheck(output, checks, tmp_path, *flags):
    """Assert that `output` passes the CHECK lines in the text `checks`."""
    (tmp_path / "checks").write_text(checks)
    run_tool("FileCheck-22", output, str(tmp_path / "checks"), *flags)
