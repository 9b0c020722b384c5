"""Each TOSA op against upstream's lowering, run on the same inputs."""

import numpy as np
import pytest

import pymlir
from benchmarks.agreement import upstream
from tests.support import needs, opt, refused, same_as_upstream, upstream_opt

DTYPES = {
    "f32": np.float32,
    "i1": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "ui8": np.uint8,
}
ZERO, IMAGE = "=0.0:1xf32", "2x7x6x4xf32"
WINDOW = "pad = array<i64: 1, 0, 1, 2>, stride = array<i64: 2, 1>"
CONV = f"{WINDOW}, dilation = array<i64: 1, 2>, acc_type ="
POOL = "kernel = array<i64: 2, 3>, " + WINDOW
RESCALE = (
    "scale32 = true, rounding_mode = DOUBLE_ROUND, input_unsigned = false, output_unsigned = false"
)

# The name, the operands, the result and the attributes. `=value:type` is a constant, `[..]` a shape.
CASES = [
    *[(name, "3x4xf32", "3x4xf32", "") for name in "abs ceil cos erf exp floor identity log reciprocal rsqrt sigmoid sin tanh".split()],
    *[(name, "3x4xi32", "3x4xi32", "") for name in "abs bitwise_not clz".split()],
    *[(name, "3x1xf32 1x4xf32", "3x4xf32", "") for name in "add sub pow maximum minimum".split()],
    *[(name, "3x4xi32 =3:1x1xi32", "3x4xi32", "") for name in "add bitwise_and bitwise_or bitwise_xor intdiv logical_left_shift logical_right_shift".split()],
    *[(name, "3x4xi1 1x4xi1", "3x4xi1", "") for name in "logical_and logical_or logical_xor".split()],
    *[(name, "3x4xi32 3x4xi32", "3x4xi1", "") for name in "equal greater greater_equal".split()],
    *[(f"reduce_{name}", "3x4xf32", "1x4xf32", "axis = 0 : i32") for name in "max min product sum".split()],
    *[(f"reduce_{name}", "9x2xi1", "9x1xi1", "axis = 1 : i32") for name in ("all", "any")],
    ("logical_not", "3x4xi1", "3x4xi1", ""),
    ("arithmetic_right_shift", "3x4xi32 =2:1x1xi32", "3x4xi32", "round = true"),
    ("mul", "3x4xi32 3x4xi32 =3:1xi8", "3x4xi32", ""),
    ("mul", "3x4xi8 3x4xi8 =0:1xi8", "3x4xi32", ""),
    ("negate", "9xi8 =5:1xi8 =-90:1xi8", "9xi8", ""),
    ("clamp", "9xf32", "9xf32", "min_val = -1.0 : f32, max_val = 2.0 : f32, nan_mode = IGNORE"),
    ("select", "3x1xi1 3x4xf32 1x1xf32", "3x4xf32", ""),
    ("cast", "9xf32", "9xi8", ""),
    ("cast", "9xi1", "9xf32", ""),
    ("table", "9xi8 256xi8", "9xi8", ""),
    ("table", "9xi16 513xi16", "9xi32", ""),
    ("rescale", "4x2xi32 =[1518500250,1073741824]:2xi32 =[32,29]:2xi8 =0:1xi32 =-3:1xi8", "4x2xi8", f"{RESCALE}, per_channel = true"),
    ("argmax", "3x9xf32", "3xi32", "axis = 1 : i32"),
    ("matmul", f"2x3x4xf32 2x4x5xf32 {ZERO} {ZERO}", "2x3x5xf32", ""),
    ("matmul", "2x3x4xi8 2x4x5xi8 =3:1xi8 =-2:1xi8", "2x3x5xi32", ""),
    ("conv2d", f"{IMAGE} 3x2x3x4xf32 3xf32 {ZERO} {ZERO}", "2x4x5x3xf32", f"{CONV} f32"),
    ("conv2d", "2x7x6x4xi8 3x2x3x4xi8 1xi32 =3:1xi8 =-2:1xi8", "2x4x5x3xi32", f"{CONV} i32"),
    ("depthwise_conv2d", f"{IMAGE} 2x3x4x2xf32 8xf32 {ZERO} {ZERO}", "2x4x5x8xf32", f"{CONV} f32"),
    ("max_pool2d", IMAGE, "2x4x7x4xf32", POOL),
    ("avg_pool2d", f"{IMAGE} {ZERO} {ZERO}", "2x4x7x4xf32", f"{POOL}, acc_type = f32"),
    ("avg_pool2d", "2x7x6x4xi8 =3:1xi8 =-2:1xi8", "2x4x7x4xi8", f"{POOL}, acc_type = i32"),
    ("resize", f"{IMAGE} [4,2,3,1] [-1,0] [1,0]", "2x14x16x4xf32", "mode = BILINEAR"),
    ("resize", f"{IMAGE} [4,2,3,1] [-1,0] [1,0]", "2x14x16x4xf32", "mode = NEAREST_NEIGHBOR"),
    ("resize", "2x7x6x4xi8 [4,2,3,1] [0,0] [0,0]", "2x13x16x4xi32", "mode = BILINEAR"),
    ("concat", "3x4xf32 3x2xf32", "3x6xf32", "axis = 1 : i32"),
    ("pad", "3x4xf32 [1,0,2,3] =1.5:1xf32", "4x9xf32", ""),
    ("reshape", "3x4xf32 [2,-1,3]", "2x2x3xf32", ""),
    ("reverse", "3x4xf32", "3x4xf32", "axis = 1 : i32"),
    ("slice", "3x4xf32 [1,2] [2,1]", "2x1xf32", ""),
    ("tile", "3x1xf32 [2,3]", "6x3xf32", ""),
    ("transpose", "2x3x4xf32", "4x2x3xf32", "perms = array<i32: 2, 0, 1>"),
    ("gather", "2x5x3xf32 =[[4,0],[1,1]]:2x2xi32", "2x2x3xf32", ""),
    ("scatter", "2x5x3xf32 =[[4,0],[1,2]]:2x2xi32 2x2x3xf32", "2x5x3xf32", ""),
]  # fmt: skip


def function(number, name, operands, result, attributes):
    lines, arguments, types = [], [], []
    for n, each in enumerate(operands.split()):
        if each.startswith("["):
            count = each.count(",") + 1
            types.append(f"!tosa.shape<{count}>")
            values = f"dense<{each}> : tensor<{count}xindex>"
            lines.append(f"%{n} = tosa.const_shape {{values = {values}}} : () -> {types[-1]}")
        elif each.startswith("="):
            value, type = each[1:].split(":")
            types.append(f"tensor<{type}>")
            lines.append(
                f'%{n} = "tosa.const"() <{{values = dense<{value}> : {types[-1]}}}> : () -> {types[-1]}'
            )
        else:
            types.append(f"tensor<{each}>")
            arguments.append(f"%{n}: {types[-1]}")
    names = ", ".join(f"%{n}" for n in range(len(types)))
    results = ", ".join(f"tensor<{each}>" for each in result.split())
    returned = ", ".join(f"%r{n}" for n in range(len(result.split())))
    lines.append(
        f"{returned} = tosa.{name} {names} {attributes and '{' + attributes + '}'} : ({', '.join(types)}) -> ({results})"
    )
    return (
        f"func.func @f{number}({', '.join(arguments)}) -> ({results}) {{\n"
        + "\n".join(lines)
        + f"\nreturn {returned} : {results} }}\n"
    )


def inputs(operands):
    random, arrays = np.random.default_rng(0), []
    for each in operands.split():
        if each[0].isdigit():
            *shape, element = each.split("x")
            scale = 3 if element == "f32" else 0.8 if element == "i1" else 50
            values = random.normal(size=list(map(int, shape))) * scale
            arrays.append(
                (values if element == "f32" else values.round().astype(int)).astype(DTYPES[element])
            )
    return arrays


TEXT = "".join(function(number, *case) for number, case in enumerate(CASES))


@pytest.fixture(scope="module")
def programs():
    steps = "tosa-to-scf,tosa-to-linalg-named,tosa-to-linalg,tosa-to-tensor,tosa-to-arith"
    theirs = upstream_opt(
        TEXT, f"--pass-pipeline=builtin.module(func.func({steps}{{include-apply-rescale}}))"
    )
    assert "tosa." not in opt(TEXT, f"func.func({steps})")
    return [pymlir.compile(pymlir.parse(each)) for each in (TEXT, theirs)]


@pytest.mark.parametrize("number", range(len(CASES)), ids=[case[0] for case in CASES])
def test_op_gives_the_values_of_upstreams_lowering(programs, number):
    ours, theirs = (getattr(each, f"f{number}")(*inputs(CASES[number][1])) for each in programs)
    assert ours.dtype == theirs.dtype
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-4)


def run(*case):
    arrays = inputs(case[1])
    return pymlir.compile(pymlir.parse(function(0, *case))).f0(*arrays), *arrays


def test_transposed_convolution_adds_a_kernel_for_each_element():
    attributes = "out_pad = array<i64: -1, 0, 0, 1>, stride = array<i64: 2, 3>, acc_type = f32"
    found, image, kernel, bias = run(
        "transpose_conv2d",
        f"1x3x2x2xf32 4x3x2x2xf32 4xf32 {ZERO} {ZERO}",
        "1x6x6x4xf32",
        attributes,
    )
    wanted = np.zeros((7, 6, 4))
    for y, x in np.ndindex(3, 2):
        wanted[2 * y : 2 * y + 3, 3 * x : 3 * x + 2] += np.einsum(
            "i,ohwi->hwo", image[0, y, x], kernel
        )
    np.testing.assert_allclose(found[0], wanted[1:] + bias, atol=1e-4)


def test_fourier_transform():
    (real, imaginary), image = run("rfft2d", "2x4x8xf32", "2x4x5xf32 2x4x5xf32", "")
    np.testing.assert_allclose(real + 1j * imaginary, np.fft.rfft2(image), atol=1e-4)


def test_unsigned_tensors_keep_their_type_and_cost_no_copy():
    found, given = run("reverse", "9xui8", "9xui8", "axis = 0 : i32")
    assert found.dtype == np.uint8 and list(found) == list(given[::-1])
    case = function(0, "reverse", "9xui8", "9xui8", "axis = 0 : i32")
    assert "bitcast" not in opt(case, "tosa-to-linalg,tensor-fold-signs")


CONTROL = """
tosa.variable @calls = dense<0> : tensor<1xi32>
func.func @f(%x: tensor<?xi32>, %flag: tensor<i1>) -> tensor<?x1xi32> {
  %one = "tosa.const"() <{values = dense<1> : tensor<1xi32>}> : () -> tensor<1xi32>
  %before = tosa.variable_read @calls : tensor<1xi32>
  %calls = tosa.add %before, %one : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
  tosa.variable_write @calls, %calls : tensor<1xi32>
  %r:2 = tosa.while_loop (%n = %calls, %t = %x)
      : (tensor<1xi32>, tensor<?xi32>) -> (tensor<1xi32>, tensor<?xi32>) {
    %go = tosa.greater_equal %n, %one : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi1>
    tosa.yield %go : tensor<1xi1>
  } do {
  ^bb0(%n: tensor<1xi32>, %t: tensor<?xi32>):
    %m = tosa.sub %n, %one : (tensor<1xi32>, tensor<1xi32>) -> tensor<1xi32>
    %u = tosa.cond_if %flag (%a = %t) : tensor<i1> (tensor<?xi32>) -> tensor<?xi32> {
    ^bb0(%a: tensor<?xi32>):
      %twice = tosa.add %a, %a : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
      tosa.yield %twice : tensor<?xi32>
    } else {
    ^bb0(%a: tensor<?xi32>):
      tosa.yield %a : tensor<?xi32>
    }
    tosa.yield %m, %u : tensor<1xi32>, tensor<?xi32>
  }
  %size = tosa.dim %x {axis = 0 : i32} : (tensor<?xi32>) -> !tosa.shape<1>
  %unit = tosa.const_shape {values = dense<1> : tensor<1xindex>} : () -> !tosa.shape<1>
  %shape = tosa.concat_shape %size, %unit : (!tosa.shape<1>, !tosa.shape<1>) -> !tosa.shape<2>
  %column = tosa.reshape %r#1, %shape : (tensor<?xi32>, !tosa.shape<2>) -> tensor<?x1xi32>
  return %column : tensor<?x1xi32>
}"""


def test_control_flow_variables_and_dynamic_shapes():
    program, x = pymlir.compile(pymlir.parse(CONTROL)), np.arange(5, dtype=np.int32)
    for flag, factor in ((True, 2), (False, 1), (True, 8)):
        np.testing.assert_array_equal(program.f(x, np.array(flag)), factor * x[:, None])


def test_syntax_is_upstreams():
    same_as_upstream(TEXT + CONTROL)


@pytest.mark.parametrize(
    ("case", "message"),
    [
        (("add", "3xf32 4xf32", "4xf32", ""), "broadcast-compatible"),
        (("maximum", "3xf32 3xf32", "3xf32", "nan_mode = MAYBE"), "no value of nan_mode"),
        (("reduce_sum", "3xf32", "1xf32", "axis = 1 : i32"), "the axis 1"),
        (("reshape", "3x4xf32 [5]", "5xf32", ""), "cannot reshape 12"),
        (("slice", "3xf32 [2] [2]", "2xf32", ""), "does not lie within"),
        (("exp", "3xi32", "3xi32", ""), "elements of type 'i32'"),
        (("custom", "3xf32", "3xf32", 'operator_name = "x", domain_name = "", implementation_attrs = ""'), "unknown operator 'x'"),
    ],
)  # fmt: skip
def test_bad_input_is_named(case, message):
    refused(function(0, *case), message, "tosa-to-linalg-pipeline")


CONVOLVED = f"{IMAGE} 3x2x3x4xf32 3xf32 {ZERO} {ZERO}"
ILL_TYPED = {
    "shape must be ?x4x5x?": ("conv2d", CONVOLVED, "2x4x6x3xf32", f"{CONV} f32"),
    "must accumulate 'f32' in f32": ("conv2d", CONVOLVED, "2x4x5x3xf32", f"{CONV} f16"),
    "does not divide": ("max_pool2d", "2x8x6x4xf32", "2x4x7x4xf32", POOL),
    "zero point of 0": ("negate", "9xi32 =5:1xi32 =0:1xi32", "9xi32", ""),
    "min_val <= max_val": ("clamp", "9xf32", "9xf32", "min_val = 3.0 : f32, max_val = 2.0 : f32"),
    "shape must be 3x6": ("concat", "3x4xf32 3x2xf32", "3x7xf32", "axis = 1 : i32"),
    "shape must be 4x9": ("pad", "3x4xf32 [1,0,2,3] =1.5:1xf32", "4x8xf32", ""),
    "shape must be 2x?": ("gather", "2x5x3xf32 3x2xi32", "2x2x3xf32", ""),
    "shape must be 2x4x5": ("rfft2d", "2x4x8xf32", "2x4x8xf32 2x4x8xf32", ""),
    "shape must be ?x14x16x?": ("resize", f"{IMAGE} [4,2,3,1] [-1,0] [1,0]", "2x14x15x4xf32", "mode = BILINEAR"),
}  # fmt: skip


def test_shapes_and_types_are_verified_as_upstream_does():
    texts = [function(0, *case) for case in ILL_TYPED.values()]
    for text, message in zip(texts, ILL_TYPED, strict=True):
        refused(text, message)
    needs("mlir-opt-22")
    assert not any(upstream(texts))
