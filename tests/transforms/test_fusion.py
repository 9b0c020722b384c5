"""Fusion keeps the values of random programs, and the costs that it is meant to keep."""

import os
import random

import numpy as np
import pytest

import pymlir
from pymlir.dialects import linalg
from tests.support import same_as_upstream

SEEDS = int(os.environ.get("PYMLIR_PROGRAMS", 6))
LOWER = "stablehlo-legalize-to-linalg"


class Program:
    """StableHLO on integers, each value built together with its array."""

    def __init__(self, seed):
        self.random, self.lines, self.arrays, self.arguments = random.Random(seed), [], {}, []

    def type(self, name):
        return f"tensor<{''.join(f'{n}x' for n in self.arrays[name].shape)}i32>"

    def argument(self, *shape):
        name = f"%a{len(self.arrays)}"
        self.arrays[name] = np.random.default_rng(len(self.arrays)).integers(-9, 9, shape, np.int32)
        self.arguments.append(name)
        return name

    def op(self, array, text, *operands):
        name = f"%v{len(self.arrays)}"
        self.arrays[name] = np.asarray(array, np.int32)
        types = f"({', '.join(map(self.type, operands))}) -> " if operands else ""
        self.lines.append(f"{name} = stablehlo.{text} : {types}{self.type(name)}")
        return name

    def binary(self, kind, a, b):
        return self.op(getattr(np, kind)(self.arrays[a], self.arrays[b]), f"{kind} {a}, {b}", a, b)

    def spread(self, a, shape, dims):
        array = self.arrays[a].reshape([n if d in dims else 1 for d, n in enumerate(shape)])
        return self.op(np.broadcast_to(array, shape), f"broadcast_in_dim {a}, dims = {dims}", a)

    def transpose(self, a, order):
        return self.op(self.arrays[a].transpose(order), f"transpose {a}, dims = {order}", a)

    def sum(self, a, dims):
        zero = self.op(0, "constant dense<0>")
        text = f"reduce({a} init: {zero}) applies stablehlo.add across dimensions = {dims}"
        return self.op(self.arrays[a].sum(tuple(dims), np.int32), text, a, zero)

    def dot(self, a, b):
        text = f"dot_general {a}, {b}, contracting_dims = [{self.arrays[a].ndim - 1}] x [0]"
        return self.op(np.tensordot(self.arrays[a], self.arrays[b], 1), text, a, b)

    def step(self, a):
        choose, array = self.random.choice, self.arrays[a]
        shape, dims = array.shape, list(range(array.ndim))
        some = sorted(self.random.sample(dims, self.random.randint(0, len(dims))))
        combine = choose(["add", "multiply", "subtract", "maximum"])
        match choose("same same part centre iota transpose reshape reshape dot sum slice".split()):
            case "part":
                return self.binary(
                    combine, a, self.spread(self.argument(*[shape[d] for d in some]), shape, some)
                )
            case "centre":
                kept = [d for d in dims if d not in some]
                return self.binary(combine, a, self.spread(self.sum(a, some), shape, kept))
            case "iota" if some:
                return self.binary(
                    combine, self.op(np.indices(shape)[some[0]], f"iota dim = {some[0]}"), a
                )
            case "transpose":
                return self.transpose(a, self.random.sample(dims, len(dims)))
            case "reshape":
                sizes = [array.size]
                for _ in range(self.random.randint(0, 3)):
                    part = choose([n for n in (1, 2, 3, 4) if sizes[-1] % n == 0])
                    sizes[-1:] = [part, sizes[-1] // part]
                return self.op(array.reshape(sizes), f"reshape {a}", a)
            case "dot" if dims:
                return self.dot(a, self.argument(shape[-1], choose([1, 4, 6])))
            case "sum" if len(dims) > 2:
                return self.sum(a, some[:1])
            case "slice":
                ranges = ", ".join(f"0:{n}:{1 + (n > 4)}" for n in shape)
                return self.op(
                    array[tuple(slice(0, n, 1 + (n > 4)) for n in shape)],
                    f"slice {a} [{ranges}]",
                    a,
                )
        return self.binary(
            combine, a, choose([n for n, v in self.arrays.items() if v.shape == shape])
        )

    def module(self, *results):
        arguments = ", ".join(f"{each}: {self.type(each)}" for each in self.arguments)
        types = ", ".join(map(self.type, results))
        body = "\n".join([*self.lines, f"return {', '.join(results)} : {types}"])
        return pymlir.parse(f"func.func @main({arguments}) -> ({types}) {{\n{body}\n}}")

    def fused(self, *results):
        module = self.module(*results).run(LOWER, "linalg-fuse-tensors")
        return list(module.walk(linalg.Generic))


@pytest.mark.parametrize("passes", ["", "linalg-fold-unit-extent-dims,linalg-fuse-elementwise-ops"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_programs_keep_their_values(seed, passes):
    program = Program(seed)
    values = [program.argument(2, 6, 4)]
    for _ in range(16):
        values.append(program.step(program.random.choice(values[-2:])))
    results = [*values[-2:], program.random.choice(values)]
    main = pymlir.compile(program.module(*results).run(LOWER, passes)).main
    found = main(*[program.arrays[each] for each in program.arguments])
    for each, name in zip(found, results, strict=True):
        np.testing.assert_array_equal(each, program.arrays[name])


def names(op):
    return [each.name.partition(".")[2] for each in op.payload.ops[:-1]]


def test_broadcasts_and_cheap_producers_fall_into_reductions():
    p = Program(0)
    x = p.argument(8, 16)
    centred = p.binary("subtract", x, p.spread(p.sum(x, [1]), (8, 16), [0]))
    spread = p.spread(p.sum(p.binary("multiply", centred, centred), [1]), (8, 16), [0])
    ops = p.fused(p.binary("multiply", centred, spread))
    assert list(map(names, ops)) == [["addi"], ["subi", "muli", "addi"], ["subi", "muli"]]


def test_a_contraction_takes_in_transposes_and_nothing_that_it_would_repeat():
    p = Program(0)
    a, b = p.argument(8, 4), p.argument(8, 6)
    ops = p.fused(p.transpose(p.dot(p.transpose(a, [1, 0]), p.binary("add", b, b)), [1, 0]))
    assert list(map(names, ops)) == [["addi"], ["muli", "addi"]]
    assert [each.positions for each in ops[1].maps] == [(2, 1), (2, 0), (0, 1)]


def test_a_costly_producer_is_computed_once():
    p = Program(0)
    x = p.argument(8, 16)
    for _ in range(20):
        x = p.binary("multiply", x, x)
    ops = p.fused(p.sum(x, [0]), p.sum(x, [1]))
    assert sum(names(op).count("muli") for op in ops) == 20


def test_fusion_crosses_reshapes():
    p = Program(0)
    x = p.binary("add", *[p.argument(4, 6)] * 2)
    for shape in (24,), (2, 12):
        x = p.op(p.arrays[x].reshape(shape), f"reshape {x}", x)
        x = p.binary("multiply", x, x)
    assert len(p.fused(x)) <= 2


@pytest.mark.parametrize("name", ["linalg-fuse-elementwise-ops", "linalg-fold-unit-extent-dims"])
def test_upstreams_passes_give_its_text(name):
    p = Program(0)
    x = p.argument(4, 1, 6)
    x = p.binary("add", p.transpose(x, [2, 1, 0]), p.spread(p.argument(4), (6, 1, 4), [2]))
    same_as_upstream(str(p.module(p.sum(p.binary("multiply", x, x), [0])).run(LOWER)), name)
