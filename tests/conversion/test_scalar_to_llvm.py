"""The arith, math, index and cf ops, compiled and run against NumPy and Python's integers."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest

import pymlir
from pymlir.ir import FloatType
from pymlir.ir.floats import FORMATS
from tests.support import opt, same_as_upstream, upstream_opt

NUMPY = {"i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64, "index": np.int64}
NUMPY |= {"f16": np.float16, "f32": np.float32, "f64": np.float64}


def run(bodies, source, target, *columns, passes=()):
    """Each body, which makes `%r` from `%a` and `%b`, over the elements of the columns."""
    columns = [np.array(each, NUMPY[source]) for each in columns]
    count, names = len(columns[0]), "ab"[: len(columns)]
    given, made = f"memref<{count}x{source}>", f"memref<{len(bodies)}x{count}x{target}>"
    loads = "\n".join(f"%{name} = affine.load %{name}s[%i] : {given}" for name in names)
    loops = [
        f"affine.for %i = 0 to {count} {{\n{loads}\n{body}\naffine.store %r, %out[{row}, %i] : {made}\n}}"
        for row, body in enumerate(bodies)
    ]
    arguments = "".join(f"%{name}s: {given}, " for name in names)
    module = pymlir.parse(f"func.func @f({arguments}%out: {made}) {{\n{''.join(loops)}\nreturn }}")
    out = np.zeros((len(bodies), count), NUMPY[target])
    pymlir.compile(module.run(*passes), target="cpu").f(*columns, out)
    return out


def same_floats(found, wanted):
    np.testing.assert_array_equal(found, wanted)
    numbers = ~np.isnan(wanted)
    np.testing.assert_array_equal(np.signbit(found[numbers]), np.signbit(wanted[numbers]))


@pytest.mark.parametrize("passes", [(), ("arith-expand",)])
def test_integers(passes):
    wanted = {
        "%r = arith.ceildivsi %a, %b : i8": lambda a, b: math.ceil(Fraction(a, b)),
        "%r = arith.floordivsi %a, %b : i8": lambda a, b: a // b,
        "%r = arith.ceildivui %a, %b : i8": lambda a, b: math.ceil(Fraction(a % 256, b % 256)),
        "%r = arith.remsi %a, %b : i8": lambda a, b: int(math.fmod(a, b)),
        "%r = arith.minui %a, %b : i8": lambda a, b: min(a % 256, b % 256),
        "%r = arith.maxsi %a, %b : i8": max,
        "%l, %r = arith.mulsi_extended %a, %b : i8": lambda a, b: a * b >> 8,
        "%l, %r = arith.mului_extended %a, %b : i8": lambda a, b: (a % 256) * (b % 256) >> 8,
        "%s, %c = arith.addui_extended %a, %b : i8, i1\n%r = arith.extui %c : i1 to i8": (
            lambda a, b: a % 256 + b % 256 >> 8
        ),
        "%r = math.ipowi %a, %b : i8": lambda a, b: a**b if b > 0 else int(Fraction(a or 2) ** b),
        "%r = math.ctlz %a : i8": lambda a, b: 8 - (a % 256).bit_length(),
        "%r = math.absi %a : i8": lambda a, b: abs(a),
    }
    divisors = [-128, -7, -2, -1, 1, 2, 3, 64, 127]
    pairs = [pair for pair in product(range(-128, 128), divisors) if pair != (-128, -1)]
    found = run(list(wanted), "i8", "i8", *zip(*pairs, strict=True), passes=passes)
    for (body, function), row in zip(wanted.items(), found, strict=True):
        assert row.view(np.uint8).tolist() == [function(*pair) % 256 for pair in pairs], body


def test_index_divisions():
    pairs = list(product([-(2**63), -7, -6, 0, 6, 7, 2**63 - 1], [-3, -2, 1, 2, 3]))
    bodies = [f"%r = index.{op} %a, %b" for op in ("ceildivs", "floordivs", "ceildivu")]
    up, down, unsigned = run(bodies, "index", "index", *zip(*pairs, strict=True))
    assert up.tolist() == [-(-a // b) for a, b in pairs]
    assert down.tolist() == [a // b for a, b in pairs]
    assert unsigned.view(np.uint64).tolist() == [-(-(a % 2**64) // (b % 2**64)) for a, b in pairs]


@pytest.mark.parametrize("passes", [(), ("arith-expand",)])
def test_float_extremes(passes):
    a, b = np.array(list(product([0.0, -0.0, 1.5, -np.inf, np.nan], repeat=2)), np.float32).T
    bodies = [
        f"%r = arith.{op} %a, %b : f32" for op in ("maximumf", "minimumf", "maxnumf", "minnumf")
    ]
    high, low, high_number, low_number = run(bodies, "f32", "f32", a, b, passes=passes)
    zeros = (a == 0) & (b == 0)
    with np.errstate(invalid="ignore"):
        same_floats(high, np.where(zeros, a + b, np.maximum(a, b)))
        same_floats(low, np.where(zeros, -(-a - b), np.minimum(a, b)))
    np.testing.assert_array_equal([high_number, low_number], [np.fmax(a, b), np.fmin(a, b)])


@pytest.mark.parametrize(
    "type, passes", [("f16", ()), ("f32", ()), ("f64", ()), ("f32", ("convert-math-to-libm",))]
)
def test_math(type, passes):
    names = """acos asin atan atanh asinh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log log10
        log1p log2 sin sinh sqrt tan tanh trunc""".split()
    wanted = {f"%r = math.{name} %a : {type}": getattr(math, name) for name in names}
    wanted[f"%r = math.rsqrt %a : {type}"] = lambda x: x**-0.5
    wanted[f"%s, %r = math.sincos %a : {type}"] = math.cos
    for width in 8, 64:
        power = f"%n = arith.constant -1 : i{width}\n%m = arith.negf %a : {type}"
        wanted[f"{power}\n%r = math.fpowi %m, %n : {type}, i{width}"] = lambda x: -1 / x
    inputs = np.array([1e-4, 0.01, 0.3, 0.5, 0.99], NUMPY[type])
    found = run(list(wanted), type, type, inputs, passes=passes)
    for (body, function), row in zip(wanted.items(), found, strict=True):
        exact = [function(float(x)) for x in inputs]
        np.testing.assert_allclose(row, exact, rtol=4 * np.finfo(NUMPY[type]).eps, err_msg=body)


@pytest.mark.parametrize("keyword", [k for k, f in FORMATS.items() if f.width <= 8 and f.signed])
def test_narrow_floats(keyword):
    format = FloatType(keyword).format
    storage, patterns = f"i{format.width}", range(1 << format.width)
    widen = f"%n = arith.bitcast %t : {storage} to {keyword}\n%r = arith.extf %n : {keyword} to f32"
    (values,) = run([f"%t = arith.trunci %a : i16 to {storage}\n{widen}"], "i16", "f32", patterns)
    same_floats(values, np.array([format.decode(bits) for bits in patterns], np.float32))

    finite = np.unique(values[np.isfinite(values)])
    ties = np.concatenate(
        [(finite[1:] + finite[:-1]) / 2, finite[-1:] * 1.03, [1e30, np.inf, -0.0]]
    )
    for source in "f32", "f64":
        exact = ties.astype(NUMPY[source])
        inputs = np.concatenate(
            [finite, exact, np.nextafter(exact, 0), np.nextafter(exact, np.inf)]
        )
        body = f"""%n = arith.truncf %a : {source} to {keyword}
            %t = arith.bitcast %n : {keyword} to {storage}
            %r = arith.extui %t : {storage} to i16"""
        (found,) = run([body], source, "i16", inputs)
        assert found.tolist() == [format.encode(float(x)) for x in inputs]


def test_scaled_casts_and_narrow_arithmetic():
    body = """%s = arith.truncf %b : f32 to f8E8M0FNU
        %n = arith.scaling_truncf %a, %s : f32, f8E8M0FNU to f4E2M1FN
        %d = arith.addf %n, %n : f4E2M1FN
        %r = arith.scaling_extf %d, %s : f4E2M1FN, f8E8M0FNU to f32"""
    assert run([body], "f32", "f32", [12, -0.26, 1e4], [8, 0.25, 1]).tolist() == [[24, -0.5, 6]]


def test_directed_rounding():
    step = 2.0**-10
    inputs = [1 + step / 4, 1 + step / 2, -1 - step * 3 / 4, 1e-9, -1e-9, 1e9, 2.0]
    modes = "downward", "upward", "toward_zero", "to_nearest_away"
    found = run(
        [f"%r = arith.truncf %a {mode} : f32 to f16" for mode in modes], "f32", "f16", inputs
    )
    above, tiny = 1 + step, 2.0**-24
    wanted = [
        [1, 1, -above, 0, -tiny, 65504, 2],
        [above, above, -1, tiny, -0.0, np.inf, 2],
        [1, 1, -1, 0, -0.0, 65504, 2],
        [1, above, -above, 0, -0.0, np.inf, 2],
    ]
    same_floats(found, np.array(wanted, np.float16))


def test_vectors_of_two_dimensions():
    type = "vector<2x3xf32>"
    compiled = pymlir.compile(f"""func.func @f(%a: {type}) -> {type} {{
      %k = arith.constant dense<[[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]> : {type}
      %less = arith.cmpf olt, %a, %k : {type}
      %root = math.cbrt %a : {type}
      %r = arith.select %less, %root, %k : vector<2x3xi1>, {type}
      return %r : {type}
    }}""", target="cpu")  # fmt: skip
    a = np.array([[8, -8, 1], [27, 0, 64]], np.float32)
    np.testing.assert_allclose(compiled.f(a), [[0, -2, 1], [3, 0, 5]], rtol=1e-6)


def test_plain_ops_lower_as_upstreams_do():
    text = """func.func @f(%a: i32, %x: vector<4xf32>, %c: i1) -> i32 {
      %k = arith.constant 3 : i32
      %0 = arith.shli %a, %k overflow<nuw> : i32
      %1 = arith.mulf %x, %x fastmath<nnan> : vector<4xf32>
      %2 = math.fma %1, %x, %x : vector<4xf32>
      "keep.it"(%2) : (vector<4xf32>) -> ()
      cf.cond_br %c, ^more(%0 : i32), ^end(%a : i32)
    ^more(%n: i32):
      cf.switch %n : i32, [default: ^end(%k : i32), -4: ^more(%a : i32)]
    ^end(%r: i32):
      return %r : i32
    }"""
    same_as_upstream(text, "convert-arith-to-llvm", "convert-math-to-llvm", "convert-cf-to-llvm")


def test_assert_and_narrow_indices():
    text = """func.func @f(%c: i1) -> i64 {
      cf.assert %c, "it went \\22wrong\\22"
      %0 = index.sizeof
      %1 = index.castu %0 : index to i64
      return %1 : i64
    }"""
    lowered = opt(text, "convert-cf-to-llvm", "convert-index-to-llvm{index-bitwidth=32}")
    assert upstream_opt(lowered) == lowered
    assert all(
        part in lowered for part in ("@abort", "\\22wrong\\22\\00", "constant(32 : i32)", "zext")
    )
