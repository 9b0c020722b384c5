"""The Toy compiler in examples/. It runs in processes of its own, to keep its dialect out of this one."""

import json
import random
import subprocess
import sys

import numpy as np

from tests.support import ROOT

TOY = ROOT / "examples/toy"
PRELUDE = """
struct Pair { var a; var b; }
struct Box { Pair pair; var c; }
def flip(x) { return transpose(x); }
def second(Pair pair) { return pair.b; }
def fma(Box box) { return box.pair.a * second(box.pair) + box.c; }
def show(x) { print(x); }
"""


def python(*arguments, input=None):
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=TOY, input=input, capture_output=True, text=True)


def output(*arguments, input=None):
    done = python(*arguments, input=input)
    assert done.returncode == 0, done.stderr
    return done.stdout


def printed(array):
    rows = np.atleast_1d(array).reshape(-1, np.atleast_1d(array).shape[-1])
    return "".join("".join(f"{x:f} " for x in row) + "\n" for row in rows)


def random_program(seed):
    """Its text, and what NumPy says that it prints."""
    draw = random.Random(seed)
    lines, values, expected = [], [], ""
    for shape in [(), (12,), (3, 4), (2, 3, 2)]:
        values.append(np.random.default_rng(seed).integers(-3, 4, shape).astype(float))
        lines.append(f"var v{len(lines)} = {values[-1].tolist()};")
    for n in range(len(values), 20):
        i = draw.randrange(n)
        j, k = draw.choices([m for m in range(n) if values[m].shape == values[i].shape], k=2)
        a, b, c = values[i], values[j], values[k]
        shape = draw.choice([(12,), (3, 4), (4, 3), (2, 3, 2)] if a.size == 12 else [(1, 1)])
        line, value = draw.choice([
            (f"var v{n} = v{i} + v{j} * v{k};", a + b * c),
            (f"var v{n} = flip(v{i});", a.T),
            (f"var v{n} = transpose(flip(v{i} + v{j}));", a + b),
            (f"var v{n}<{', '.join(map(str, shape))}> = v{i};", a.reshape(shape)),
            (f"Box b{n} = {{{{v{i}, v{j}}}, v{k}}}; var v{n} = fma(b{n});", a * b + c),
        ])  # fmt: skip
        lines.append(line)
        values.append(value)
        if n > 16 or draw.random() < 0.2:
            lines.append(f"show(v{n});")
            expected += printed(value)
    return PRELUDE + "def main() {\n" + "\n".join(lines) + "\n}\n", expected


def test_a_program_prints_what_numpy_computes(tmp_path):
    text, expected = random_program(seed=0)
    (tmp_path / "p.toy").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert output("toyc.py", tmp_path / "p.toy") == expected


def test_the_dialect_reads_what_it_prints():
    text = output("toyc.py", "structs.toy", "--emit", "mlir")
    assert "toy.access" in text
    again = output("-m", "pymlir.tools.opt", "--load-plugin", "dialect.py", "-", input=text)
    assert again.strip() == text.strip()


def test_the_loops_fuse_into_one_nest():
    text = output("toyc.py", "transpose.toy", "--emit", "affine")
    assert [text.count(op) for op in ("affine.for", "memref.alloc", "memref.dealloc")] == [2, 1, 1]


def test_an_error_in_inlined_code_shows_its_line_and_each_call(tmp_path):
    lines = ["def f(a) { return a + [1]; }", "def g(a) { print(f(a)); }", "def main() { g(1); }"]
    (tmp_path / "p.toy").write_text("\n".join(lines))
    done = python("toyc.py", tmp_path / "p.toy")
    assert done.returncode == 1
    assert done.stderr.replace(f"{tmp_path}/", "").splitlines()[:9] == [
        "p.toy:1:23: error: 'toy.add' op has shapes that differ: tensor<f64> and tensor<1xf64>",
        lines[0], "^".rjust(23),
        "p.toy:2:18: note: called from", lines[1], "^".rjust(18),
        "p.toy:3:14: note: called from", lines[2], "^".rjust(14),
    ]  # fmt: skip


def test_each_mistake_is_found_where_it_is():
    """`@` marks the place."""
    mistakes = {
        "def main() { print(1) @}": "expected",
        "def main() {@": "expected",
        "def main() { @$ }": "unexpected character",
        "@": "needs a 'main'",
        "def main() { print([[1, 2], @[3]]); }": "row's shape",
        "def main() { @var a<2, 2> = [1, 2]; }": "of 2 elements",
        "def main() { var a<@2.5> = 1; }": "expected a size",
        "def f(a, b) { return a + @b; } def main() { print(f([1], [1, 2])); }": "shapes that differ",
        "def f(a) { return a; } def main() { print(@f(1, 2)); }": "calls 'f' as",
        "def f() {} def main() { print(@f()); }": "returns nothing",
        "def main() { @main(); }": "no function",
        "def main() { return; @print(1); }": "after 'return'",
        "struct S { var a; } def main() { S s = {1}; print(s.@b); }": "no member 'b'",
        "struct S { var a; } def main() { S s = @{1, 2}; }": "expected the members a",
        "struct S { var a; } def main() { S s = {1}; @print(s); }": "toy.struct",
        "def main() { print("
        + "[" * 56
        + "@"
        + "[" * 2000
        + "1"
        + "]" * 2056
        + "); }": "too deeply",
    }
    script = """
import json, sys
from toyc import ir, toyc
for text in json.load(sys.stdin):
    try:
        toyc(ir.Source(text.replace("@", ""), "p"), "shaped")
    except ir.MLIRError as error:
        print(str(error).splitlines()[0])
"""
    errors = output("-c", script, input=json.dumps([*mistakes])).splitlines()
    for (text, cause), error in zip(mistakes.items(), errors, strict=True):
        assert error.startswith(f"p:1:{text.index('@') + 1}: error: ") and cause in error, text
