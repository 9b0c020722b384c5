"""pymlir-opt, as a user runs it."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pymlir.ir.unsupported import PASSES, why_unsupported
from tests.support import ROOT, needs, upstream_opt

PROGRAM = """func.func @f(%x: i32) -> i32 {
  %zero = arith.constant 0 : i32
  %same = arith.addi %x, %zero : i32
  return %same : i32
}
"""
PLUGIN = """
from pymlir.ods import Dialect, Op
from pymlir.rewrite import Pass

Dialect("extra")

class Hello(Op, name="extra.hello"):
    format = "attr-dict"

class Greet(Pass, name="greet"):
    def run(self, root):
        root.body.entry.insert(Hello())
"""


def run(*arguments, text=PROGRAM, **environment):
    command = [sys.executable, "-m", "pymlir.tools.opt", *map(str, arguments)]
    done = subprocess.run(
        command, input=text, capture_output=True, text=True, cwd=ROOT, env=os.environ | environment
    )
    assert "Traceback" not in done.stderr
    return done


@pytest.mark.parametrize(
    "flags",
    [
        ["--canonicalize"],
        ["-canonicalize"],
        ["--pass", "canonicalize"],
        ["--pass-pipeline=builtin.module(func.func(canonicalize))"],
    ],
)
def test_spellings_of_a_pass(flags):
    assert run(*flags).stdout == upstream_opt(PROGRAM, "--canonicalize") + "\n\n"


def test_a_refused_chunk_prints_nothing_and_the_rest_go_on():
    done = run("--split-input-file", text="module @a {}\n// -----\nnope\n// -----\nmodule @b {}")
    assert done.stdout == "module @a {\n}\n\n// -----\n// -----\nmodule @b {\n}\n\n"
    assert done.returncode == 1 and done.stderr.startswith("<stdin>:3:1: error: ")


def test_a_failed_run_leaves_the_output_whole(tmp_path):
    output = tmp_path / "out.mlir"
    assert run("-o", output).returncode == 0
    before = output.read_text()
    assert run("-o", output, text="nope").returncode == 1
    assert output.read_text() == before and os.listdir(tmp_path) == ["out.mlir"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["missing.mlir"], "missing.mlir: No such file"),
        (["--canonicalise"], "did you mean 'canonicalize'"),
        (["--split-input"], "did you mean '--split-input-file'"),
        (["--convert-scf-to-spirv"], "pass 'convert-scf-to-spirv' is unsupported"),
        (["--pass-pipeline=any(sparsifier)"], "pass 'sparsifier' is unsupported"),
        (["--mlir-print-value-users"], "option '--mlir-print-value-users' is unsupported"),
        (["--pass"], "needs a value"),
        (["-o", "no/such/folder/x"], "no/such/folder/x"),
        (["--load-plugin", "no_such_module"], "no_such_module"),
    ],
)
def test_bad_command_lines(arguments, message):
    done = run(*arguments)
    assert done.returncode == 1 and message in done.stderr and done.stderr.count("error:") == 1


def test_verify_diagnostics():
    text = """func.func private @f() // expected-note {{existing symbol}}
        // expected-error-re@below {{redefinition of {{.*}} 'f'}}
        func.func private @f()"""
    assert run("--verify-diagnostics", text=text).returncode == 0
    done = run("--verify-diagnostics", text=text.replace("@below", "@+5"))
    assert (
        done.returncode == 1
        and "unexpected error" in done.stderr
        and "was not produced" in done.stderr
    )


def test_keep_names():
    assert "%same = arith.addi %x, %zero : i32" in run("--keep-names").stdout


def test_printing_tracing_and_timing():
    done = run(
        "--canonicalize",
        "--cse",
        "--mlir-print-ir-after-change",
        "--mlir-print-ir-before=cse",
        "--trace-rewrites",
        "--mlir-timing",
    )
    assert re.findall(r"IR Dump (\w+) .*\((.*)\)", done.stderr) == [
        ("After", "canonicalize"),
        ("Before", "cse"),
    ]
    assert "<stdin>:3:11: remark: arith.addi fold replaced 'arith.addi'" in done.stderr
    assert re.search(r"%\)  cse\n", done.stderr)


def test_help_lists_passes_with_their_options():
    assert re.search(r"--air-to-rocdl\n.*\n +wave-size=64", run("--help").stdout)


def test_view_op_graph_escapes_its_labels():
    graph = run(
        "--view-op-graph", text='module attributes {a.b = "\\"];"} {\n' + PROGRAM + "}"
    ).stderr
    assert graph.count(" -> n") == 3 and r'a.b: \"\\22];\""];' in graph


def test_plugins_from_a_file_and_from_entry_points(tmp_path):
    (tmp_path / "extra_plugin.py").write_text(PLUGIN)
    assert "extra.hello" in run("--greet", "--load-plugin", tmp_path / "extra_plugin.py").stdout
    (info := tmp_path / "extra-1.0.dist-info").mkdir()
    (info / "METADATA").write_text("Name: extra\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        "[pymlir.dialects]\nextra = extra_plugin\n[pymlir.passes]\ngreet = extra_plugin\n"
    )
    assert run("--greet", text="", PYTHONPATH=str(tmp_path)).stdout.count("extra.hello") == 1
    assert run(text="extra.hello", PYTHONPATH=str(tmp_path)).returncode == 0


def test_a_fault_of_our_own_is_a_located_error_and_a_users_keeps_its_traceback(tmp_path):
    (tmp_path / "breaks_a_fold.py").write_text(
        "from pymlir.dialects import arith\narith.AddI.fold = divmod"
    )
    done = run("--canonicalize", "--load-plugin", tmp_path / "breaks_a_fold.py")
    assert done.returncode == 1
    assert done.stderr.startswith("<stdin>:3:11: error: pymlir cannot handle this input (TypeError")
    (tmp_path / "faulty.py").write_text(PLUGIN.replace("insert(Hello())", "no_such_method()"))
    command = [
        sys.executable,
        "-m",
        "pymlir.tools.opt",
        "--greet",
        "--load-plugin",
        tmp_path / "faulty.py",
    ]
    done = subprocess.run(command, input=PROGRAM, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 1 and 'faulty.py", line' in done.stderr


def test_a_shared_damaged_or_unwritable_cache_costs_only_time(tmp_path):
    def output(folder):
        return run(PYMLIR_CACHE_DIR=str(folder)).stdout

    with ThreadPoolExecutor(2) as pool:
        assert set(pool.map(output, [tmp_path] * 2)) == {expected := run().stdout}
    (entry,) = (tmp_path / "grammar").iterdir()
    entry.write_bytes(entry.read_bytes()[:-9])
    assert output(tmp_path) == output(entry / "not-a-folder") == expected


PROBE = """<script>addEventListener("load", () => {
  const shown = [...document.querySelectorAll("section")].filter(each => each.offsetHeight);
  const removed = [...shown[0].querySelectorAll("del")].map(each => each.textContent.trim());
  document.title = [shown.length, shown[0].querySelector("h2").textContent, window.hit, ...removed].join("|");
})</script>"""


def test_the_html_page_in_a_browser(tmp_path):
    page = tmp_path / "passes.html"
    text = 'module attributes {a.b = "</pre><script>hit=1</script>"} {\n' + PROGRAM + "}"
    assert run("--cse", "--canonicalize", "--ir-html", page, text=text).returncode == 0
    page.write_text(page.read_text() + PROBE)
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync"
    command = [
        needs("chromium"),
        *flags.split(),
        *["--no-sandbox"] * (os.getuid() == 0),
        f"--user-data-dir={tmp_path}/profile",
    ]
    dom = subprocess.run(
        [*command, "--dump-dom", f"{page.as_uri()}#s2"], capture_output=True, text=True, timeout=120
    ).stdout
    title = re.search("<title>(.*)</title>", dom)[1]
    assert (
        title
        == "1|canonicalize||%c0_i32 = arith.constant 0 : i32|%0 = arith.addi %arg0, %c0_i32 : i32"
    )


def test_every_command_takes_bytecode(tmp_path):
    program = (
        "llvm.func @main() -> i32 {\n%c = llvm.mlir.constant(7 : i32) : i32\nllvm.return %c : i32}"
    )
    path, kernels = tmp_path / "program.mlirbc", tmp_path / "kernels.mlirbc"
    assert run("--emit-bytecode", "--verify-roundtrip", "-o", path, text=program).returncode == 0
    assert run(path, "--split-input-file").stdout == run(text=program).stdout
    run("examples/air_matmul.mlir", "--emit-bytecode", "--emit-bytecode-version=4", "-o", kernels)
    for tool, arguments, expected in [
        ("translate", [path, "--mlir-to-llvmir"], "ret i32 7"),
        ("run", [path, "--target=cpu", "--entry-point-result=i32"], "7"),
        ("cc", [kernels, "--emit=input"], "air.launch"),
    ]:
        command = [sys.executable, "-m", f"pymlir.tools.{tool}", *arguments]
        assert expected in subprocess.check_output(command, text=True, cwd=ROOT)


CONSTANTS = """"t.op"() {a = dense<[1, 2, 3]> : tensor<3xi8>, b = dense<1> : tensor<9xi8>,
  c = dense<[1, 2]> : tensor<2xi8>, d = sparse<[0, 1, 2], [4, 5, 6]> : tensor<9xi8>,
  e = dense_resource<long> : tensor<3xi8>, f = dense_resource<short> : tensor<2xi8>} : () -> ()
{-# dialect_resources: {builtin: {long: "0x01000000010203", short: "0x010000000102"}} #-}"""


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (CONSTANTS, "--mlir-elide-elementsattrs-if-larger=2"),
        (CONSTANTS, "--mlir-elide-resource-strings-if-larger=16"),
        (PROGRAM, "--no-implicit-module --pass-pipeline=func.func(canonicalize)"),
    ],
    ids=["elements", "resources", "no module"],
)
def test_flags_print_what_upstream_does(text, flags):
    ours = run("--allow-unregistered-dialect", *flags.split(), text=text)
    assert ours.stdout.strip() == upstream_opt(text, *flags.split())


def test_no_implicit_module_needs_one_op():
    done = run("--no-implicit-module", text=PROGRAM + PROGRAM.replace("@f", "@g"))
    assert (
        done.returncode == 1 and "<stdin>:6:1: error: source must contain a single" in done.stderr
    )


def test_dumps_go_to_the_files_that_upstream_writes(tmp_path):
    text = PROGRAM + PROGRAM.replace("@f", '@"../g"')
    flags = ["--pass-pipeline=builtin.module(cse,func.func(cse,canonicalize),cse)"]
    flags += [
        "--mlir-print-ir-after-all",
        "--mlir-print-ir-module-scope",
        "--mlir-disable-threading",
    ]
    run(*flags, f"--mlir-print-ir-tree-dir={tmp_path}/ours", text=text)
    upstream_opt(text, *flags, f"--mlir-print-ir-tree-dir={tmp_path}/theirs")
    ours, theirs = (
        {f.relative_to(top): f.read_text().partition(" (")[2].strip() for f in top.rglob("*.mlir")}
        for top in (tmp_path / "ours", tmp_path / "theirs")
    )
    assert ours == theirs and len(ours) == 6


def test_only_the_pass_that_failed_is_dumped():
    done = run("--cse", "--llvm-require-lowered", "--mlir-print-ir-after-failure")
    assert done.returncode == 1 and done.stderr.count("IR Dump") == 1
    assert "Failed (llvm-require-lowered) //----- //\nmodule {" in done.stderr


def test_a_dumped_pipeline_can_be_run():
    flags = "--canonicalize=max-iterations=3", "--pass-pipeline=func.func(cse)"
    first = run("--dump-pass-pipeline", *flags)
    pipeline = first.stderr.partition("\n")[2]
    again = run("--dump-pass-pipeline", f"--pass-pipeline={pipeline}")
    assert "max-iterations=3" in pipeline and "func.func(\n    cse\n  )" in pipeline
    assert (again.stdout, again.stderr) == (first.stdout, first.stderr)


def test_each_pass_of_upstream_is_listed_or_called_unsupported():
    ours, theirs = (
        set(re.findall(r"^  --([\w-]+)", listing, re.M))
        for listing in (run("--list-passes").stdout, upstream_opt("", "--list-passes"))
    )
    assert "cse" in ours & theirs
    assert [name for name in theirs - ours if not why_unsupported(name, PASSES)] == []
