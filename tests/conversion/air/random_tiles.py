"""Seeded herds of linalg ops on whole tiles, with what NumPy makes of them."""

from random import Random

import numpy as np

from tests.conversion.air.programs import program

SIDES = 8, 16, 16, 32, 32, 64, 12, 40
DTYPES = {"f16": np.float16, "f32": np.float32, "i32": np.int32}


class RandomTiles:
    """Each PE works on its own tiles. The numbers are small integers, so any order is exact."""

    def __init__(self, seed):
        self.random, self.numbers = (
            (random := Random(seed)),
            np.random.default_rng(random.getrandbits(32)),
        )
        self.pes, self.total = self.random.choice([1, 2, 3, 4]), self.random.choice(["f32", "i32"])
        self.lines, self.arguments, self.values, self.types = [], {}, {}, {}
        self.tile = self._fetched(*self.random.choices(SIDES, k=2))
        steps = self._combine, self._transpose, self._center, self._multiply, self._patch
        for step in self.random.choices([*steps, self._multiply], k=self.random.randint(1, 3)):
            self.tile = step(*self.values[self.tile].shape[1:])
        self.expected = np.ascontiguousarray(self.values[self.tile], DTYPES[self.total])
        self.arguments["out"] = np.zeros_like(self.expected)
        _, rows, columns = self.expected.shape
        self.lines.append(
            f"dma (%out[%pe, 0, 0] [{rows}, {columns}] [{columns}, 1], %{self.tile}[*])"
        )

    def __str__(self):
        body = "\n".join(self.lines)
        return program(
            f"air.herd tile (%pe) in (%n = %c{self.pes}) {{\n{body}\n}}", **self.arguments
        )

    def _new(self, value, element=None, space=2):
        name, shape = f"t{len(self.values)}", "x".join(map(str, value.shape[1:]))
        self.values[name] = value
        self.lines.append(f"%{name} = alloc {shape}x{element or self.total}, {space}")
        return name

    def _argument(self, element, *shape):
        name, value = f"a{len(self.arguments)}", self.numbers.integers(-2, 3, (self.pes, *shape))
        self.arguments[name] = value.astype(DTYPES[element or self.total])
        return name, value

    def _fetched(self, rows, columns, element=None, space=2):
        if self.random.random() < 0.3:
            source, value = self._argument(element, columns, rows)
            value, strides = value.swapaxes(1, 2), f"1, {rows}"
        else:
            source, value = self._argument(
                element, rows, columns + (gap := self.random.choice([0, 8]))
            )
            value, strides = value[..., :columns], f"{columns + gap}, 1"
        tile = self._new(value, element, space)
        self.lines.append(f"dma (%{tile}[*], %{source}[%pe, 0, 0] [{rows}, {columns}] [{strides}])")
        return tile

    def _linalg(self, op, *tiles, rest=""):
        *ins, out = tiles
        types = ", ".join([self.types.get(each, f"!{each}") for each in ins])
        names, written = ", ".join([f"%{each}" for each in ins]), self.types.get(out, f"!{out}")
        self.lines.append(f"linalg.{op} ins({names} : {types}) outs(%{out} : {written}) {rest}")
        return out

    def _filled(self, value, number):
        tile = self._new(value)
        self.types[f"{tile}s"], point = self.total, ".0" * (self.total == "f32")
        self.lines.append(f"%{tile}s = arith.constant {number}{point} : {self.total}")
        return self._linalg("fill", f"{tile}s", tile)

    def _combine(self, rows, columns):
        op, function = self.random.choice(
            [("add", np.add), ("mul", np.multiply), ("max", np.maximum)]
        )
        other = self._fetched(rows, columns)
        self.values[self.tile] = function(self.values[self.tile], self.values[other])
        return self._linalg(op, self.tile, other, self.tile)

    def _transpose(self, rows, columns):
        turned = self._new(self.values[self.tile].swapaxes(1, 2))
        return self._linalg("transpose", self.tile, turned, rest="permutation = [1, 0]")

    def _center(self, rows, columns):
        dim, value = self.random.randrange(2), self.values[self.tile]
        kinds = ("addf", "maximumf") if self.total == "f32" else ("addi", "maxsi")
        kind, function = self.random.choice(list(zip(kinds, (np.add, np.maximum), strict=True)))
        line, where = function.reduce(value, dim + 1, initial=1), f"dimensions = [{dim}]"
        total = self._linalg(
            f"reduce {{ arith.{kind} }}", self.tile, self._filled(line, 1), rest=where
        )
        spread = self._new(value - np.expand_dims(line, dim + 1))
        self._linalg("broadcast", total, spread, rest=where)
        return self._linalg("sub", self.tile, spread, spread)

    def _multiply(self, rows, columns):
        """Add products to the tile in a loop, or make the tile a factor."""
        side = self.random.choice(SIDES)
        if self.random.random() < 0.3:
            other = self._fetched(columns, side)
            total = self._filled(self.values[self.tile] @ self.values[other], 0)
            return self._linalg("matmul", self.tile, other, total)
        element, trips = "f16" if self.total == "f32" else None, self.random.randint(1, 3)
        self.lines.append(f"scf.for %k{len(self.lines)} = %c0 to %c{trips} step %c1 {{")
        space = self.random.choice([1, 2]) if self.pes < 3 and element else 2
        a, b = (
            self._fetched(rows, side, element, space),
            self._fetched(side, columns, element, space),
        )
        self.values[self.tile] = self.values[self.tile] + trips * self.values[a] @ self.values[b]
        return self._linalg("matmul", a, b, self.tile, rest="}")

    def _patch(self, rows, columns):
        """Add to one half of the tile."""
        top, other = self.random.choice([0, rows // 2]), self._fetched(rows // 2, columns)
        view, layout = f"{other}v", f"strided<[{columns}, 1], offset: {top * columns}>"
        self.types[view] = type = f"memref<{rows // 2}x{columns}x{self.total}, {layout}, 2>"
        box = f"[{top}, 0] [{rows // 2}, {columns}] [1, 1]"
        self.lines.append(f"%{view} = memref.subview %{self.tile}{box} : !{self.tile} to {type}")
        self._linalg("add", view, other, view)
        self.values[self.tile] = value = self.values[self.tile].copy()
        value[:, top : top + rows // 2] += self.values[other]
        return self.tile
