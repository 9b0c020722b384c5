"""Seeded AIR programs without races, each written twice: in MLIR, and in Python as its model.

Each work-group owns one row of `%out`. A herd reads one buffer anywhere and writes another, in
which a PE has `OWN` cells that it treats as a whole, and one more for each lane.
"""

import random
from contextlib import contextmanager
from math import prod

import numpy as np

from tests.conversion.air.programs import numbers

SIZE, OWN, MOST_PES = 448, 8, 6
SHAPES = [(1,), (2,), (3,), (4,), (5,), (1, 2), (2, 2), (3, 2), (2, 3), (2, 1)]
OPERATORS = {"addi": "+", "muli": "*", "xori": "^", "subi": "-"}


def walk(start, sizes, strides):
    return start + np.tensordot(strides, np.indices(sizes), 1)


class RandomProgram:
    def __init__(self, seed, lanes, channels=False):
        """Without `lanes`, no PE asks for one."""
        self.rng, self.lanes, self.channels = random.Random(seed), lanes, channels
        self.mlir, self.python, self.top = [], [], []
        self.depth = self.count = 0
        self.uniform, self.varying, self.mask = ["n"], [], None
        self.launch()

    def chance(self, share):
        return self.rng.random() < share

    def emit(self, mlir, python=None):
        self.mlir.append(mlir)
        if python:
            self.python.append("  " * self.depth + python)

    def fresh(self):
        self.count += 1
        return f"v{self.count}"

    def define(self, mlir, python):
        name = self.fresh()
        self.emit(f"%{name} = {mlir}", f"{name} = {python}")
        return name

    @contextmanager
    def region(self, mlir, python, uniform=(), varying=(), end="}"):
        saved = self.uniform, self.varying, self.mask
        self.uniform, self.varying = [*self.uniform, *uniform], [*self.varying, *varying]
        self.emit(mlir + " {", python + ":")
        self.depth += 1
        yield
        self.emit(end, "pass")
        self.depth -= 1
        self.uniform, self.varying, self.mask = saved

    def affine(self, name, factor, offset):
        scaled = self.define(f"arith.muli %{name}, %c{factor} : index", f"{name} * {factor}")
        return self.define(f"arith.addi %{scaled}, %{offset} : index", f"{scaled} + {offset}")

    def below(self, limit, by_lane=False):
        """An index under `limit`, made of those in scope."""
        first = self.rng.choice(self.varying if by_lane else self.uniform)
        mixed = self.affine(first, self.rng.choice([1, 3, 4, 7]), self.rng.choice(self.uniform))
        return self.define(f"arith.remui %{mixed}, %c{limit} : index", f"{mixed} % {limit}")

    def place(self, buffer, at):
        if buffer == "out":
            return f"%out[%group, %{at}]", f"out[group, {at}]"
        return (
            f"%{buffer}[%{at}]",
            f"own[pe][every, {at}]" if buffer == "own" else f"{buffer}[{at}]",
        )

    def load(self, buffer, at):
        mlir, python = self.place(buffer, at)
        return self.define(f"memref.load {mlir}", python)

    def update(self, buffer, at, value):
        name, old = self.rng.choice(list(OPERATORS)), self.load(buffer, at)
        new = self.define(
            f"arith.{name} %{old}, %{value} : i32", f"{old} {OPERATORS[name]} {value}"
        )
        mlir, python = self.place(buffer, at)
        kept = f"np.where({self.mask}, {new}, {old})" if self.mask else new
        self.emit(f"memref.store %{new}, {mlir}", f"{python} = {kept}")

    def window(self, buffer, start, sizes, strides):
        def entries(values):
            return ", ".join("%n" if n == 3 and self.chance(0.5) else str(n) for n in values)

        row = "%group, " * (buffer == "out")
        mlir = f"%{buffer}[{row}%{start}] [{entries(sizes)}] [{entries(strides)}]"
        held = {"out": "out[group]", "own": "own[pe]"}.get(buffer, buffer)
        return mlir, f"{held}[..., walk({start}, {sizes}, {strides}).ravel()]"

    def anywhere(self, buffer, sizes):
        strides = [prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
        if len(sizes) == 2:
            strides = self.rng.choice([strides, [sizes[1] + 4, 1], [1, sizes[0]]])
        step = self.rng.choice([1, 4])
        start = self.affine(self.below((SIZE - walk(0, sizes, strides).max()) // step), step, "c0")
        return self.window(buffer, start, sizes, strides)

    def dma(self, target, source, pads=""):
        head = f"%{self.fresh()} = dma async" if self.chance(0.2) else "dma"
        self.emit(f"{head} ({target[0]}, {source[0]}) {pads}", f"{target[1]} = {source[1]}")
        self.wait_for(head)

    def wait_for(self, head):
        if head.startswith("%"):
            self.emit(f"air.wait_all [{head.split()[0]}]")

    def control(self, statement, by_lane=False):
        """A loop or a branch around more statements."""
        limit, counter = self.below(3, by_lane), self.fresh()
        kind, end = self.rng.choice(["for", "for", "while", "if", "if"]), "}"
        if kind == "for":
            limit = limit if by_lane or self.chance(0.6) else "c2"
            mlir = f"scf.for %{counter} = %c0 to %{limit} step %c1"
        elif kind == "while":
            mlir = f"""scf.while (%{counter}a = %c0) : (index) -> index {{
              %{counter}go = arith.cmpi ult, %{counter}a, %{limit} : index
              scf.condition(%{counter}go) %{counter}a : index
            }} do"""
            end = f"%{counter}b = arith.addi %{counter}, %c1 : index\n"
            end += f"scf.yield %{counter}b : index }}"
        else:
            limit = self.define(f"arith.cmpi ne, %{limit}, %c1 : index", f"{limit} != 1")
            mlir = f"scf.if %{limit}"
        python = f"for {counter} in range(int(np.max({limit})))"
        has_else = kind == "if" and not by_lane and self.chance(0.5)
        with self.region(mlir, python, [counter] * (kind != "if"), end="" if has_else else end):
            if kind == "while":
                self.emit(f"^bb0(%{counter}: index):")
            if by_lane:
                mask, self.mask = self.mask, self.fresh()
                self.emit("", f"{self.mask} = ({counter} < {limit}) & {mask or True}")
            self.several(statement, 2)
        if has_else:
            with self.region("} else", f"if not {limit}"):
                self.several(statement, 2)

    def several(self, statement, most):
        for _ in range(self.rng.randint(1, most)):
            statement()

    def launch(self):
        outer, inner = self.rng.choice([(1, 1), (2, 1), (1, 2), (2, 2)])
        self.groups = outer * inner
        with (
            self.region(f"air.launch (%b) in (%nb=%c{outer})", f"for b in range({outer})", ["b"]),
            self.region(f"air.segment unroll(%s) in (%ns=%c{inner})", f"for s in range({inner})"),
            self.region("air.segment", "if True", ["group"]),
        ):
            self.emit(f"%first = arith.muli %b, %c{inner} : index")
            self.emit("%group = arith.addi %first, %s : index", f"group = b * {inner} + s")
            for name in "left", "right":
                self.emit(f"%{name} = alloc {SIZE}xi32, 1\ndma (%{name}[*], %given[*])")
                self.emit("", f"{name} = given.copy()")
            self.emit("%own = alloc 4xi32, 2\nlinalg.fill ins(%i5 : i32) outs(%own : !own)")
            self.emit("", "own = np.full((6, 6, len(every), 4), 5, np.int32)")
            for _ in range(4):
                self.segment_statement()
            for number, name in enumerate(["left", "right"], 1):
                whole = f"%out[%group, {number * SIZE}] [{SIZE}] [1]"
                target = whole, f"out[group, {number * SIZE}:{(number + 1) * SIZE}]"
                self.dma(target, (f"%{name}[*]", name))

    def segment_statement(self):
        source, target = self.rng.sample(["left", "right", "out"], 2)
        kind = self.rng.choice(["herd"] * 3 + ["copy", "scalar"] + ["control"] * (self.depth < 5))
        if kind == "herd":
            self.herd(source, target)
        elif kind == "control":
            self.control(self.segment_statement)
        elif kind == "scalar":
            self.update(target, self.below(SIZE), self.load(source, self.below(SIZE)))
        elif self.chance(0.3):
            mlir, python = self.anywhere(source, [3, 4])
            padded = mlir, f"np.pad({python}.reshape(3, 4), [(1, 0), (2, 3)]).ravel()"
            pads = "{pad_before = array<i32: 1, 2>, pad_after = array<i32: 0, 3>}"
            self.dma(self.anywhere(target, self.rng.choice([[36], [3, 12]])), padded, pads)
        else:
            shapes = [[96], [3, 32], [8, 12], [12, 8], [2, 3, 16]]
            self.dma(*[self.anywhere(each, self.rng.choice(shapes)) for each in (target, source)])

    def channel(self, sizes, attributes=""):
        name = self.fresh()
        self.top.append(f"air.channel @{name} {sizes} {attributes}")
        return name

    def herd(self, source, target):
        shape = self.rng.choice(SHAPES)
        count, ids = prod(shape), ["x", "y"][: len(shape)]
        if is_fed := self.channels and self.chance(0.7):
            feed = self.channel([1], f"{{broadcast_shape = [{count}]}}")
            mlir, python = self.anywhere(source, [2, 2])
            self.emit(f"put @{feed}[] ({mlir})", f"{feed} = {python}")
        drain = self.channels and self.chance(0.7) and self.channel([count])
        sizes = ", ".join(f"%n{name}=%c{size}" for name, size in zip(ids, shape, strict=True))
        head = f"%{self.fresh()} = air.herd async" if self.chance(0.3) else "air.herd"
        mlir = f"{head} tile ({', '.join('%' + name for name in ids)}) in ({sizes})"
        self.emit("", "sent = {}")
        with self.region(mlir, f"for x, y in np.ndindex{(*shape, 1)[:2]}", ids):
            self.emit("", "pe = x, y")
            number = self.affine("y", shape[0], "x") if len(shape) == 2 else "x"
            start = self.affine(number, SIZE // MOST_PES // 4 * 4, "c0")
            if self.lanes:
                self.varying = [self.define("gpu.lane_id", "every")]
            if is_fed:
                self.emit(f"get @{feed}[%{number}] (%own[*])", f"own[pe] = {feed}")
            self.several(lambda: self.herd_statement(source, target, start), 4)
            if drain:
                mlir, python = self.window(target, start, [4], [2])
                self.emit(f"put @{drain}[%{number}] ({mlir})", f"sent[{number}] = {python}")
        self.wait_for(head)
        for number in range(count) if drain else ():
            mlir, python = self.anywhere(source, [4])
            self.emit(f"get @{drain}[%c{number}] ({mlir})", f"{python} = sent[{number}]")

    def herd_statement(self, source, target, start):
        def statement():
            self.herd_statement(source, target, start)

        def cell(offset):
            return self.affine(start, 1, offset)

        kinds = ["private", "lane", "lane"] + ["lane control"] * (self.lanes and self.depth < 7)
        if self.mask is None:
            kinds += ["whole", "whole", "copy", "fetch"] + ["control"] * 2 * (self.depth < 7)
        kind = self.rng.choice(kinds)
        by_lane = self.lanes and self.chance(0.5)
        if kind.endswith("control"):
            self.control(statement, kind != "control")
        elif kind == "whole":
            self.update(target, cell(self.below(OWN)), self.load(source, self.below(SIZE)))
        elif kind == "copy":
            self.dma(self.window(target, start, [OWN], [1]), self.anywhere(source, [2, 4]))
        elif kind == "fetch":
            self.dma(("%own[*]", "own[pe][:]"), self.window(target, start, [4], [1]))
        elif kind == "private":
            self.update("own", self.below(4), self.load(source, self.below(SIZE, by_lane)))
        else:
            if self.chance(0.5):
                value = self.load("own", self.below(4, by_lane))
            else:
                value = self.load(target, cell(self.below(OWN, by_lane)))
            if self.lanes and self.mask is None and self.chance(0.4):
                value = self.shuffled(value)
            lane = (
                self.varying[0] if self.lanes else self.define("arith.constant 0 : index", "every")
            )
            self.update(target, cell(self.affine(lane, 1, f"c{OWN}")), value)

    def shuffled(self, value):
        name, far = self.fresh(), self.lanes - 1
        python = f"{name} = np.broadcast_to({value}, every.shape)[::-1]"
        self.emit(
            f"%{name}, %{name}ok = gpu.shuffle xor %{value}, %i{far}, %i{far + 1} : i32", python
        )
        return name

    def arguments(self):
        return {"given": numbers(SIZE), "out": numbers(self.groups, 3 * SIZE), "n": 3}

    def expected(self):
        """`%out` as the model leaves it."""
        names = self.arguments() | {f"c{n}": n for n in range(OWN + 1)}
        names |= {"np": np, "walk": walk, "every": np.arange(max(self.lanes, 1))}
        with np.errstate(over="ignore"):
            exec("\n".join(self.python), names)
        return names["out"]
