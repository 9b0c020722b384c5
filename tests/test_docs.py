"""The manual's examples run, its links lead somewhere, and the reference is current."""

import re
import subprocess
import sys

import pytest

from pymlir.tools.reference import api_pages, pages
from tests.support import ROOT

PAGES = [
    ROOT / "README.md",
    *sorted((ROOT / "docs").glob("*.md")),
    *sorted((ROOT / "specs").glob("*.md")),
]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.S | re.M)


def run_in_a_copy_of_examples(command, folder):
    (folder / "examples").symlink_to(ROOT / "examples")
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, tmp_path):
    (tmp_path / "page.py").write_text("\n".join(blocks(page, "python")))
    run_in_a_copy_of_examples([sys.executable, "page.py"], tmp_path)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "bash")], ids=lambda p: p.name)
def test_shell_examples_run(page, tmp_path):
    """Commands that need a GPU, or take long, are fenced as `sh` instead."""
    run_in_a_copy_of_examples(
        ["bash", "-euo", "pipefail", "-c", "\n".join(blocks(page, "bash"))], tmp_path
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    targets = re.findall(r"\]\((?!http)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_tutorial_is_short():
    assert len((ROOT / "docs/tutorial.md").read_text().splitlines()) < 100


@pytest.mark.parametrize(
    "arguments, made", [("specs/dialects", pages), ("--api docs/api", api_pages)]
)
def test_the_reference_is_current(arguments, made):
    stored = {path.name: path.read_text() for path in (ROOT / arguments.split()[-1]).iterdir()}
    stale = sorted({name for name, _ in stored.items() ^ made().items()})
    assert not stale, f"run: python -m pymlir.tools.reference {arguments}"
