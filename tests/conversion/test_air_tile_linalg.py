"""Tiled linalg gives what its loops give."""

import numpy as np
import pytest

import pymlir
from tests.support import opt, refused

ELEMENTS = {
    "float16": "f16",
    "float32": "f32",
    "float64": "f64",
    "int32": "i32",
    "int8": "i8",
    "bfloat16": "bf16",
}
SMALL = "matmul-tile=16,32,4"
RNG = np.random.default_rng(0)


def random(*shape, dtype="float32"):
    """Small integers, whose sums are exact in any order."""
    return RNG.integers(-9, 10, shape).astype(dtype)


def function(op, arrays, dynamic=False, body=""):
    """`op ins(...) outs(...) body`, on arguments like `arrays`, of which the last is written."""
    shapes = ["".join("?x" if dynamic else f"{n}x" for n in a.shape) for a in arrays]
    types = [
        f"memref<{shape}{ELEMENTS[a.dtype.name]}>" for shape, a in zip(shapes, arrays, strict=True)
    ]
    names = [f"%a{n}" for n in range(len(arrays))]
    signature = ", ".join(map(": ".join, zip(names, types, strict=True)))
    ins = f"ins({', '.join(names[:-1])} : {', '.join(types[:-1])})" if names[:-1] else ""
    return f"func.func @f({signature}) {{\n{op} {ins} outs({names[-1]} : {types[-1]}) {body}\nreturn }}"


def generic(maps, iterators):
    loops = ", ".join(sorted(iterators))
    listed = ", ".join(f"affine_map<({loops}) -> ({each})>" for each in maps)
    kinds = ", ".join(f'"{iterators[loop]}"' for loop in sorted(iterators))
    return f"linalg.generic {{indexing_maps = [{listed}], iterator_types = [{kinds}]}}"


def check(text, arrays, options="", wave_size=64):
    tiled = pymlir.parse(text).run(f"air-tile-linalg{{{options}}}")
    assert "air.launch" in str(tiled) and "linalg." not in str(tiled)
    plain = pymlir.parse(text).run("convert-linalg-to-loops")
    expected, found = [a.copy() for a in arrays], [a.copy() for a in arrays]
    pymlir.compile(plain).f(*expected)
    pymlir.compile(tiled, wave_size=wave_size).f(*found)
    assert np.array_equal(found[-1], expected[-1])
    return found[-1]


@pytest.mark.parametrize(
    ("m", "n", "k", "dynamic"), [(128, 256, 16, False), (132, 20, 12, False), (3, 131, 21, True)]
)
def test_matmul(m, n, k, dynamic):
    a, b, c = arrays = [random(m, k), random(k, n), random(m, n)]
    np.testing.assert_allclose(
        check(function("linalg.matmul", arrays, dynamic), arrays, SMALL * dynamic),
        c + a @ b,
        atol=1e-4,
    )


def test_a_batch_of_transposed_min_plus_products():
    arrays = [
        random(2, 33, 18, dtype="int32"),
        random(2, 18, 20, dtype="int32"),
        random(2, 20, 33, dtype="int32"),
    ]
    op = generic(
        ["b, n, r", "b, r, m", "b, m, n"],
        dict.fromkeys("bmn", "parallel") | {"r": "reduction"},
    )
    body = "{ ^b(%x: i32, %y: i32, %z: i32): %s = arith.subi %x, %y : i32\n %t = arith.minsi %s, %z : i32\n linalg.yield %t : i32 }"
    check(function(op, arrays, body=body), arrays, SMALL, wave_size=32)


@pytest.mark.parametrize(
    ("shape", "dtype", "dynamic"),
    [((64, 96), "float32", False), ((37, 50), "float64", False), ((33, 5), "int8", True)],
)
def test_transpose_and_add(shape, dtype, dynamic):
    x, y = random(*shape, dtype=dtype), random(*shape, dtype=dtype)
    turned = [x, np.zeros(shape[::-1], dtype)]
    assert np.array_equal(
        check(
            function("linalg.transpose", turned, dynamic, "permutation = [1, 0]"),
            turned,
            "transpose-tile=16" * dynamic,
        ),
        x.T,
    )
    assert np.array_equal(check(function("linalg.add", [x, y, y], dynamic), [x, y, y]), x + y)


def test_broadcasts_and_indices():
    arrays = [random(12), random(7, 3), random(3, 7, 12)]
    body = """{ ^b(%x: f32, %y: f32, %z: f32):
        %k = linalg.index 2 : index
        %n = arith.index_cast %k : index to i32
        %f = arith.sitofp %n : i32 to f32
        %p = arith.mulf %x, %f : f32
        %s = arith.addf %p, %y : f32
        linalg.yield %s : f32 }"""
    op = generic(["k", "j, i", "i, j, k"], dict.fromkeys("ijk", "parallel"))
    check(function(op, arrays, body=body), arrays, wave_size=1)


@pytest.mark.parametrize(
    ("shape", "axes", "dynamic"),
    [
        ((32, 512), [1], False),
        ((21, 300), [1], True),
        ((2, 5, 70), [2], False),
        ((40, 9), [0], False),
        ((6, 7), [0, 1], False),
    ],
)
def test_sums(shape, axes, dynamic):
    x = random(*shape)
    arrays = [x, np.ones(x.sum(tuple(axes)).shape, np.float32)]
    found = check(
        function("linalg.reduce { arith.addf }", arrays, dynamic, f"dimensions = {axes}"), arrays
    )
    np.testing.assert_allclose(found, x.sum(tuple(axes)) + 1, atol=1e-4)


def test_convolution():
    arrays = [random(12, 19), random(3, 4), random(10, 16)]
    check(function("linalg.conv_2d", arrays), arrays)


def test_empty_sizes_launch_nothing():
    arrays = [random(0, 4), random(4, 3), random(0, 3)]
    check(function("linalg.matmul", arrays, dynamic=True), arrays, SMALL)


CHAIN = """func.func @f(%x: memref<8xf32>, %y: memref<8xf32>) {
  %t = memref.alloc() : memref<8xf32>
  linalg.add ins(%x, %x : memref<8xf32>, memref<8xf32>) outs(%t : memref<8xf32>)
  linalg.mul ins(%t, %x : memref<8xf32>, memref<8xf32>) outs(%y : memref<8xf32>)
  // host
  memref.dealloc %t : memref<8xf32>
  return
}"""


def test_temporaries_and_buffers_that_the_host_reads_are_no_obstacle():
    text = CHAIN.replace("// host", "%v = affine.load %y[0] : memref<8xf32>")
    assert "linalg." not in opt(text, "air-tile-linalg")
    check(CHAIN, [random(8), random(8)])


def test_bad_options():
    refused(CHAIN, "powers of two", "air-tile-linalg{matmul-tile=100,128,8}")
    refused(CHAIN, "mfma", "air-tile-linalg{matrix-cores=wmma}")
