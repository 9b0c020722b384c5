"""The arith, math, index and ub dialects, against upstream."""

from itertools import product

import pytest

import pymlir
from pymlir.dialects import arith
from pymlir.ir import FloatType, VectorType, detached, f32, i1, i32, index
from tests.support import opt, refused, same_as_upstream, upstream_opt

INTEGER_OPS = """addi subi muli divsi divui ceildivsi ceildivui floordivsi remsi remui andi ori xori
    shli shrsi shrui maxsi maxui minsi minui""".split()
FLOAT_OPS = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf".split()
INDEX_OPS = """add sub mul divs divu ceildivs ceildivu floordivs rems remu maxs maxu mins minu shl
    shrs shru and or xor""".split()
PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge".split()


def function(arguments, *lines):
    """A function that keeps each value named `%r...` alive. Each line is (text, result type)."""
    body = [
        f'%r{n} = {text}\n"keep.it"(%r{n}) : ({type}) -> ()' for n, (text, type) in enumerate(lines)
    ]
    return f"func.func @f({arguments[0]}) {{\n{arguments[1]}\n" + "\n".join(body) + "\nreturn\n}"


def operands(type, literals, constant="arith.constant {} : {}"):
    """A variable and the constants, as arguments for `function`; and their names."""
    lines = [f"%k{n} = {constant.format(each, type)}" for n, each in enumerate(literals)]
    return (f"%x: {type}", "\n".join(lines)), ["%x", *[f"%k{n}" for n in range(len(literals))]]


def edge_integers(width):
    half = 1 << width - 1
    return [0, 1] if width == 1 else [0, 1, -1, 3, -7, half - 1, -half]


def edge_floats(type):
    format = FloatType(type).format
    special = [format.nan, format.infinity(), format.infinity(True), format.largest, 1]
    return ["0.0", "-0.0", "1.0", "0.1", "-2.5", "7.0", *map(hex, special)]


def test_syntax():
    same_as_upstream("""
    func.func @f(%i: i32, %x: f32, %c: i1, %v: vector<2x[4]xi8>, %m: memref<2xi64>, %s: f8E8M0FNU) {
      %0 = arith.constant -3 : i32
      %1 = arith.constant true
      %2 = arith.constant dense<1> : vector<2x[4]xi8>
      %3 = arith.muli %i, %0 overflow<nuw, nsw> {note} : i32
      %4 = arith.shrui %v, %2 exact : vector<2x[4]xi8>
      %5:2 = arith.addui_extended %v, %2 : vector<2x[4]xi8>, vector<2x[4]xi1>
      %6:2 = arith.mulsi_extended %i, %i : i32
      %7 = arith.select %5#1, %v, %2 : vector<2x[4]xi1>, vector<2x[4]xi8>
      %8 = arith.truncf %x toward_zero fastmath<nnan,contract> : f32 to f16
      %9 = arith.cmpf uno, %x, %x fastmath<fast> : f32
      %10 = arith.index_castui %m : memref<2xi64> to memref<2xindex>
      %11 = arith.scaling_truncf %x, %s upward : f32, f8E8M0FNU to f4E2M1FN
      %12 = arith.scaling_extf %11, %s : f4E2M1FN, f8E8M0FNU to f32
      %13:2 = math.sincos %x fastmath<afn> : f32
      %14 = math.clampf %x to [%x, %12] : f32
      %15 = math.fpowi %x, %i : f32, i32
      %16 = ub.poison : tensor<?xf32>
      %17 = index.constant 4
      %18 = index.cmp ult(%17, %17)
      %19 = index.bool.constant false
      %20 = vector.vscale
      %21 = arith.muli %17, %20 : index
      ub.unreachable
    }""")


@pytest.mark.parametrize(
    "line, message",
    [
        ("arith.constant 1 : si32", "signless"),
        ('arith.constant "a" : i32', "integer, float, or elements"),
        ("arith.addi %x, %x : f32", "signless-integer"),
        ("arith.extsi %i : i32 to i32", "cast incompatible"),
        ("arith.truncf %x : f32 to f64", "cast incompatible"),
        ("arith.bitcast %x : f32 to i64", "cast incompatible"),
        ("arith.index_cast %i : i32 to i64", "cast incompatible"),
        ("arith.sitofp %i : i32 to vector<2xf32>", "shape"),
        ("arith.cmpi olt, %i, %i : i32", "one of eq"),
        ("index.casts %i : i32 to i8", "cast incompatible"),
        ("arith.scaling_extf %x, %v : f32, vector<2xf32> to vector<2xf64>", "cannot cast"),
        ("arith.scaling_truncf %x, %v : f32, vector<2xf32> to vector<2xf16>", "cannot cast"),
    ],
)
def test_refusals(line, message):
    refused(
        f"func.func @f(%i: i32, %x: f32, %v: vector<2xf32>) {{\n%0 = {line}\nreturn }}", message
    )


def test_constant_builder():
    with detached():
        made = [(300, pymlir.ir.i8), (True, i1), (2, f32), (5, index), (1, VectorType([2], i32))]
        texts = [str(arith.Constant(*each).value) for each in made]
        with pytest.raises(TypeError, match="needs a type"):
            arith.Constant(1)
    assert texts == [
        "44 : i8",
        "true",
        "2.000000e+00 : f32",
        "5 : index",
        "dense<1> : vector<2xi32>",
    ]


@pytest.mark.parametrize("type, width", [("i1", 1), ("i8", 8), ("index", 64), ("i130", 130)])
def test_integer_folds(type, width):
    head, names = operands(type, edge_integers(width))
    pairs = list(product(names, repeat=2))
    ops = [op for op in INTEGER_OPS if width > 1 or not op.endswith("divsi")]
    lines = [(f"arith.{op} {a}, {b} : {type}", type) for op in ops for a, b in pairs]
    lines += [(f"arith.cmpi {p}, {a}, {b} : {type}", "i1") for p in PREDICATES for a, b in pairs]
    lines += [
        (f"math.{op} {a} : {type}", type) for op in ("absi", "ctlz", "cttz", "ctpop") for a in names
    ]
    same_as_upstream(function(head, *lines), "canonicalize")


@pytest.mark.parametrize("type", ["f16", "bf16", "f32", "f64", "f80", "f128", "f8E5M2"])
def test_float_folds(type):
    head, names = operands(type, edge_floats(type))
    pairs = list(product(names, repeat=2))
    lines = [(f"arith.{op} {a}, {b} : {type}", type) for op in FLOAT_OPS for a, b in pairs]
    lines += [
        (f"arith.cmpf {p}, {a}, {b} : {type}", "i1") for p in ("olt", "ueq") for a, b in pairs
    ]
    lines += [(f"arith.fptosi {a} : {type} to i8", "i8") for a in names]
    lines += [(f"{op} {a} : {type}", type) for op in ("arith.negf", "math.floor") for a in names]
    text = function(head, *lines)
    if type in ("f80", "f128"):  # Our hex, which keeps every bit, in upstream's spelling.
        assert upstream_opt(opt(text, "canonicalize")) == upstream_opt(text, "--canonicalize")
    else:
        same_as_upstream(text, "canonicalize")


def test_index_folds_hold_at_both_widths():
    literals = [0, 1, -1, 5, 33, 2**31 + 1, 2**32, 1 - 2**63]
    head, names = operands("index", literals, "index.constant {}")
    pairs = list(product(names, repeat=2))
    lines = [(f"index.{op} {a}, {b}", "index") for op in INDEX_OPS for a, b in pairs]
    lines += [
        (f"index.cmp {p}({a}, {b})", "i1") for p in PREDICATES for a, b in pairs[len(names) :]
    ]
    lines += [(f"index.casts {a} : index to {t}", t) for t in ("i16", "i64") for a in names]
    same_as_upstream(function(head, *lines), "canonicalize")


def test_canonical_forms():
    head = (
        """%x: i32, %y: i32, %c: i1, %n: i8, %m: i8, %f: f32""",
        """
        %two = arith.constant 2 : i32
        %minus = arith.constant -1 : i32
        %one = arith.constant 1 : i32
        %zero = arith.constant 0 : i32
        %true = arith.constant true
        %half = arith.constant 2.5 : f32
        %row = arith.constant dense<[1, -2]> : vector<2xi32>
        %bad = ub.poison : i32
        %sum = arith.addi %two, %x overflow<nsw> : i32
        %rest = arith.subi %two, %x : i32
        %negated = arith.muli %y, %minus : i32
        %less = arith.cmpi slt, %x, %y : i32
        %not = arith.xori %c, %true : i1
        %wn = arith.extsi %n : i8 to i32
        %wm = arith.extsi %m : i8 to i32
        %float = arith.sitofp %n : i8 to f32
        %neg = arith.negf %f : f32
        %low, %high = arith.mului_extended %x, %y : i32""",
    )
    integers = [
        "addi %sum, %two overflow<nsw>", "subi %sum, %one", "subi %one, %sum", "subi %rest, %one",
        "subi %one, %rest", "addi %x, %negated", "muli %negated, %two", "andi %wn, %wm",
        "select %not, %x, %y", "select %c, %zero, %one", "select %c, %bad, %y", "addi %bad, %x",
        "xori %low, %x",
    ]  # fmt: skip
    same_as_upstream(
        function(
            head,
            *[(f"arith.{each} : i32", "i32") for each in integers],
            ("arith.xori %less, %true : i1", "i1"),
            ("arith.cmpi eq, %wn, %wm : i32", "i1"),
            ("arith.cmpf oge, %float, %half : f32", "i1"),
            ("arith.trunci %wn : i32 to i16", "i16"),
            ("arith.index_cast %wn : i32 to index", "index"),
            ("arith.divf %neg, %neg : f32", "f32"),
            ("arith.muli %row, %row : vector<2xi32>", "vector<2xi32>"),
            ("arith.uitofp %row : vector<2xi32> to vector<2xf32>", "vector<2xf32>"),
        ),
        "canonicalize",
    )


@pytest.mark.parametrize(
    "first, second, type, kept",
    [
        ("arith.index_cast %i : index to i8", "arith.index_cast %0 : i8 to index", "index", "to i8"),
        ("arith.sitofp %l : i64 to f32", "arith.truncf %0 : f32 to bf16", "bf16", "truncf"),
        ("arith.addi %l, %big overflow<nsw> : i64", "arith.addi %0, %big overflow<nsw> : i64", "i64", "%c-2_i64 : i64"),
        ("index.sub %i, %j", "index.cmp ult(%0, %zero)", "i1", "index.sub"),
    ],
)  # fmt: skip
def test_rewrites_that_would_change_results_are_not_made(first, second, type, kept):
    text = f"""func.func @f(%i: index, %j: index, %l: i64) -> {type} {{
      %big = arith.constant 0x7FFFFFFFFFFFFFFF : i64
      %zero = index.constant 0
      %0 = {first}
      %1 = {second}
      return %1 : {type}
    }}"""
    assert kept in opt(text, "canonicalize")


def test_a_huge_splat_folds_as_one_element():
    type = "tensor<1000000x1000000xf32>"
    head = "", f"%k = arith.constant dense<1.5> : {type}"
    assert "dense<2.250000e+00>" in opt(
        function(head, (f"arith.mulf %k, %k : {type}", type)), "canonicalize"
    )
