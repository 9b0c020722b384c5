"""The solver and the analyses, against what the programs really compute."""

import random

import pytest

import pymlir
from pymlir import ir, ods
from pymlir.analysis import Aliases, Integers, Liveness, Uniformity, Varies, byte_size
from pymlir.chips import find_chip, register_chip
from pymlir.dialects import arith, func, gpu, memref, scf
from pymlir.ir.integers import signed
from pymlir.syntax import parse_type
from tests.codegen.processors import compiled, launch

BINARY = "addi subi muli andi ori xori minsi minui maxsi maxui".split()
BY_CONSTANT = "addi muli andi divui divsi remui remsi shli shrui shrsi ceildivui floordivsi".split()


def random_integers(seed):
    """A function of three integers that gives every value that it computes."""
    pick, values, lines = random.Random(seed).choice, [("%a", 8), ("%b", 32), ("%c", 64)], []
    for n in range(40):
        (value, width), wanted = pick(values[-6:]), pick([8, 16, 32, 64])
        peers = [name for name, own in values if own == width]
        if wanted != width and n % 2:
            cast = "trunci" if wanted < width else pick(["extsi", "extui"])
            lines.append(f"%v{n} = arith.{cast} {value} : i{width} to i{(width := wanted)}")
        elif n % 3:
            name = pick(BY_CONSTANT)
            number = pick([1, 2, 3, 4, 7] + [-8, 127, -1] * (name in BINARY))
            lines.append(f"%k{n} = arith.constant {number} : i{width}")
            lines.append(f"%v{n} = arith.{name} {value}, %k{n} : i{width}")
        else:
            lines.append(f"%v{n} = arith.{pick(BINARY)} {value}, {pick(peers)} : i{width}")
        values.append((f"%v{n}", width))
    names, types = ", ".join(n for n, _ in values), ", ".join(f"i{w}" for _, w in values)
    body = "\n".join(lines)
    return f"func.func @f{seed}(%a: i8, %b: i32, %c: i64) -> ({types}) {{ {body}\n return {names} : {types} }}"


def test_forms_give_the_values_that_the_program_computes():
    module = pymlir.parse("\n".join(map(random_integers, range(40))))
    program, integers, pick = pymlir.compile(module), Integers(module), random.Random(0).choice
    for function in module.walk(func.Func):
        returned = function.body.entry.terminator.operands
        for _ in range(12):
            edges = [
                signed(pick([0, 1 << w - 1, 1 << 31, 256]) + pick(range(-3, 4)), w)
                for w in (8, 32, 64)
            ]
            truth = dict(zip(returned, program[function.sym_name](*edges), strict=True))
            for value, number in truth.items():
                form = integers.exact(value)
                leaves = {leaf: [truth[leaf.source]] for leaf in form.leaves}
                assert form.evaluate(leaves, 1) == [number]
                assert form.low <= number <= form.high and number % (form.divisor or 1) == 0


def test_ranges_and_divisors_through_loops_and_branches():
    module = pymlir.parse("""func.func @f(%c: i1, %n: index) -> (index, index) {
      %c0 = arith.constant 0 : index
      %c4 = arith.constant 4 : index
      %c30 = arith.constant 30 : index
      %sum = scf.for %i = %c4 to %c30 step %c4 iter_args(%s = %c0) -> index {
        %t = arith.addi %s, %i : index
        scf.yield %t : index
      }
      %either = scf.if %c -> index { scf.yield %c4 : index } else { scf.yield %c30 : index }
      return %sum, %either : index, index
    }""")
    integers, (loop,), (branch,) = Integers(module), module.walk(scf.For), module.walk(scf.If)
    forms = map(integers.exact, [loop.induction_variable, branch.results[0]])
    assert [(each.low, each.high, each.divisor) for each in forms] == [(4, 28, 4), (4, 30, 2)]
    assert (
        integers.exact(loop.results[0]).divisor == 4 < 2**40 < integers.exact(loop.results[0]).high
    )


def test_aliases():
    module = pymlir.parse(
        """!m = memref<8xf32>
    func.func @f(%a: !m, %b: !m, %own: !m {llvm.noalias}, %c: i1) -> (!m, !m, !m, !m) {
      %new = memref.alloc() : !m
      %either = scf.if %c -> !m { scf.yield %a : !m } else { scf.yield %new : !m }
      %view = memref.reinterpret_cast %new to offset: [0], sizes: [8], strides: [1] : !m to !m
      %odd = "other.op"() : () -> !m
      return %new, %either, %view, %odd : !m, !m, !m, !m
    }""",
        allow_unregistered=True,
    )
    (function,), aliases = module.walk(func.Func), Aliases(module)
    (a, b, own, _), (new, either, view, odd) = (
        function.body.arguments,
        function.body.entry.terminator.operands,
    )
    assert all(
        aliases.may_alias(*pair) for pair in [(a, b), (either, b), (either, view), (odd, own)]
    )
    assert not any(
        aliases.may_alias(*pair) for pair in [(a, new), (a, own), (view, b), (either, own)]
    )


def test_an_op_that_says_nothing_varies_by_lane():
    ods.Dialect("varying")

    class Silent(ods.OpValue, name="varying.silent"):
        traits, format = [ods.Pure], "attr-dict"
        output = ods.result(ir.index)

    class Told(Silent, ods.LaneVariance, name="varying.told"):
        def lane_variance(self):
            return "wave"

    body = """%silent = varying.silent
      %told = varying.told
      %same = arith.addi %b, %one : index
      %c = arith.cmpi eq, %silent, %same : index
      %chosen = scf.if %c -> index { scf.yield %one : index } else { scf.yield %same : index }"""
    (kernel,) = pymlir.parse(launch("", body)).walk(gpu.Launch)
    uniformity = Uniformity(kernel)
    levels = [
        uniformity[next(kernel.walk(kind)).results[0]]
        for kind in (Silent, Told, arith.AddI, scf.If)
    ]
    assert levels == [Varies.BY_LANE, Varies.BY_WAVE, Varies.NEVER, Varies.BY_LANE]


def test_liveness_across_blocks_and_iterations():
    module = pymlir.parse("""func.func @f(%m: memref<f32>, %x: f32, %y: f32, %n: index, %c: i1) -> f32 {
      scf.for %i = %n to %n step %n { memref.store %x, %m[] : memref<f32> }
      cf.cond_br %c, ^use, ^skip
    ^use:
      return %y : f32
    ^skip:
      %r = memref.load %m[] : memref<f32>
      return %r : f32
    }""")
    (function,), (loop,), (store,) = map(module.walk, (func.Func, scf.For, memref.Store))
    (m, x, y, _, _), liveness = function.body.arguments, Liveness(module)
    assert [liveness.live_in(each) for each in function.body.blocks[1:]] == [{y}, {m}]
    assert liveness.is_live_after(x, store) and not liveness.is_live_after(x, loop)
    assert liveness.is_live_after(y, store)


@pytest.mark.parametrize(
    ("type", "size"),
    [("vector<3x3xf32>", 48), ("i1", 1), ("i24", 4), ("vector<8xi1>", 1), ("complex<f64>", 16), ("!llvm.struct<(i8, i64, i8)>", 24)],
)  # fmt: skip
def test_byte_sizes_are_llvms(type, size):
    assert byte_size(parse_type(type)) == size


def test_a_plug_in_adds_a_chip():
    register_chip(find_chip("gfx1151")._replace(name="gfx1152", version=11502, workgroup_bytes=64))
    text = launch(
        "",
        "%x = arith.constant 1 : i32\n memref.store %x, %w[%t] : memref<64xi32, 3>",
        clauses="workgroup(%w: memref<64xi32, 3>)",
    )
    assert b"gfx1152" in compiled(launch("", ""), "gfx1152", "isa")[1]
    with pytest.raises(
        pymlir.MLIRError, match="256 bytes of work-group memory, but gfx1152 allows 64"
    ):
        compiled(text, "gfx1152", tuning=())
