"""Declarations, and what they yield."""

import subprocess
import sys

import pytest

import pymlir
from pymlir import ir, ods
from pymlir.ods.reference import reference_page
from tests.ods import toy
from tests.support import ROOT, opt, refused

EVERY_FORM = """\
module {
  func.func @f(%arg0: i32, %arg1: index, %arg2: !toy.fixed<8, 2>, %arg3: !toy.box<i32, "x">) -> i32 attributes {t = #toy.target<chip = "x", fast = true>, u = #toy.target, v = #toy<axis y>} {
    %0 = toy.constant 3 : i32
    %1 = toy.add %0, %0 math<all> : i32
    %2 = toy.mul %1, %arg0 math<a,c> {x} : i32
    %3 = toy.compare lt, %2, %arg0 : i32
    %4 = toy.slice %arg0[%arg1, 4] mask %3 along  z exact : i32 to f32
    %low, %high = toy.split signed %arg2 : <8, 2>
    toy.scope {
    }
    %5:2 = toy.scope -> i32, i32 {
      toy.yield %arg0, %2 : i32, i32
    }
    toy.jump ^bb1(%5#1 : i32)
  ^bb1(%6: i32):  // pred: ^bb0
    return %6 : i32
  }
}"""


def test_formats_print_what_they_read():
    assert opt(EVERY_FORM) == EVERY_FORM == opt(opt(EVERY_FORM, generic=True))


def test_clauses_and_struct_members_come_in_any_order():
    shuffled = EVERY_FORM.replace("mask %3 along  z exact", "exact along z mask %3")
    shuffled = shuffled.replace('chip = "x", fast = true', 'fast = true, level = 2, chip = "x"')
    assert opt(shuffled) == EVERY_FORM


def test_fields_are_read_and_written_as_python_values():
    module = pymlir.parse(EVERY_FORM)
    op = next(module.walk(toy.Slice))
    assert (op.axis, op.exact, op.static_offsets[1], len(op.offsets)) == ("z", True, 4, 1)
    op.mask, op.axis, op.exact = None, "x", False
    ir.verify(module)
    assert "toy.slice %arg0[%arg1, 4] along  x : i32" in str(module)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("compare lt", "compare gt", "one of eq, ne, lt"),
        ("exact :", "exact exact :", "at most once"),
        ("^bb1(%5#1 : i32)", "^bb1", "branch has 0 operands"),
        ("split signed %arg2 : <8, 2>", "split %arg0 : i32", "expected '<'"),
        (
            "toy.compare lt, %2, %arg0 : i32",
            "toy.compare lt, %arg1, %arg1 : index",
            "must be signless integer",
        ),
        ("toy.constant 3 : i32", '"toy.constant"() : () -> i32', "requires attribute 'value'"),
        ("toy.constant 3 : i32", '"toy.constant"() <{value = 3}> : () -> i32', "same type"),
    ],
)
def test_declarations_are_enforced(old, new, message):
    refused(EVERY_FORM.replace(old, new), message)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"format": "$nope attr-dict"}, "names no field: nope"),
        ({"format": "$x `:` type($x)"}, "needs 'attr-dict'"),
        ({"format": "attr-dict"}, "leaves out the operand 'x'"),
        ({"format": "$x attr-dict"}, "type of 'x'"),
        ({"format": "($x)? attr-dict"}, "one anchor"),
        ({"format": "custom<Missing>($x) attr-dict"}, "needs a Directive"),
        ({"type": ods.operand()}, "cannot be called 'type'"),
        ({"traits": [ods.AllTypesMatch("x", "y")]}, "names no field: y"),
    ],
)
def test_a_mistake_is_reported_when_the_class_is_defined(members, message):
    with pytest.raises(TypeError, match=f"toy.bad: .*{message}"):
        ods.declare_op(ods.Op, "toy.bad", "", x=ods.operand(), **members)


def test_a_format_literal_stays_text():
    ods.Dialect("odd")
    kind = ods.declare_op(ods.Op, "odd.op", "", format="`'+1/0+'` attr-dict")
    assert str(kind()) == "odd.op '+1/0+'"


def test_the_reference_page_has_the_declaration():
    page = reference_page(toy.dialect)
    assert "### `toy.compare` (Compare)\n\nA comparison." in page
    assert "| `predicate` | attribute | one of eq, ne, lt |" in page


def test_a_users_dialect_passes_mypy_strict(tmp_path):
    pytest.importorskip("mypy")
    wrong = tmp_path / "wrong.py"
    wrong.write_text((ROOT / "tests/ods/toy.py").read_text() + "\nAdd(1)\n")
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", wrong]
    errors = [
        line
        for line in subprocess.run(
            command, cwd=ROOT, capture_output=True, text=True
        ).stdout.splitlines()
        if "error:" in line
    ]
    last = f":{len(wrong.read_text().splitlines())}:"
    assert len(errors) == 2 and all(last in line for line in errors), errors
