"""Seeded modules of any size, as text: loop nests, arithmetic that folds, and control flow."""

import random

from pymlir import ir
from pymlir.dialects import arith, builtin, cf, func, memref, scf

INTEGER_OPS = arith.AddI, arith.SubI, arith.MulI, arith.AndI, arith.OrI, arith.XOrI
FLOAT_OPS = arith.AddF, arith.SubF, arith.MulF, arith.DivF, arith.MaximumF
INTEGERS = ir.i16, ir.i32, ir.i64


def _number(chance, type):
    if isinstance(type, ir.FloatType):
        return arith.Constant(round(chance.uniform(-50, 50), 3), type)
    return arith.Constant(chance.randrange(-5000, 5000), type)


def _mix(chance, a, b):
    return chance.choice(FLOAT_OPS if isinstance(a.type, ir.FloatType) else INTEGER_OPS)(a, b)


def kernels(chance, name):
    shape = [chance.randrange(2, 500) for _ in range(chance.randint(1, 3))]
    buffer = ir.MemRefType(shape, chance.choice([*INTEGERS, ir.f32, ir.f32, ir.f64]))

    def nest(buffers, point):
        if len(point) < len(shape):
            with scf.loop(0, shape[len(point)]) as i:
                return nest(buffers, [*point, i])
        values = [memref.Load(each, point) for each in buffers]
        for _ in range(chance.randrange(5, 25)):
            other = chance.choice([*values, None]) or _number(chance, buffer.element)
            values.append(_mix(chance, values[-1], other))
        memref.Store(values[-1], buffers[0], point)

    with func.define(name, *[buffer] * chance.randint(2, 4)) as buffers:
        nest(buffers, [])


def fold(chance, name):
    """Each step adds something constant, something computed twice, or something dead."""
    type = chance.choice(INTEGERS)
    with func.define(name, type, type) as (total, other):
        for _ in range(chance.randrange(20, 80)):
            match chance.choice(["constant", "twice", "dead", "plain"]):
                case "constant":
                    total = arith.AddI(total, _mix(chance, *[_number(chance, type) for _ in "ab"]))
                case "twice":
                    total = arith.AddI(arith.MulI(total, other), arith.MulI(total, other))
                case "dead":
                    _mix(chance, total, other)
                case "plain":
                    total, other = _mix(chance, total, other), total
        func.Return([total])


def cfg(chance, name):
    """A chain of blocks, most of which may also jump to any other."""
    type = chance.choice(INTEGERS)
    body = func.Func(name, ir.FunctionType((type, type), (type,))).body
    blocks = [body.add_block([type, type]) for _ in range(chance.randrange(6, 40))]
    for block, following in zip(blocks, blocks[1:], strict=False):
        with ir.at_end(block):
            a, b = block.arguments
            c = _mix(chance, _mix(chance, a, _number(chance, type)), b)
            if chance.random() < 0.3:
                cf.Br(following, [c, a])
            else:
                test = arith.CmpI(chance.choice(["eq", "slt", "uge"]), c, a)
                cf.CondBr(test, following, [c, a], chance.choice(blocks[1:]), [b, c])
    with ir.at_end(blocks[-1]):
        func.Return([blocks[-1].arguments[0]])


KINDS = {each.__name__: each for each in (kernels, fold, cfg)}


def workload(kind, ops):
    """Whole functions, of at least so many ops in all."""
    chance, count = random.Random(kind), 0
    with builtin.Module() as module:
        while count < ops:
            KINDS[kind](chance, f"{kind}_{count}")
            count += len(list(module.regions[0].entry.last_op.walk()))
    return str(module)
