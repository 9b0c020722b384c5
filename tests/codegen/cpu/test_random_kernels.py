"""Random kernels, each written as MLIR and as a Python generator that yields at its barriers."""

import random

import numpy as np
import pytest

import pymlir
from pymlir.runtime.kernels import Kernels
from tests.support import IS_LONG

SLOTS = 4
BINARY = {
    "addi": "{} + {}", "subi": "{} - {}", "muli": "{} * {}", "andi": "{} & {}", "xori": "{} ^ {}",
    "maxsi": "max({}, {})",
}  # fmt: skip


def wrap(number):
    return (number + 2**31) % 2**32 - 2**31


class Writer:
    """Every value is an i32. A work-item writes only its own elements, so nothing races."""

    def __init__(self, seed, items):
        self.random, self.items = random.Random(seed), items
        self.mlir, self.python, self.count, self.depth = [], [], 0, 1

    def line(self, mlir, python=None):
        self.mlir.append(mlir)
        if python is not None:
            self.python.append("    " * self.depth + python)

    def fresh(self):
        self.count += 1
        return f"v{self.count}"

    def define(self, mlir, python):
        name = self.fresh()
        self.line(f"%{name} = {mlir}", f"{name} = {python}")
        return name

    def constant(self, number):
        return self.define(f"arith.constant {number} : i32", number)

    def binary(self, kind, a, b):
        return self.define(f"arith.{kind} %{a}, %{b} : i32", f"wrap({BINARY[kind].format(a, b)})")

    def modulo(self, a, b):
        b = self.constant(b) if isinstance(b, int) else b
        return self.define(f"arith.remui %{a}, %{b} : i32", f"{a} % 2**32 % {b}")

    def index(self, a):
        return self.define(f"arith.index_cast %{a} : i32 to index", a)

    def less(self, a, b):
        return self.define(f"arith.cmpi slt, %{a}, %{b} : i32", f"{a} < {b}")

    def load(self, buffer, type, at):
        at = self.index(at)
        return self.define(f"memref.load %{buffer}[%{at}] : {type}", f"int({buffer}[{at}])")

    def store(self, value, buffer, type, at):
        at = self.index(at)
        self.line(f"memref.store %{value}, %{buffer}[%{at}] : {type}", f"{buffer}[{at}] = {value}")

    def body(self, values, together, result, word="scf.yield"):
        self.depth += 1
        values = self.block(values, together, 3)
        last = self.binary("addi", values[-1], self.random.choice(values))
        self.line(f"{word} %{last} : i32", f"{result} = {last}")
        self.depth -= 1

    def block(self, values, together, length):
        values = list(values)
        for _ in range(length):
            values.append(self.statement(values, together))
        return values

    def statement(self, values, together):
        pick = self.random.choice
        a, b = pick(values), pick(values[-3:])
        kinds = ["binary", "binary", "load", "store", "private", "vector", "atomic", "divide"]
        kinds += ["if", "if", "for", "while"] * (self.depth < 4) + ["exchange"] * 2 * together
        kind, result = pick(kinds), self.fresh()
        uniform = self.random.random() < 0.4
        control = pick(["n", "group"]) if uniform else a
        if kind == "binary":
            return self.binary(pick(list(BINARY)), a, pick([b, self.constant(pick([1, 3, -1]))]))
        if kind == "load":
            near = self.binary("addi", "gid", self.modulo(control, 5))
            return self.load("data", "memref<?xi32>", pick([near, self.modulo(a, 100)]))
        if kind == "store":
            row = self.binary("muli", self.modulo(control, SLOTS), "n")
            self.store(b, "out", "memref<?xi32>", self.binary("addi", row, "gid"))
            return b
        if kind == "private":
            self.store(b, "own", "memref<4xi32, 5>", self.modulo(control, 4))
            return self.load("own", "memref<4xi32, 5>", self.modulo(pick(values), 4))
        if kind == "vector":
            at = self.index(self.modulo(a, 100))
            self.line(f"%w{result} = vector.load %data[%{at}] : memref<?xi32>, vector<2xi32>")
            return self.define(
                f"vector.extract %w{result}[1] : i32 from vector<2xi32>", f"int(data[{at} + 1])"
            )
        if kind == "atomic":
            self.line(
                f"%{result} = memref.atomic_rmw addi %{b}, %total[] : (i32, memref<i32>) -> i32",
                f"total[...] = wrap(int(total) + {b})",
            )
            return a
        if kind == "exchange":
            self.store(b, "tile", f"memref<{self.items}xi32, 3>", "lid")
            self.line("gpu.barrier", "yield")
            got = self.load("tile", f"memref<{self.items}xi32, 3>", self.modulo(a, self.items))
            self.line("gpu.barrier", "yield")
            return got
        if kind == "divide":
            divisor = self.modulo(a, 3)
            test = self.less(self.constant(0), divisor)
            self.line(
                f"%{result} = scf.if %{test} -> i32 {{",
                f"{result} = {b} % 2**32 % {divisor} if {test} else {a}",
            )
            self.line(
                f"%q{result} = arith.remui %{b}, %{divisor} : i32\nscf.yield %q{result} : i32"
            )
            self.line(f"}} else {{ scf.yield %{a} : i32 }}")
            return result
        inside, carried = together and uniform, self.fresh()
        if kind == "if":
            test = self.less(self.modulo(control, 40), self.constant(pick([1, 20, 39])))
            self.line(f"%{result} = scf.if %{test} -> i32 {{", f"if {test}:")
            self.body(values, inside, result)
            self.line("} else {", "else:")
            self.body(values, inside, result)
        elif kind == "for":
            counter, one = self.fresh(), self.constant(1)
            lower = pick([self.constant(0), "group"] + ["gid"] * (not uniform))
            upper = self.binary("addi", lower, self.modulo(control, 4))
            self.python.append("    " * self.depth + f"{carried} = {b}")
            self.line(
                f"%{result} = scf.for %{counter} = %{lower} to %{upper} step %{one} iter_args(%{carried} = %{b}) -> i32 : i32 {{",
                f"for {counter} in range({lower}, {upper}):",
            )
            self.body([*values, counter, carried], inside, carried)
            self.python.append("    " * self.depth + f"{result} = {carried}")
        else:
            left, start, one, zero = (
                self.fresh(),
                self.modulo(control, 4),
                self.constant(1),
                self.constant(0),
            )
            self.line(
                f"""%x{result}, %{result} = scf.while (%l{left} = %{start}, %c{carried} = %{b}) : (i32, i32) -> (i32, i32) {{
                  %t{left} = arith.cmpi sgt, %l{left}, %{zero} : i32
                  %d{left} = arith.subi %l{left}, %{one} : i32
                  scf.condition(%t{left}) %d{left}, %c{carried} : i32, i32
                }} do {{ ^bb0(%{left}: i32, %{carried}: i32):""",
                f"{carried} = {b}",
            )
            self.python.append("    " * self.depth + f"for {left} in reversed(range({start})):")
            self.body([*values, left, carried], inside, carried, f"scf.yield %{left},")
            self.mlir[-1] += ", i32"
            self.python.append("    " * self.depth + f"{result} = {carried}")
        self.line("}")
        return result


def check_seed(seed):
    width, height = random.Random(seed).choice([(16, 2), (32, 1), (8, 3), (6, 2), (17, 1)])
    items, groups = width * height, 2
    writer = Writer(seed, items)
    for slot in range(4):
        writer.store("gid", "own", "memref<4xi32, 5>", writer.constant(slot))
    values = writer.block(["n", "group", "lid", "gid"], seed % 2, 7)
    total = "gid"
    for value in values:
        total = writer.binary("xori", total, value)
    writer.store(total, "out", "memref<?xi32>", "gid")
    body = "\n".join(writer.mlir)
    text = f"""
    gpu.module @kernels {{
      gpu.func @k(%data: memref<?xi32>, %out: memref<?xi32>, %total: memref<i32>, %n: i32)
          workgroup(%tile: memref<{items}xi32, 3>) private(%own: memref<4xi32, 5>) kernel {{
        %x = gpu.thread_id x
        %y = gpu.thread_id y
        %b = gpu.block_id x
        %width = gpu.block_dim x
        %items = arith.constant {items} : i32
        %row = arith.muli %y, %width : index
        %item = arith.addi %row, %x : index
        %lid = arith.index_cast %item : index to i32
        %group = arith.index_cast %b : index to i32
        %start = arith.muli %group, %items : i32
        %gid = arith.addi %start, %lid : i32
        {body}
        gpu.return
      }}
    }}"""
    n = items * groups
    data = np.random.default_rng(seed).integers(-1000, 1000, 200, dtype=np.int32)
    found, wanted = ([np.zeros(SLOTS * n, np.int32), np.zeros((), np.int32)] for _ in range(2))
    Kernels(pymlir.parse(text)).launch("k", [groups], [width, height], [data, *found, n])

    scope = {"wrap": wrap, "data": data, "out": wanted[0], "total": wanted[1], "n": n}
    exec("\n".join(["def item(group, lid, gid, tile, own):", *writer.python, "    yield"]), scope)
    for group in range(groups):
        tile = {}
        running = [scope["item"](group, lid, group * items + lid, tile, {}) for lid in range(items)]
        for _ in zip(*running, strict=True):
            pass
    np.testing.assert_array_equal(found[0], wanted[0], err_msg=text)
    assert found[1] == wanted[1]


@pytest.mark.parametrize("seed", range(16 if IS_LONG else 8))
def test_a_random_kernel_matches_its_python_twin(seed):
    check_seed(seed)
