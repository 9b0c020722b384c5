"""The greedy driver, conversion and the pass manager, on a dialect of the tests' own."""

import traceback

import pytest

import pymlir
from pymlir import ir
from pymlir.dialects import func
from pymlir.rewrite import Converted, Pass, TypeConverter, convert, lowering, pattern, rewrite
from pymlir.rewrite.pipeline import parse_pipeline
from tests.ods import toy
from tests.support import opt


def function(body="%r = toy.mul %a, %b : i32"):
    return pymlir.parse(f"func.func @f(%a: i32, %b: i32) -> i32 {{\n{body}\nreturn %r : i32 }}")


def names(module):
    return [op.name.partition(".")[2] for op in module.walk()][2:]


def test_folds_and_dead_code():
    module = function(
        "%c = toy.constant 2 : i32\n%d = toy.add %c, %c : i32\n%x = toy.mul %a, %a : i32\n%r = toy.mul %a, %d : i32"
    )
    assert rewrite(module) and not rewrite(module)
    assert names(module) == ["constant", "mul", "return"] and "constant 4" in str(module)


def test_the_higher_benefit_wins():
    @pattern(roots=[toy.Mul])
    def to_lhs(op):
        return op.lhs

    @pattern(roots=[toy.Mul], benefit=2)
    def to_rhs(op):
        return op.rhs

    rewrite(module := function(), [to_lhs, to_rhs])
    assert "return %arg1" in str(module)


def test_patterns_that_never_settle_are_named():
    @pattern
    def swap(op: toy.Binary):
        return type(op)(op.rhs, op.lhs)

    with pytest.raises(ir.MLIRError, match="<string>:2:6: error: .*swap"):
        rewrite(function(), [swap], max_rewrites=50)
    with pytest.raises(ir.MLIRError, match="swap"):
        convert(function(), [swap], illegal=[toy.dialect])


@pytest.mark.parametrize("driver", [rewrite, convert])
def test_an_exception_keeps_its_traceback_and_gains_the_location(driver):
    @pattern
    def faulty(op: toy.Binary):
        return 1 / 0

    with pytest.raises(ZeroDivisionError) as caught:
        driver(function(), [faulty])
    assert traceback.extract_tb(caught.tb)[-1].name == "faulty"
    assert "<string>:2:6: note: in 'faulty'" in caught.value.__notes__[0]


def test_a_pattern_that_builds_and_reports_no_match_is_named():
    @pattern
    def litter(op: toy.Mul):
        toy.Add(op.lhs, op.rhs)

    with pytest.raises(ir.MLIRError, match="2:6: error: .*litter .which changes the IR"):
        rewrite(function(), [litter], max_rewrites=50)


def erase_while_used(op):
    op.erase()


def build_on_erased(op):
    (twin := toy.Add(op.lhs, op.rhs)).erase()
    return toy.Add(twin, twin)


def edit_erased(op):
    op.replace_with(op.lhs)
    op.set_attribute("late", ir.UNIT)


@pytest.mark.parametrize("driver", [rewrite, convert])
@pytest.mark.parametrize(
    ("body", "message"),
    [
        (erase_while_used, "still uses it"),
        (build_on_erased, "has been erased"),
        (edit_erased, "has been erased"),
        (lambda op: 3, "a pattern gives values"),
        (lambda op: [ir.UNIT], "a pattern gives values"),
        (lambda op: op.operands, "has 1 results, not 2"),
    ],
)
def test_a_misused_op_raises_at_once(driver, body, message):
    with pytest.raises(Exception, match=message) as caught:
        driver(function(), [pattern(roots=[toy.Mul])(body)])
    assert f"2:6: note: in '{body.__name__}'" in caught.value.__notes__[0]


def test_what_a_driver_cannot_use_is_refused():
    with pytest.raises(TypeError, match="needs @pattern"):
        rewrite(function(), [erase_while_used])
    with pytest.raises(TypeError, match="'by_halves' is a lowering"):
        rewrite(function(), [by_halves])
    with pytest.raises(TypeError, match="not a dialect, an op class or a name"):
        convert(function(), [], illegal=[traceback])


def test_a_dialects_module_stands_for_it():
    with pytest.raises(ir.MLIRError, match="failed to legalize operation 'func.func'"):
        convert(function(), [], illegal=[func])


def test_an_exception_in_a_pass_names_it():
    class Faulty(Pass):
        def run(self, root):
            raise KeyError

    with pytest.raises(KeyError) as caught:
        function().run(Faulty())
    assert caught.value.__notes__ == ["note: in pass 'Faulty'"]


@pytest.fixture
def halves():
    types = TypeConverter()

    @types.rule
    def split(type: ir.IntegerType):
        return [ir.i16, ir.i16] if type is ir.i32 else None

    return types


@lowering
def by_halves(op: toy.Binary, new: Converted):
    return [[toy.Add(a, b) for a, b in zip(new.expand(op.lhs), new.expand(op.rhs), strict=True)]]


def test_one_to_many_conversion_bridges_only_at_its_borders(halves):
    module = function("%x = toy.mul %a, %b : i32\n%r = toy.mul %x, %b : i32")
    convert(module, [by_halves], legal_if={toy.dialect: halves.is_legal}, types=halves)
    ir.verify(module)
    cast = "unrealized_conversion_cast"
    assert names(module) == [cast, cast, "add", "add", "add", "add", cast, "return"]


def test_materializers_replace_the_casts_left(halves):
    halves.materializer(lambda values, type: toy.Slice(values[0], [], [], type=type))
    convert(module := function(), [by_halves], legal_if={toy.Binary: halves.is_legal}, types=halves)
    assert names(module)[-2:] == ["slice", "return"]


def test_a_failed_conversion_lists_each_op_left():
    module = function("%x = toy.add %a, %b : i32\n%r = toy.mul %x, %b : i32")
    convert(module, [], illegal=["toy"], legal=[toy.Binary])
    with pytest.raises(ir.MLIRError, match="(?s)2:6: error: .*'toy.add'.*3:6: note: 'toy.mul'"):
        convert(module, [], legal=["func"], full=True)


class Tag(Pass, name="test-tag"):
    sizes: tuple[int, ...] = ()
    label: str = ""
    very_loud: bool = False

    def run(self, root):
        root.set_attribute("test.tag", ir.StringAttr(f"{self.sizes} {self.label} {self.very_loud}"))


class Break(Pass, name="test-break"):
    def run(self, root):
        next(root.walk(toy.Binary)).type = ir.f32


def test_nested_pipelines_with_options():
    text = opt(
        "func.func private @f()\nmodule { func.func private @g() }",
        "builtin.module(func.func(test-tag{sizes=1,2 label='a }' very-loud}))",
    )
    assert text.count("test.tag") == 1 and '@f() attributes {test.tag = "(1, 2) a } True"}' in text


def test_a_pass_that_breaks_the_ir_is_named():
    with pytest.raises(ir.MLIRError, match="(?s)<string>:2:6: error.*in pass 'test-break'"):
        function().run(Break())


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("test-tga", "did you mean 'test-tag'"),
        ("test-tag{lable=x}", "did you mean 'label'"),
        ("test-tag{sizes=x}", "type int"),
        ("func.func(test-tag", "expected '\\)'"),
    ],
)
def test_bad_pipelines(text, message):
    with pytest.raises(ir.MLIRError, match=f"<pipeline>:1:.*{message}"):
        parse_pipeline(text)
