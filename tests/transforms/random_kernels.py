"""Random kernels that move data through work-group buffers, in loops and branches, without races."""

import random

import numpy as np

import pymlir
from tests.codegen.processors import launch

DATA, SUM = "memref<?xi32>", "memref<i32, 5>"


class Writer:
    """Each statement ends with a barrier, and in one no element has a writer and another user."""

    def __init__(self, seed):
        self.pick, self.lines, self.count = random.Random(seed).choice, [], 0
        self.width, self.height = self.pick([(32, 1), (16, 4), (8, 8), (32, 2), (6, 5)])
        self.items, self.depth = self.width * self.height, self.pick([1, 2, 4])
        self.size = self.items * self.depth
        self.columns = self.pick([n for n in (2, 4, 5, 8, 16, 32) if self.size % n == 0])
        self.arrays = ["%data"]
        self.tile = f"memref<{self.size // self.columns}x{self.columns}xi32, 3>"

    def define(self, text):
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def index(self, expression, k):
        return self.define(f"affine.apply affine_map<(t, b, k) -> ({expression})>(%t, %b, {k})")

    def place(self, part):
        """For each part, a work-item's own element."""
        item = self.order.format(self.items - 1, self.width, self.height)
        return (
            f"({item}) * {self.depth} + {part}" if self.blocked else f"{item} + {part * self.items}"
        )

    def element(self, tile, offset, k):
        row = self.index(f"({offset}) floordiv {self.columns}", k)
        return f"{tile}[{row}, {self.index(f'({offset}) mod {self.columns}', k)}] : {self.tile}"

    def absorb(self, value):
        scaled = self.define(
            f"arith.muli {self.define(f'memref.load %sum[] : {SUM}')}, %three : i32"
        )
        self.lines.append(
            f"memref.store {self.define(f'arith.addi {scaled}, {value} : i32')}, %sum[] : {SUM}"
        )

    def statement(self, kind, tile, k):
        self.blocked = self.pick([False, True])
        self.order = self.pick(["t", "t", "{0} - t", "(t mod {1}) * {2} + t floordiv {1}", "(t + k) mod ({0} + 1)"])  # fmt: skip
        for part in range(self.depth if kind == "fill" else self.pick([1, self.depth])):
            own = self.place(part)
            array = self.arrays[self.count % len(self.arrays)]
            shared = (
                f"{array}[{self.index(f'(b * 8 + k mod 8) * {self.size} + {own}', k)}] : {DATA}"
            )
            if kind in ("fill", "patch"):
                source = shared if kind == "fill" else f"%sum[] : {SUM}"
                self.lines.append(
                    f"memref.store {self.define(f'memref.load {source}')}, {self.element(tile, own, k)}"
                )
            elif kind == "publish":
                self.lines.append(
                    f"memref.store {self.define(f'memref.load %sum[] : {SUM}')}, {shared}"
                )
            elif kind == "peek":
                self.absorb(self.define(f"memref.load {shared}"))
            else:
                any_element = f"(t * {self.pick([0, 1, 8, 32, 33])} + {part}) mod {self.size}"
                self.absorb(
                    self.define(
                        f"memref.load {self.element(tile, self.pick([own, any_element]), k)}"
                    )
                )
        self.lines.append("gpu.barrier")

    def block(self, k, depth, filled):
        """`filled` has the tiles that are known to be written."""
        for _ in range(self.pick([2, 3, 4])):
            kinds = ["fill", "use", "use", "use", "patch", "publish", "peek"] + [
                "for",
                "for",
                "if",
            ] * (depth < 2)
            kind, tile = (
                self.pick(kinds if depth else [*kinds, *["for"] * 8]),
                self.pick(["%p", "%q"]),
            )
            if kind == "for":
                lower, step = self.index(self.pick("001b"), k), self.index(self.pick("112"), k)
                upper = self.pick(
                    ["%n", self.define(f"arith.constant {self.pick([1, 3, 6])} : index")]
                )
                self.lines.append(
                    f"scf.for {(inner := f'%k{self.count}')} = {lower} to {upper} step {step} {{"
                )
                self.block(inner, depth + 1, set(filled))
                self.lines.append("}")
            elif kind == "if":
                odd = self.define(f"arith.cmpi eq, {self.index('(k + b) mod 2', k)}, %one : index")
                self.lines.append(f"scf.if {odd} {{")
                self.block(k, depth + 1, set(filled))
                self.lines.append("}")
            else:
                if kind == "use" and tile not in filled:
                    self.statement("fill", tile, k)
                filled |= {tile} if kind in ("fill", "use") else set()
                self.statement(kind, tile, k)


def random_kernel(seed):
    writer = Writer(seed)
    writer.lines += ["%three = arith.constant 3 : i32", f"memref.store %three, %sum[] : {SUM}"]
    writer.block("%one", 0, set())
    total, at = writer.define(f"memref.load %sum[] : {SUM}"), writer.index("b * 64 + t", "%one")
    body = "\n".join([*writer.lines, f"memref.store {total}, %out[{at}] : {DATA}"])
    buffers = f"workgroup(%p: {writer.tile}, %q: {writer.tile}) private(%sum: {SUM})"
    signature = f"%data: {DATA}, %out: {DATA}, %n: index"
    return launch(signature, body, (writer.width, writer.height, 1), 2, buffers)


def results(module, seed, target="cpu"):
    """What the kernel leaves in its arrays, for three trip counts."""
    program, found = pymlir.compile(module, target), []
    for trips in (0, 2, 5):
        data = np.random.default_rng(seed).integers(-999, 999, 16 * 256, np.int32)
        program.f(data, out := np.zeros(128, np.int32), trips)
        found += [data, out]
    return found
