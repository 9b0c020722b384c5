"""Seeded chains of linalg ops, of odd shapes and layouts, that fuse in many ways."""

from math import prod
from random import Random

import numpy as np

from tests.linalg_writer import Writer

SIZES = 1, 2, 3, 5, 8, 12, 16, 17, 24, 32, 33, 40, 64, 72, 96, 100, 128, 130, 256, 520, 1000, 4100
TOLERANCES = {"f16": 6e-3, "bf16": 5e-2, "f32": 2e-5, "f64": 1e-12, "i32": 0, "i8": 0}


class RandomLinalg(Writer):
    """No op has more than `points` iterations."""

    def __init__(self, seed, points):
        self.random, self.points = (random := Random(seed)), points
        self.element = random.choice(
            ["f16", "f16", "bf16", "f32", "f32", "f32", "f64", "i32", "i8"]
        )
        self.is_float, numbers = self.element[0] != "i", np.random.default_rng(seed)
        draw = numbers.standard_normal if self.is_float else lambda s: numbers.integers(-3, 4, s)
        super().__init__(random.random() < 0.15, draw)
        self.sizes, self.unused = {}, list("abcdefgijklmnopqtuvxyz")
        self.letters = self._loops(random.randint(1, 3), 16)
        self.x = self._operand(self.letters)
        steps = [self._map, self._map, self._reduce, self._contract, self._contract, self._window]
        steps += [self._softmax, self._attend] * self.is_float
        for _ in range(random.randint(1, 4)):
            if self.x not in self.inputs + self.outputs and random.random() < 0.15:
                self.output(self.x)
            if len(self.unused) > 5 and self.letters:
                random.choice(steps)()
        self._map() if self.x in self.inputs + self.outputs else None
        self.output(self.x)

    def _loops(self, count, spare=1, among=SIZES):
        """New ones, which leave room for `spare` times as many points."""
        found = ""
        for _ in range(count):
            taken = prod([self.sizes[e] for e in getattr(self, "letters", "") + found]) * spare
            fitting = [size for size in among if size * taken <= self.points]
            found += self.unused.pop()
            self.sizes[found[-1]] = self.random.choice(fitting or among[:1])
        return found

    def _shuffled(self, letters):
        is_kept = self.random.random() < 0.6
        return letters if is_kept else "".join(self.random.sample(letters, len(letters)))

    def _some(self, least=0):
        chosen = self.random.sample(self.letters, self.random.randint(least, len(self.letters)))
        return "".join([each for each in self.letters if each in chosen])

    def _without(self, letters):
        return "".join([each for each in self.letters if each not in letters])

    def _operand(self, letters, summed=""):
        scale = prod([self.sizes[each] for each in summed]) ** -0.5 if self.is_float else 1
        return self.input(*map(self.sizes.get, letters), element=self.element, scale=scale)

    def _map(self):
        bodies = [np.add, np.multiply, np.maximum, lambda a, b: np.absolute(a - b) * 2]
        bodies += [lambda a, b: np.tanh(a) + b] * self.is_float
        other, result = self._shuffled(self._some()), self._shuffled(self.letters)
        formula, body = f"{self.letters},{other}->{result}", self.random.choice(bodies)
        self.x, self.letters = self.map(formula, self.x, self._operand(other), body=body), result

    def _reduce(self):
        result = self._shuffled(self._without(self._some(1)))
        formula = f"{self.letters}->{result}"
        if self.random.random() < 0.5:
            self.x, self.letters = self.max(formula, self.x), result
        else:
            body = (lambda a: np.absolute(a) * 2**-10) if self.is_float else np.absolute
            self.x, self.letters = self.sum(formula, self.x, body=body), result

    def _contract(self):
        summed = self._some(1)[-self.random.randint(1, 2) :]
        batch = self._without(summed)[:-1][: self.random.randint(0, 1)]
        new = self._loops(self.random.choice([0, 1, 1, 1, 2]))
        other, result = self._shuffled(batch + summed + new), self._without(summed) + new
        formula = f"{self.letters},{other}->{(result := self._shuffled(result))}"
        element = "i32" if self.x.element == "i8" else None
        made = self.sum(formula, self.x, self._operand(other, summed), element=element)
        self.x, self.letters = made, result

    def _window(self):
        """A convolution along one dimension, which sums over another if there is one."""
        along = self.random.choice(self.letters)
        summed, stride = self._without(along)[-1:], self.random.randint(1, 2)
        self.sizes["r"] = min(self.sizes[along], self.random.randint(1, 4))
        new = self._loops(len(summed), self.sizes["r"])
        other = self._shuffled(f"r{summed}{new}")
        source = self.letters.replace(along, f"({stride}{along}+r)")
        self.letters = self._without(summed) + new
        self.sizes[along] = length = (self.sizes[along] - self.sizes["r"]) // stride + 1
        formula, weights = f"{source},{other}->{self.letters}", self._operand(other, f"r{summed}")
        self.x = self.sum(formula, self.x, weights, **{along: length})

    def _softmax(self):
        axis = self.random.choice([-1, self.random.randrange(len(self.letters))])
        self.x = self.softmax(self.x, self.letters, axis=axis)

    def _attend(self):
        *batch, k = self.letters
        batch, rows = "".join(batch[:-1]), "".join(batch)
        n = self._loops(1)
        d = self._loops(1, -(-self.sizes[n] // self.sizes[k]), SIZES[:17])
        key, value = self._shuffled(batch + n + k), self._shuffled(batch + n + d)
        wide = "f64" if self.element == "f64" else "f32"
        formula = f"{self.letters},{key}->{rows}{n}"
        scores = self.sum(formula, self.x, self._operand(key, k), element=wide)
        weights, self.letters = (
            self.softmax(scores, rows + n, self.element),
            self._shuffled(rows + d),
        )
        self.x = self.sum(f"{rows}{n},{value}->{self.letters}", weights, self._operand(value))

    def check(self, function):
        super().check(function, TOLERANCES[self.element])


def updates_in_place(seed):
    """A function whose ops update a few arrays from one another, and its arguments."""
    random, numbers = Random(seed), np.random.default_rng(seed)
    rows, columns = random.choice([(5, 5), (64, 64), (3, 700), (700, 3), (2, 17000), (2100, 8)])
    sizes, sides = {"i": rows, "j": columns}, ["ij", "ij", "ij", "i", "i", "j", "j", "", ""]
    types = [f"memref<{''.join([f'{sizes[e]}x' for e in side])}i32>" for side in sides]
    lines, recent = [], [0]
    for _ in range(random.randint(2, 6)):
        out = random.randrange(len(sides)) if random.random() < 0.6 else random.choice(recent)
        ins = [n for n in (random.choice(recent), random.randrange(len(sides))) if n != out]
        used = [*(ins := ins or [(out + 1) % len(sides)]), out]
        spelled = [sides[n] for n in used]
        if rows == columns and random.random() < 0.3:
            spelled[0] = spelled[0].translate(str.maketrans("ij", "ji"))
        loops = sorted(set("".join(spelled)))
        maps = [f"affine_map<({', '.join(loops)}) -> ({', '.join(each)})>" for each in spelled]
        kinds = ['"parallel"' if loop in sides[out] else '"reduction"' for loop in loops]
        lines.append(f"""linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = [{", ".join(kinds)}]}}
          ins({", ".join([f"%a{n}" for n in ins])} : {", ".join([types[n] for n in ins])})
          outs(%a{out} : {types[out]}) {{
          ^b({", ".join([f"%v{n}: i32" for n in range(len(ins))])}, %old: i32):
            %term = arith.{random.choice(["addi", "ori"])} %v0, %v{len(ins) - 1} : i32
            %new = arith.{random.choice(["addi", "xori"])} %old, %term : i32
            linalg.yield %new : i32 }}""")
        recent = [out, *ins]
    head = ", ".join([f"%a{n}: {type}" for n, type in enumerate(types)])
    arrays = [numbers.integers(0, 999, [sizes[e] for e in side], np.int32) for side in sides]
    return "\n".join([f"func.func @f({head}) {{", *lines, "return }"]), arrays
