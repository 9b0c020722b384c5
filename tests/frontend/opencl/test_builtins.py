"""The built-in functions, run on the CPU and compared with NumPy or with exact arithmetic."""

import math
from fractions import Fraction

import numpy as np
import pytest

from pymlir.opencl import Program

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
DTYPES = {
    "char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4",
    "long": "i8", "ulong": "u8", "half": "f2", "float": "f4", "double": "f8",
}  # fmt: skip


def apply(expressions, type, inputs, result=None, lanes=1, local=1):
    """Each expression of x, y and z, over arrays that are taken so many lanes at a time."""
    result, width, count = result or type, str(lanes) if lanes > 1 else "", len(inputs[0])
    loads = "".join(
        f"T {name} = in[{at} * size + i];" for at, name in enumerate("xyz"[: len(inputs)])
    )
    stores = "".join(f"out[{at} * size + i] = {each};\n" for at, each in enumerate(expressions))
    source = f"""typedef {type}{width} T; typedef int{width} I;
        #define real convert_{result}{width}
        kernel void k(global const T *in, global {result}{width} *out) {{
            size_t i = get_global_id(0), size = get_global_size(0); T t; I e; {loads} {stores} }}"""
    out = np.zeros((len(expressions), count), DTYPES[result])
    Program(source).build().k(count // lanes, local, np.array(inputs, DTYPES[type]), out)
    return dict(zip(expressions, out, strict=True))


def quietly(function):
    """A function of the math module on arrays, with NaN outside its domain."""

    def scalar(*arguments):
        try:
            return function(*arguments)
        except (ValueError, OverflowError):
            return math.nan

    return np.vectorize(scalar, otypes=[float])


FLOAT_FUNCTIONS = {
    **{f"{name}(x)": getattr(np, name) for name in "cbrt ceil cos cosh exp exp2 expm1 fabs floor log log10 log1p log2 rint sin sinh sqrt tan tanh trunc degrees radians sign".split()},
    **{f"a{name}(x)": getattr(np, f"arc{name}") for name in "cos cosh sin sinh tan tanh".split()},
    **{f"{name}(x, y)": getattr(np, name) for name in "copysign fmax fmin fmod hypot".split()},
    "erf(x)": quietly(math.erf), "erfc(x)": quietly(math.erfc), "tgamma(x)": quietly(math.gamma),
    "lgamma(x)": quietly(math.lgamma), "remainder(x, y)": quietly(math.remainder),
    "atan2(x, y)": np.arctan2, "pow(x, y)": np.power, "exp10(x)": lambda x: 10**x,
    "rsqrt(x)": lambda x: x**-0.5, "native_recip(x)": lambda x: 1 / x, "half_divide(x, y)": np.divide,
    "sinpi(x)": lambda x: np.sin(np.pi * x), "cospi(x)": lambda x: np.cos(np.pi * x),
    "tanpi(x)": lambda x: np.tan(np.pi * x), "atanpi(x)": lambda x: np.arctan(x) / np.pi,
    "acospi(x)": lambda x: np.arccos(x) / np.pi, "asinpi(x)": lambda x: np.arcsin(x) / np.pi,
    "atan2pi(x, y)": lambda x, y: np.arctan2(x, y) / np.pi, "pown(x, 3)": lambda x: x**3,
    "rootn(x, 3)": np.cbrt, "rootn(x, 2)": np.sqrt, "ldexp(x, 3)": lambda x: x * 8,
    "round(x)": lambda x: np.trunc(x + np.copysign(0.5, x)), "logb(x)": lambda x: np.frexp(x)[1] - 1,
    "real(ilogb(x))": lambda x: np.frexp(x)[1] - 1, "frexp(x, &e)": lambda x: np.frexp(x)[0],
    "real(e)": lambda x: np.frexp(x)[1], "modf(x, &t)": lambda x: np.modf(x)[0], "t": np.trunc,
    "fract(x, &t)": lambda x: x - np.floor(x), "(sincos(x, &t), t)": np.cos,
    "real((remquo(x, y, &e), e))": lambda x, y: np.fmod(np.rint(x / y), 128),
    "fdim(x, y)": lambda x, y: np.maximum(x - y, 0), "step(x, y)": lambda x, y: y >= x,
    "maxmag(x, y)": lambda x, y: np.where(abs(x) > abs(y), x, y),
    "minmag(x, y)": lambda x, y: np.where(abs(x) < abs(y), x, y),
    "fma(x, y, x)": lambda x, y: x * y + x, "mad(x, y, x)": lambda x, y: x * y + x,
    "mix(x, y, (T)0.25f)": lambda x, y: x + (y - x) / 4, "clamp(x, (T)-1, (T)2)": lambda x: x.clip(-1, 2),
    "smoothstep((T)0, (T)4, x)": lambda x: (t := (x / 4).clip(0, 1)) * t * (3 - 2 * t),
}  # fmt: skip


@pytest.mark.parametrize(
    ("type", "lanes", "tolerance"), [("float", 1, 2e-6), ("double", 2, 1e-12), ("half", 1, 4e-3)]
)
def test_math_and_common_functions(type, lanes, tolerance):
    inputs = np.random.default_rng(1).uniform(-4, 4, (2, 32)).astype(DTYPES[type])
    for text, found in apply(list(FLOAT_FUNCTIONS), type, inputs, lanes=lanes).items():
        expected = FLOAT_FUNCTIONS[text](
            *inputs.astype(float)[: 1 + ("y" in text.partition("(")[2])]
        )
        np.testing.assert_allclose(found, expected, tolerance, tolerance, err_msg=text)


@pytest.mark.parametrize("type", ["float", "double"])
def test_special_values(type):
    info = np.finfo(DTYPES[type])
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, info.max, info.tiny, -info.smallest_subnormal, 1.5]
    x, y = (each.ravel().astype(DTYPES[type]) for each in np.meshgrid(edges, edges))
    expected = {
        "nextafter(x, y)": np.nextafter(x, y), "hypot(x, y)": np.hypot(x, y), "fmax(x, y)": np.fmax(x, y),
        "frexp(x, &e)": np.frexp(x)[0], "ldexp(x, 140)": np.ldexp(x, 140), "ldexp(x, -1030)": np.ldexp(x, -1030),
        "modf(x, &t)": np.modf(x)[0], "isnan(x)": np.isnan(x), "isinf(x)": np.isinf(x),
        "isfinite(x)": np.isfinite(x), "signbit(x)": np.signbit(x), "isless(x, y)": x < y,
        "isnormal(x)": np.isfinite(x) & (abs(x) >= info.tiny), "isnotequal(x, y)": x != y,
        "isunordered(x, y)": np.isnan(x) | np.isnan(y), "sign(x)": np.nan_to_num(np.sign(x)),
    }  # fmt: skip
    for text, found in apply(list(expected), type, [x, y]).items():
        np.testing.assert_allclose(
            found, expected[text].astype(x.dtype), 2 * info.eps, err_msg=text
        )


@pytest.mark.parametrize(
    ("type", "lanes"),
    [("char", 16), ("ushort", 1), ("int", 4), ("uint", 1), ("long", 1), ("ulong", 2)],
)
def test_integer_functions(type, lanes):
    info = np.iinfo(DTYPES[type])
    bits, random = info.bits, np.random.default_rng(2)
    edges = np.array([info.min, info.max, 0, 1, info.max // 2, info.min + 1], info.dtype)
    pool = np.concatenate([edges, random.integers(info.min, info.max, 6, info.dtype)])
    inputs = random.choice(pool, (3, 128))

    def fit(value):
        return max(info.min, min(info.max, value))

    functions = {
        "abs(x)": lambda x, y, z: abs(x), "abs_diff(x, y)": lambda x, y, z: abs(x - y),
        "add_sat(x, y)": lambda x, y, z: fit(x + y), "sub_sat(x, y)": lambda x, y, z: fit(x - y),
        "hadd(x, y)": lambda x, y, z: x + y >> 1, "rhadd(x, y)": lambda x, y, z: x + y + 1 >> 1,
        "mul_hi(x, y)": lambda x, y, z: x * y >> bits, "mad_hi(x, y, z)": lambda x, y, z: (x * y >> bits) + z,
        "mad_sat(x, y, z)": lambda x, y, z: fit(x * y + z), "clz(x)": lambda x, y, z: bits - (x % 2**bits).bit_length(),
        "popcount(x)": lambda x, y, z: (x % 2**bits).bit_count(), "bitselect(x, y, z)": lambda x, y, z: x & ~z | y & z,
        "rotate(x, y)": lambda x, y, z: x % 2**bits * (2**bits + 1) >> bits - y % bits,
        "clamp(x, min(y, z), max(y, z))": lambda x, y, z: sorted([x, y, z])[1],
        "select(x, y, z)": lambda x, y, z: y if (z % 2**bits >> bits - 1 if lanes > 1 else z) else x,
    }  # fmt: skip
    results = apply([f"real({each})" for each in functions], type, inputs, lanes=lanes)
    for (text, function), found in zip(functions.items(), results.values(), strict=True):
        expected = [function(*each) % 2**bits for each in inputs.T.tolist()]
        assert [each % 2**bits for each in found.tolist()] == expected, text


ROUNDINGS = {"rte": round, "rtz": math.trunc, "rtp": math.ceil, "rtn": math.floor}


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("float", "int"),
        ("double", "ulong"),
        ("half", "uchar"),
        ("long", "ushort"),
        ("uint", "char"),
    ],
)
def test_saturating_conversions(source, target):
    info, values = np.iinfo(DTYPES[target]), [0, 1, 127, 128, 255, 256, 60000]
    values += (
        [-0.5, 0.5, 1.5, 2.5, -2.5, 3e9, -3e9, 2e19, np.inf, -np.inf, np.nan]
        if "f" in DTYPES[source]
        else [2**32 - 1]
    )
    values = np.array(values + [-1, -200] * (source != "uint"), DTYPES[source])
    results = apply(
        [f"convert_{target}2_sat_{mode}(x)" for mode in ROUNDINGS], source, [values], target, 2
    )
    for rounding, found in zip(ROUNDINGS.values(), results.values(), strict=True):
        clipped = [
            0 if each != each else max(info.min, min(info.max, each)) for each in values.tolist()
        ]
        assert found.tolist() == list(map(rounding, clipped))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("int", "float"),
        ("ulong", "double"),
        ("double", "float"),
        ("int", "half"),
        ("float", "half"),
    ],
)
def test_directed_rounding_to_floats(source, target):
    values = [0, 1, 2049, 2**24 + 1, 2**31 - 1, 65519] + [2**64 - 1, 2**53 + 1] * (
        source == "ulong"
    )
    values += [0.1, 1e-46, 1e38] * ("f" in DTYPES[source])
    values = np.array(values + [-each for each in values] * (source != "ulong"), DTYPES[source])
    down, up, inward = apply(
        [f"convert_{target}_{mode}(x)" for mode in ("rtn", "rtp", "rtz")], source, [values], target
    ).values()
    for exact, low, high, small in zip(
        map(Fraction, values.tolist()), down, up, inward, strict=True
    ):
        assert float(low) <= exact <= float(high)
        assert (float(low) == exact == float(high)) or (
            float(low) < exact < float(high) and np.nextafter(low, high) == high
        )
        assert small == (low if exact > 0 else high)


def test_geometry_shuffles_and_reinterpretation():
    x, y = np.random.default_rng(3).uniform(-2, 2, (2, 8, 4)).astype(np.float32)
    size = np.linalg.norm(x, axis=1, keepdims=True)
    expected = {
        "dot(x, y)": (x * y).sum(1, keepdims=True), "length(x)": size, "length(x * 1e30f) / 1e30f": size,
        "fast_distance(x, y)": np.linalg.norm(x - y, axis=1, keepdims=True), "normalize(x * 1e-30f)": x / size,
        "cross(x, y)": np.pad(np.cross(x[:, :3], y[:, :3]), ((0, 0), (0, 1))), "normalize(x * 0)": 0,
        "any(x > 1)": (x > 1).any(1, keepdims=True), "all(x > -1)": (x > -1).all(1, keepdims=True),
        "shuffle(x, (uint4)(3, 2, 5, 0))": x[:, [3, 2, 1, 0]], "as_float4(as_long2(x).yx)": x[:, [2, 3, 0, 1]],
        "shuffle2(x, y, (uint4)(0, 1, 2, 3) + (uint)size - 6)": np.hstack([x[:, 2:], y[:, :2]]),
        "as_float(as_uchar4(x.y))": x[:, 1:2], "real(isgreater(x, y))": -1.0 * (x > y), "upsample((char)-1, (uchar)2)": -254,
    }  # fmt: skip
    for text, found in apply(list(expected), "float", [x.ravel(), y.ravel()], lanes=4).items():
        np.testing.assert_allclose(
            found.reshape(8, 4), np.broadcast_to(expected[text], (8, 4)), 1e-5, 1e-6, err_msg=text
        )


def test_vload_vstore_and_group_copies():
    program = Program("""
        kernel void triples(global const float *in, global float *out, global half *halves) {
            size_t i = get_global_id(0);
            vstore3(vload3(i, in + 1).zyx, i, out);
            vstorea_half3_rtz(vload3(i, in) + 0.9999f, i, halves);
            out[12 + i] = vload_half(4 * i + 1, halves);
        }
        kernel void transpose(global const int *in, global int *out) {
            local int column[5];
            event_t event = async_work_group_strided_copy(column, in + get_group_id(0), 5, 3, 0);
            wait_group_events(1, &event);
            event = async_work_group_copy(out + 5 * get_group_id(0), column, 5, 0);
            wait_group_events(1, &event);
        }""").build()
    data, out, halves = (
        np.arange(1024, 1037, dtype=np.float32),
        np.zeros(16, np.float32),
        np.zeros((4, 4), np.float16),
    )
    program.triples(4, None, data, out, halves)
    assert out.tolist() == [*data[1:].reshape(4, 3)[:, ::-1].flat, *data[1::3]]
    assert halves.tolist() == np.pad(data[:12].reshape(4, 3), ((0, 0), (0, 1))).tolist()
    matrix, turned = np.arange(15, dtype=np.int32).reshape(5, 3), np.zeros((3, 5), np.int32)
    program.transpose(6, 2, matrix, turned)
    assert (turned == matrix.T).all()


def test_atomics():
    program = Program("""
        kernel void k(global const int *in, volatile global int *out, global ulong *wide, global float *sum) {
            local uint seen;
            int x = in[get_global_id(0)], old;
            if (get_local_id(0) == 0) atomic_xchg(&seen, 0);
            barrier(CLK_LOCAL_MEM_FENCE);
            atomic_inc(&seen);
            atomic_add(out, x); atomic_sub(out + 1, x); atomic_min(out + 2, x); atomic_max(out + 3, x);
            atomic_or(out + 4, x & 0x55); atomic_xor(out + 5, x); atomic_dec(out + 6); atom_max(wide, x);
            mem_fence(CLK_GLOBAL_MEM_FENCE);
            volatile global int *bits = (volatile global int *)sum;
            do old = *bits; while (atomic_cmpxchg(bits, old, as_int(as_float(old) + x)) != old);
            barrier(CLK_LOCAL_MEM_FENCE);
            if (get_local_id(0) == 0) atomic_add(out + 7, seen);
        }""").build()
    x = np.random.default_rng(4).integers(-1000, 1000, 4096, np.int32)
    out, wide, total = np.zeros(8, np.int32), np.zeros(1, np.uint64), np.zeros(1, np.float32)
    program.k(4096, 64, x, out, wide, total)
    assert out.tolist() == [
        x.sum(),
        -x.sum(),
        x.min(),
        x.max(),
        0x55,
        np.bitwise_xor.reduce(x),
        -4096,
        4096,
    ]
    assert (wide[0], total[0]) == (x.astype(np.uint64).max(), x.sum())


def test_printf(capfd):
    Program(r"""kernel void k(int n) {
        char word[] = "h%i";
        printf("%d|%5.2f|%#hhx|%lu|%c|%-4s|%%|%s\n", -n, 1.5f * n, -n, (ulong)-n, 'a' + n, "%d", word);
        printf("%v3hld %.1v2hlf %s é\"\n", (int3)(1, 2, 3) * n, (float2)(n), n ? "yes" : "no");
    }""").build().k(1, 1, 1)
    assert (
        capfd.readouterr().out
        == '-1| 1.50|0xff|18446744073709551615|b|%d  |%|h%i\n1,2,3 1.0,1.0 yes é"\n'
    )
