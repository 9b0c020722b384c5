"""Random kernels without races, around the things that compilers get wrong."""

import numpy as np

from tests.codegen.processors import launch
from tests.transforms.random_kernels import DATA, SUM, Writer

WIDTHS = 8, 16, 32, 64
ARITHMETIC = "addi subi muli andi ori xori minsi minui maxsi maxui".split()
BY_CONSTANT = "divui remui divsi remsi shli shrui shrsi".split()


class WideWriter(Writer):
    def __init__(self, seed):
        super().__init__(seed)
        self.arrays = ["%data", "%twin"]
        self.has_streamed = False

    def constant(self, number, type="index"):
        return self.define(f"arith.constant {number} : {type}")

    def cast(self, value, width, wanted):
        kind = "trunci" if wanted < width else self.pick(["extsi", "extui"])
        return (
            value
            if wanted == width
            else self.define(f"arith.{kind} {value} : i{width} to i{wanted}")
        )

    def integers(self):
        """Ids moved to near a limit, then mixed across widths, as values and as subscripts."""
        item = self.define(f"arith.index_cast {self.pick(['%t', '%tx'])} : index to i64")
        limit = self.pick([2**31, 2**32, 2**32, 2**15, 2**16, 2**7, 2**8, 0]) - self.pick(
            [1, 3, 8, 16, 21]
        )
        start = self.constant(limit, "i64")
        if self.pick([False, True]):
            unknown = self.define("arith.index_cast %n : index to i64")
            start = self.define(f"arith.addi {start}, {unknown} : i64")
        whole = self.define(f"arith.addi {start}, {item} : i64")
        values = [(whole, 64)]
        for _ in range(self.pick([1, 1, 2, 4])):
            (value, width), wanted = self.pick(values), self.pick([*WIDTHS, 32, 32])
            value, name = (
                self.cast(value, width, wanted),
                self.pick([*ARITHMETIC, *BY_CONSTANT, *[""] * 12]),
            )
            if name:
                other = self.constant(self.pick([1, 2, 4, 7]), f"i{wanted}")
                if name in ARITHMETIC and self.pick([False, True]):
                    other = self.cast(*self.pick(values), wanted)
                value = self.define(f"arith.{name} {value}, {other} : i{wanted}")
            values.append((value, wanted))
        wide = self.cast(*values[-1], 64)
        gap = self.define(f"arith.subi {whole}, {wide} : i64")
        for part in (gap, self.define(f"arith.shrsi {gap}, {self.constant(32, 'i64')} : i64")):
            self.absorb(self.cast(part, 64, 32))
        narrow = self.define(f"arith.trunci {whole} : i64 to i8")
        at = self.define(f"arith.index_castui {narrow} : i8 to index")
        self.absorb(self.define(f"memref.load %table[{at}] : {DATA}"))

    def subgroup(self, k):
        """A reduction or a broadcast that only some lanes reach."""
        some = self.pick(
            ["t mod 3", "t floordiv 5", "(t + k) mod 2", "t floordiv 16", "(t * 7) mod 4"]
        )
        trips = self.index(f"({some}) mod 3", k)
        if self.pick([False, True]):
            self.lines.append(f"scf.for %s{self.count} = %zero to {trips} step %one {{")
        else:
            self.lines.append(f"scf.if {self.define(f'arith.cmpi ne, {trips}, %zero : index')} {{")
        own = self.define(f"memref.load %table[%t] : {DATA}")
        kind = self.pick(["add", "maxsi", "minsi", "and", "xor", ""])
        cluster = self.pick(["", "", "cluster(size = 4)", "cluster(size = 4, stride = 2)"])
        reduce = f"gpu.subgroup_reduce {kind} {own} {cluster} : (i32) -> i32"
        self.absorb(
            self.define(
                reduce if kind else f"gpu.subgroup_broadcast {own}, first_active_lane : i32"
            )
        )
        self.lines.append("}")

    def stream(self, k):
        """An inner loop refills a part of a buffer, and reads what an outer trip left there."""
        self.has_streamed, rows = True, f"memref<2x{self.items}xi32, 3>"
        two, trips = (
            self.constant(2),
            self.pick([self.constant(2), self.constant(3), self.constant(4)]),
        )
        self.lines.append(f"scf.for %outer = %zero to {two} step %one {{")
        self.lines.append(f"scf.for %inner = %zero to {trips} step %one {{")
        at = self.define(
            "affine.apply affine_map<(t, j, i) -> (t + 17 * j + 5 * i)>(%t, %outer, %inner)"
        )
        value = self.define(f"memref.load %table[{at}] : {DATA}")
        if self.pick([False, True]):
            self.lines.append(f"memref.store {value}, %r[%outer, %t] : {rows}")
        else:
            skips = self.define(f"arith.muli %outer, {self.index('t mod 2', k)} : index")
            self.lines.append(f"scf.if {self.define(f'arith.cmpi eq, {skips}, %zero : index')} {{")
            self.lines += [f"memref.store {value}, %r[%zero, %t] : {rows}", "}"]
        self.lines.append("gpu.barrier")
        self.absorb(
            self.define(f"memref.load %r[%zero, {self.index(f'{self.items - 1} - t', k)}] : {rows}")
        )
        self.lines += ["gpu.barrier", "}", "}"]

    def part(self):
        kind = self.pick(["integers", "integers", "subgroup", "stream", "tiles"])
        if kind == "subgroup":
            self.subgroup("%n")
        elif kind == "stream" and not self.has_streamed:
            self.stream("%n")
        elif kind == "tiles":
            self.block("%one", self.pick([1, 1, 2]), set())
        else:
            self.integers()


def random_kernel(seed):
    """The text of @f, and a function that gives its arguments. %twin is %data again."""
    writer = WideWriter(seed)
    writer.lines += ["%zero = arith.constant 0 : index", "%three = arith.constant 3 : i32"]
    writer.lines.append(f"memref.store %three, %sum[] : {SUM}")
    for _ in range(writer.pick([1, 2])):
        writer.part()
    total, at = writer.define(f"memref.load %sum[] : {SUM}"), writer.index("b * 64 + t", "%one")
    body = "\n".join([*writer.lines, f"memref.store {total}, %out[{at}] : {DATA}"])
    shared = f"%p: {writer.tile}, %q: {writer.tile}, %r: memref<2x{writer.items}xi32, 3>"
    signature = f"%data: {DATA}, %twin: {DATA}, %table: {DATA}, %out: {DATA}, %n: index"
    clauses, trips = f"workgroup({shared}) private(%sum: {SUM})", writer.pick([0, 2, 5])

    def arguments():
        data, table = np.random.default_rng(seed).integers(-999, 999, (2, 16 * 256), np.int32)
        return [data, data, table, np.zeros(128, np.int32), trips]

    return launch(signature, body, (writer.width, writer.height, 1), 2, clauses), arguments
