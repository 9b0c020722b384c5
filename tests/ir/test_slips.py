"""A slip in the Python API works as it was meant to, or gets an error that names it."""

import pytest

import pymlir
from pymlir import ir, ods
from pymlir.dialects import arith, builtin, func, scf
from pymlir.rewrite import Pass, convert

ods.Dialect("slip")
THREE_ONES = """func.func @f() -> (i32, i32, i32) {
  %a = arith.constant 1 : i32
  %b = arith.constant 1 : i32
  %c = arith.constant 1 : i32
  return %a, %b, %c : i32, i32, i32
}"""


def values(module):
    return [op.attributes["value"].value for op in module.walk("arith.constant")]


def test_attributes_change_one_op_alone():
    module = pymlir.parse(THREE_ONES)
    first, second, _ = module.walk(arith.Constant)
    view = second.attributes
    second.attributes["value"] = ir.IntegerAttr(7, ir.i32)
    first.attributes.update(tag=ir.UNIT, other=ir.UNIT)
    del first.attributes["other"]
    assert (values(module), view["value"].value, str(module).count("tag")) == ([1, 7, 1], 7, 1)
    assert first.attributes.pop("tag") is ir.UNIT and list(first.attributes) == ["value"]
    assert values(pymlir.parse(THREE_ONES)) == [1, 1, 1]
    with pytest.raises(TypeError, match="'tag' must be an Attribute"):
        first.attributes["tag"] = 3


def test_a_parser_of_ones_own_sees_every_line():
    class Labelled(ods.Op, name="slip.labelled"):
        x: ir.Value = ods.operand(ir.i32)
        label: str = ods.attr(ods.StrAttr)

        @classmethod
        def parse(cls, parser):
            use = parser.operand()
            return cls(parser.resolve(use, ir.i32), use.name)

    lines = "".join(f"slip.labelled %{name}\n" for name in "xyx")
    module = pymlir.parse(f"func.func @f(%x: i32, %y: i32) {{\n{lines}return\n}}")
    assert [op.label for op in module.walk(Labelled)] == ["x", "y", "x"]


def test_interning_tells_apart_what_python_finds_equal():
    class Held(ods.AttrDef, name="slip.held", format="`<` $number `,` $count `>`"):
        number: float
        count: int

    kept = [Held(0.0, 1), Held(-0.0, 1), Held(0.0, True)]
    assert len(set(kept)) == 3 and Held(0, 1) is kept[0]


def test_what_simply_works():
    seen = []

    class Count(Pass):
        anchor = func.Func

        def run(self, root):
            seen.append(root.sym_name)

    class Seven(ods.OpValue, name="slip.number"):
        traits, format = [ods.Pure, ods.ConstantLike], "$n attr-dict"
        n: int = ods.attr(ods.I32Attr)
        output = ods.result(ir.i32)

    with builtin.Module() as module, func.define("f"):
        func.Return(Seven(7))
    module.run(Count, [Count(), "cse"])
    assert seen == ["f", "f"] and ir.constant_int(next(module.walk(Seven))) == 7


def declare(*bases, name, **members):
    return type("Mine", bases, {"__module__": __name__, **members}, name=name)


def test_what_is_refused_by_name():
    module = pymlir.parse(THREE_ONES)
    slips = {
        "failed to legalize": lambda: convert(module, [], illegal="arith"),
        "did you mean 'arith.addi'": lambda: convert(module, [], illegal=["arith.addii"]),
        "no op 'arith.constnat'": lambda: list(module.walk("arith.constnat")),
        "class or name": lambda: list(module.walk(print)),
        "expected a pass": lambda: module.run(3),
        "already has a pass 'cse'": lambda: declare(Pass, name="cse"),
        "already has a dialect 'scf'": lambda: ods.Dialect("scf"),
        "already has an op": lambda: declare(ods.Op, name="arith.addi"),
        "needs 'region_edges'": lambda: declare(ods.Op, ods.RegionBranchOp, name="slip.loop"),
        "ConstantLike needs": lambda: declare(ods.Op, name="slip.c", traits=[ods.ConstantLike]),
        "step must be positive": lambda: scf.for_(3, -1, -1, [], list),
    }
    for cause, slip in slips.items():
        with pytest.raises((TypeError, ValueError, pymlir.MLIRError), match=cause):
            slip()


def test_a_condition_is_not_a_python_truth_value():
    with builtin.Module(), func.define("f", ir.i1, ir.i32) as (condition, x):
        assert x
        with pytest.raises(TypeError, match="no value until the program runs"):
            bool(condition)


def test_a_value_equals_a_number_when_the_program_runs():
    with builtin.Module() as module, func.define("f", ir.i32, ir.f32) as (n, x):
        with pytest.raises(TypeError, match="no value until the program runs"):
            bool(n == 2)
        assert n == n and n is not x and x in [n, x]
        func.Return([n == 2, x != 0.5])
    assert n != 2
    f = pymlir.compile(module).f
    assert (f(2, 0.5), f(3, 1)) == ((True, False), (False, True))


def test_invalid_ir_prints_in_the_generic_form():
    with builtin.Module() as module, func.define("f", ir.i32, ir.f32) as (x, y):
        arith.AddI(x, y)
    assert '"arith.addi"(%arg0, %arg1)' in str(module) and "(i32, f32) -> i32" in str(module)
