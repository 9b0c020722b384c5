"""What JAX exports gives XLA's results.

PYMLIR_LONG_TESTS=1 runs every program, and PYMLIR_TARGET=cuda runs them on a GPU.
"""

import importlib.util
import itertools
import os
import re

import numpy as np
import pytest

import pymlir
from pymlir.chips import find_chip
from pymlir.driver import flow
from pymlir.driver.options import Options
from pymlir.rewrite import run_passes
from tests.conversion.linalg_programs import compile_for
from tests.support import refused, shared

jax = pytest.importorskip("jax")

from jax import export, lax  # noqa: E402
from jax import numpy as jnp  # noqa: E402
from jax.extend.backend import get_backend  # noqa: E402
from jax.extend.random import threefry2x32_p  # noqa: E402

from tests.conversion.jax_programs import PROGRAMS, c, eigh, f, i, svd  # noqa: E402

IS_LONG = "PYMLIR_LONG_TESTS" in os.environ
TARGET = os.environ.get("PYMLIR_TARGET", "cpu")
LOWER = "stablehlo-legalize-to-linalg"


@pytest.fixture(autouse=True)
def xla_on_the_cpu_with_all_types():
    with jax.enable_x64(), jax.default_device(jax.devices("cpu")[0]):
        yield


def assert_same(found, expected):
    found, expected = jax.tree.leaves(found), jax.tree.leaves(expected)
    for number, (ours, theirs) in enumerate(zip(found, expected, strict=True)):
        ours, theirs, message = np.asarray(ours), np.asarray(theirs), f"result {number}"
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype), message
        if not jnp.issubdtype(ours.dtype, jnp.inexact) or ours.itemsize == 1:
            np.testing.assert_array_equal(ours, theirs, message)
        else:
            error = {16: 4e-3, 32: 3e-5, 64: 1e-9}[jnp.finfo(ours.dtype).bits]
            np.testing.assert_allclose(
                ours.astype("c16"), theirs.astype("c16"), error, error, err_msg=message
            )


@pytest.mark.parametrize("name", list(PROGRAMS)[:: 1 if IS_LONG else 5])
def test_programs(name):
    function, *arguments = PROGRAMS[name]
    before = [np.copy(each) for each in arguments]
    assert_same(pymlir.jax.jit(function, target=TARGET)(*arguments), jax.jit(function)(*arguments))
    assert_same(arguments, before)


DEGENERATE = np.stack([np.zeros((4, 4)), np.ones((4, 4)), np.eye(4), f(4, 4)])
LAPACK = {
    "solve": (lambda a: jnp.linalg.solve(a, a[0] + 1), f(5, 5)),
    "singular lu": (lax.linalg.lu, DEGENERATE),
    "tall lu": (lax.linalg.lu, c(5, 3)),
    "cholesky": (lambda a: jnp.linalg.cholesky(jnp.stack([a @ a.T, -a @ a.T])), f(3, 9)),
    "qr": (jnp.linalg.qr, c(4, 3)),
    "products with q": (
        lambda a: [
            lax.linalg.ormqr(a[:, :3], a[0, :3], a, left=n < 2, transpose=bool(n % 2))
            for n in range(4)
        ],
        c(4, 4) / 2,
    ),
    "eigh": (eigh, DEGENERATE),
    "svd": (svd, f(2, 7, 4)),
    "wide svd": (lambda a: svd(a, full_matrices=False), c(3, 5)),
    "singular svd": (svd, DEGENERATE),
    "huge svd": (lambda a: jnp.linalg.svdvals(a * 1e30) / 1e30, f(4, 4)),
    "wide svd by qr": (lambda a: svd(a, algorithm=lax.linalg.SvdAlgorithm.QR), c(3, 5)),
    "values by qr": (
        lambda a: lax.linalg.svd(a, compute_uv=False, algorithm=lax.linalg.SvdAlgorithm.QR),
        f(5, 3),
    ),
}


def text_for(platform, function, *arguments):
    traced = jax.jit(function, keep_unused=True).trace(*arguments)
    return traced.lower(lowering_platforms=(platform,)).as_text()


@pytest.mark.parametrize(
    "name, platform",
    list(itertools.product(LAPACK, ["cuda", "cpu", "rocm"]))[:: 1 if IS_LONG else 16],
)
def test_text_for_a_platform_needs_none_of_its_libraries(name, platform):
    function, a = LAPACK[name]
    text = text_for(platform, function, a)
    assert_same(pymlir.compile(text, TARGET).main(a), jax.jit(function)(a))


@pytest.mark.parametrize("batch", [(), (2,)][: 2 if IS_LONG else 1])
def test_ragged_products_and_empty_arrays_as_written_for_a_gpu(batch):
    def step(x, w, sizes):
        found, back = jax.vjp(lambda x, w: lax.ragged_dot(x, w, sizes), x, w)
        return found, back(found), jnp.empty_like(sizes, "u1").at[0].set(7)[0]

    function = jax.vmap(step) if batch else step
    given = f(*batch, 7, 4), f(*batch, 3, 4, 2), i(0, 3, *batch, 3)
    main = pymlir.compile(text_for("cuda", function, *given), TARGET).main
    assert_same(main(*given), jax.jit(function)(*given))


def test_the_call_for_random_bits_on_a_gpu():
    words = "tensor<5xui32>"
    body = f"""%w:2 = stablehlo.custom_call @cu_threefry2x32_ffi(%a, %b, %c, %d) : ({", ".join([words] * 4)}) -> ({words}, {words})
      %r = stablehlo.concatenate %w#0, %w#1, dim = 0 : ({words}, {words}) -> tensor<10xui32>"""
    given = i(0, 2**32, 4, 5, dtype="u4")
    found = pymlir.compile(program(body, "10xui32", *["5xui32"] * 4), TARGET).main(*given)
    assert_same(found, np.concatenate(threefry2x32_p.bind(*given)))


@pytest.mark.parametrize("length", [250, 2, 1, 3, 16, 63, 64, 67, 122, 134, 512, 1155][:: 1 if IS_LONG else 12])  # fmt: skip
def test_fourier_transforms_of_any_length(length):
    def transforms(z):
        real = jnp.fft.rfft(z.real), jnp.fft.irfft(z, length)
        return (*real, jnp.fft.fft(z), jnp.fft.ifft(z.T, axis=0)) if IS_LONG else real

    z = c(3, length).astype("c16")
    for ours, theirs in zip(
        pymlir.jax.jit(transforms, target=TARGET)(z), transforms(z), strict=True
    ):
        assert np.linalg.norm(ours - theirs) < 2e-15 * np.linalg.norm(theirs)


@pytest.mark.parametrize("make, lower", [(f, False), (c, True), (f, True), (c, False)][: 4 if IS_LONG else 1])  # fmt: skip
def test_factors_and_solves_of_several_panels(make, lower):
    def solve(a, b):
        factor = lax.linalg.cholesky(a, symmetrize_input=False)
        triangle = factor if lower else factor.mT
        return factor, lax.linalg.triangular_solve(triangle, b, left_side=True, lower=lower)

    a = make(2, 83, 83)
    a, b = np.tril(a @ a.mT.conj() / 83 + np.eye(83, dtype="f4")), make(2, 83, 5)
    assert_same(pymlir.jax.jit(solve, target=TARGET)(a, b), solve(a, b))


def test_many_rotations_keep_eigenvectors_orthonormal():
    _, _, product = pymlir.jax.jit(eigh, target=TARGET)(f(128, 128))
    assert abs(product - np.eye(128)).max() < 5e-6


DYNAMIC = {
    "softmax": lambda x, w: jax.nn.softmax(x @ w, 0) - x.mean(),
    "reshapes": lambda x, w: (x.reshape(-1)[1:], x.T.reshape(2, -1) * 2, jnp.concatenate([x, w.T])[::2], x[::-1]),
    "indexing": lambda x, w: (x[jnp.array([0, -1])], x.at[jnp.array([0, 0, 9])].add(w.T), jnp.pad(x, 1), jnp.tril(x)),
    "order": lambda x, w: (jnp.sort(x, 0), jnp.cumsum(x, 0), x.argmax(0), lax.top_k(x.T, 1), jax.scipy.special.erf(x)),
    "windows": lambda x, w: (lax.conv(x[None, None], w[None, None], (2, 1), "SAME"), lax.reduce_window(x, 0.0, lax.add, (2, 2), (1, 1), "SAME")),
    "scan": lambda x, w: lax.scan(lambda h, row: (h + row @ w, h), w[0], x),
    "transform": lambda x, w: jnp.fft.rfft(x),
    "factors": lambda x, w: lax.linalg.triangular_solve(jnp.linalg.cholesky(x @ x.T + jnp.identity(x.shape[0], "f4")), x, left_side=True, lower=True),
}  # fmt: skip


def exported(function, *shapes):
    scope = export.SymbolicScope()
    types = [
        jax.ShapeDtypeStruct(export.symbolic_shape(each, scope=scope), "f4") for each in shapes
    ]
    return export.export(jax.jit(function, keep_unused=True), platforms=["cpu"])(
        *types
    ).mlir_module()


@pytest.mark.parametrize("name", list(DYNAMIC)[:: 1 if IS_LONG else 3])
def test_dynamic_shapes(name):
    main = pymlir.compile(exported(DYNAMIC[name], "n, 4", "4, 3"), TARGET).main
    for rows in (1, 11) if IS_LONG else (11,):
        x, w = f(rows, 4), f(4, 3)
        assert_same(main(x, w), jax.jit(DYNAMIC[name])(x, w))


def test_shapes_that_disagree_at_run_time_raise():
    with pytest.raises(pymlir.MLIRError, match="polymorphic shapes"):
        pymlir.compile(exported(jnp.add, "n", "n")).main(f(3), f(4))
    main = pymlir.compile(
        program("%r = stablehlo.add %a, %b : tensor<?xf32>", "?xf32", "?xf32", "?xf32")
    ).main
    with pytest.raises(pymlir.MLIRError, match="disagree"):
        main(f(3), f(4))


def test_broadcasts_by_the_shape_dialect():
    one, two = "tensor<1xindex>", "tensor<2xindex>"
    spread = f"stablehlo.dynamic_broadcast_in_dim %{{}}, %s, dims = {{}} : (tensor<{{}}xf32>, {two}) -> tensor<?x3xf32>"
    body = f"""
    %sa = shape.shape_of %a : tensor<?x1xf32> -> {two}
    %sb = shape.shape_of %b : tensor<?x3xf32> -> {two}
    %row = shape.const_shape [3] : {one}
    %w = shape.cstr_broadcastable %sa, %sb, %row : {two}, {two}, {one}
    %r = shape.assuming %w -> (tensor<?x3xf32>) {{
      %s = shape.broadcast %sa, %sb, %row : {two}, {two}, {one} -> {two}
      %x = {spread.format("a", [0, 1], "?x1")}
      %y = {spread.format("b", [0, 1], "?x3")}
      %z = stablehlo.add %x, %y : tensor<?x3xf32>
      shape.assuming_yield %z : tensor<?x3xf32>
    }}"""
    main = pymlir.compile(str(pymlir.parse(program(body, "?x3xf32", "?x1xf32", "?x3xf32")))).main
    for a, b in (f(1, 1), f(4, 3)), (f(4, 1), f(1, 3)), (f(2, 1), f(2, 3)):
        assert_same(main(a, b), a + b)
    with pytest.raises(pymlir.MLIRError, match="disagree"):
        main(f(2, 1), f(4, 3))


def program(body, result, *inputs):
    arguments = ", ".join(
        f"%{name}: tensor<{type}>" for name, type in zip("abcde", inputs, strict=False)
    )
    return f"func.func @main({arguments}) -> tensor<{result}> {{\n{body}\nreturn %r : tensor<{result}>\n}}"


def by_xla(text, *arguments):
    backend = get_backend("cpu")
    return backend.compile_and_load(text, backend.devices()[:1]).execute(
        list(map(jax.device_put, arguments))
    )


M, V = "tensor<3x4xf32>", "tensor<4xf32>"
NORM = "<{epsilon = 1.0e-2 : f32, feature_index = 1 : i64}>"
NOT_FROM_JAX = {
    "batch norm": f"""
      %t:3 = "stablehlo.batch_norm_training"(%a, %b, %b) {NORM} : ({M}, {V}, {V}) -> ({M}, {V}, {V})
      %g:3 = "stablehlo.batch_norm_grad"(%a, %b, %t#1, %t#2, %c) {NORM} : ({M}, {V}, {V}, {V}, {M}) -> ({M}, {V}, {V})
      %s = stablehlo.add %g#0, %t#0 : {M}
      %r = "stablehlo.batch_norm_inference"(%s, %g#1, %g#2, %t#1, %t#2) {NORM} : ({M}, {V}, {V}, {V}, {V}) -> {M}""",
    "tuples and maps": f"""
      %token = stablehlo.create_token : !stablehlo.token
      %all = stablehlo.tuple %a, %token, %c : tuple<{M}, !stablehlo.token, {M}>
      %both = stablehlo.optimization_barrier %a : {M}
      %last = stablehlo.get_tuple_element %all[2] : (tuple<{M}, !stablehlo.token, {M}>) -> {M}
      %r = "stablehlo.map"(%both, %last) <{{dimensions = array<i64: 0, 1>}}> ({{
      ^bb0(%x: tensor<f32>, %y: tensor<f32>):
        %z = stablehlo.atan2 %x, %y : tensor<f32>
        stablehlo.return %z : tensor<f32>
      }}) : ({M}, {M}) -> {M}""",
    "old products": f"""
      %d = stablehlo.dot %a, %b : ({M}, {V}) -> tensor<3xf32>
      %e = stablehlo.einsum %d, %c, config = "i,ij->j" : (tensor<3xf32>, {M}) -> {V}
      %r = stablehlo.broadcast %e, sizes = [3] : ({V}) -> {M}""",
    "implicit broadcasts": f"""
      %p = chlo.broadcast_compare %a, %b {{comparison_direction = #chlo<comparison_direction GT>}} : ({M}, {V}) -> tensor<3x4xi1>
      %s = chlo.broadcast_subtract %b, %c : ({V}, {M}) -> {M}
      %r = chlo.broadcast_select %p, %s, %b : (tensor<3x4xi1>, {M}, {V}) -> {M}""",
    "reversed window": f"""
      %x = stablehlo.reshape %a : ({M}) -> tensor<3x4x1xf32>
      %w = stablehlo.reshape %b : ({V}) -> tensor<4x1x1xf32>
      %y = stablehlo.convolution(%x, %w) dim_numbers = [b, 0, f]x[0, i, o]->[b, 0, f], window = {{pad = [[1, 2]], reverse = [true]}} {{batch_group_count = 1 : i64, feature_group_count = 1 : i64}} : (tensor<3x4x1xf32>, tensor<4x1x1xf32>) -> tensor<3x4x1xf32>
      %r = stablehlo.reshape %y : (tensor<3x4x1xf32>) -> {M}""",
    "index select": f"""
      %at = stablehlo.constant dense<[2, 0, 2]> : tensor<3xi32>
      %r = "stablehlo.torch_index_select"(%a, %at) <{{dim = 0 : i64, batch_dims = 0 : i64}}> : ({M}, tensor<3xi32>) -> {M}""",
}  # fmt: skip


@pytest.mark.parametrize("name", NOT_FROM_JAX)
def test_ops_that_jax_does_not_write(name):
    text, arguments = (
        program(NOT_FROM_JAX[name], "3x4xf32", "3x4xf32", "4xf32", "3x4xf32"),
        (f(3, 4), f(4), f(3, 4)),
    )
    assert_same(pymlir.compile(text, TARGET).main(*arguments), by_xla(text, *arguments))


def test_a_scan_region():
    body = f"""%r, %last = chlo.scan(%a) inits (%b) dimension=0 attributes {{is_reverse = true}} {{
      ^bb0(%row: {V}, %total: {V}):
        %next = stablehlo.add %row, %total : {V}
        stablehlo.return %next, %next : {V}, {V}
      }} : ({M}, {V}) -> ({M}, {V})"""
    a, b = f(3, 4), f(4)
    found = pymlir.compile(program(body, "3x4xf32", "3x4xf32", "4xf32"), TARGET).main(a, b)
    assert_same(found, a[::-1].cumsum(0)[::-1] + b)


@pytest.mark.parametrize("is_reverse", [False, True])
def test_an_associative_scan_needs_no_loop(is_reverse):
    """The maps x -> a x + b, whose composition does not commute."""
    row, whole = "tensor<3xi32>", "tensor<3x50xi32>"
    text = f"""func.func @main(%a: {whole}, %b: {whole}, %c: {row}) -> ({whole}, {row}) {{
      %r:4 = chlo.scan(%a, %b) inits (%c, %c) dimension=1 attributes {{is_associative = true, is_reverse = {str(is_reverse).lower()}}} {{
      ^bb0(%p: {row}, %q: {row}, %s: {row}, %t: {row}):
        %u = stablehlo.multiply %p, %s : {row}
        %v = stablehlo.multiply %p, %t : {row}
        %w = stablehlo.add %v, %q : {row}
        stablehlo.return %u, %w, %u, %w : {row}, {row}, {row}, {row}
      }} : ({whole}, {whole}, {row}, {row}) -> ({whole}, {whole}, {row}, {row})
      return %r#1, %r#3 : {whole}, {row}
    }}"""
    run_passes(module := pymlir.parse(text), LOWER)
    assert "scf.for" not in str(module)
    a, b, x = i(0, 9, 3, 50) | 1, i(0, 9, 3, 50), i(0, 9, 3)
    last, steps = lax.scan(lambda x, n: (n[0] * x + n[1],) * 2, x, (a.T, b.T), reverse=is_reverse)
    assert_same(pymlir.compile(text, TARGET).main(a, b, x), (steps.T, last))


def test_a_dynamic_size_of_one_is_repeated():
    body = "%r = chlo.broadcast_add %a, %b : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>"
    main = pymlir.compile(program(body, "?xf32", "?xf32", "?xf32")).main
    for a, b in (f(1), f(5)), (f(5), f(1)), (f(5), f(5)):
        assert_same(main(a, b), a + b)
    with pytest.raises(pymlir.MLIRError, match="disagree"):
        main(f(2), f(5))


@pytest.mark.parametrize(
    "name",
    [
        "many updates",
        "sums scattered in a loop",
        "windows set",
        "slices out of range",
        *[
            "disjoint updates",
            "segments",
            "rearranging",
            "scatters",
            "columns in work-groups",
            "top k",
        ]
        * IS_LONG,
        *["rows longer than a work-group takes", "transforms"] * IS_LONG,
    ],
)
def test_the_forms_for_a_gpu(name):
    function, *arguments = PROGRAMS[name]
    main = compile_for("simulated-sm_90a", pymlir.jax.jit(function).lower(*arguments)).main
    assert_same(main(*arguments), jax.jit(function)(*arguments))


def grouped(x, w):
    layout = "NHWC", "HWIO", "NHWC"
    return lax.conv_general_dilated(x, w, (1, 1), "VALID", None, None, layout, 2)


FUSED = {
    "join": (["map"], lambda x: jnp.concatenate([-x[:, 8:], x[:, :8] + 1], 1) * 2, f(9, 16)),
    "pad": (["map"], lambda x: lax.pad(jnp.tanh(x), 2.0, [(1, 2, 0), (3, 0, 1)]) + 1, f(7, 6, dtype="f8")),
    "maximum of narrowed": (["reduction"], lambda x: x.astype("f2").max(1), f(3, 99)),
    "channels first": (["map", "map", "contraction"], lambda x, w: lax.conv(x, w, (1, 1), "SAME", preferred_element_type="f4"), f(1, 8, 4, 4, dtype="f2"), f(5, 8, 3, 3, dtype="f2")),
    "one update in each row": (["map"], lambda x, n: x * jnp.zeros_like(x).at[jnp.arange(40), n].add(1), f(40, 16), i(-20, 20, 40)),
    "every other column": (["map"], lambda x: x.at[:, ::2].multiply(2), f(9, 16)),
    "gathered from a row": (["reduction", "map"], lambda x, n: jnp.take_along_axis(jax.nn.log_softmax(x), n, 1), f(9, 40), i(0, 40, 9, 1)),
    "forces between pairs": (["reduction"], lambda x: ((d := x[None] - x[:, None]) * lax.rsqrt((d * d).sum(-1, keepdims=True) + 1)).sum(1), f(40, 3)),
    "rows looked up": (["map"], lambda table, n: table[n] * 2, f(9, 24, dtype="f2"), i(-12, 12, 37)),
    "rows looked up and summed": (["reduction"], lambda table, n: table[n].sum(1), f(9, 64), i(-12, 12, 3, 30)),
    "scaled weights": (["contraction"], lambda x, w, s: jnp.matmul(x, w.astype("f2") * s, preferred_element_type="f4"), f(3, 40, dtype="f2"), i(-9, 9, 40, 24).astype("i1"), f(24, dtype="f2")),
    "softmax over a few channels": (["reduction"], lambda x: jax.nn.softmax(x, 1), f(2, 9, 40)),
    "groups": (["contraction"], lambda *both: abs(grouped(*both)), f(1, 5, 5, 8), f(3, 3, 4, 6)),
}  # fmt: skip


@pytest.mark.parametrize("name", FUSED)
def test_the_kernels_for_a_gpu(name, capsys):
    kinds, function, *arguments = FUSED[name]
    text = pymlir.jax.jit(function).lower(*arguments)
    main = compile_for("simulated-sm_90a", text, verbose=True).main
    assert re.findall(r"is this (\w+), on", capsys.readouterr().err) == kinds
    assert_same(main(*arguments), jax.jit(function)(*arguments))


def test_rows_are_sorted_and_summed_in_one_kernel_each():
    def both(x):
        return jnp.argsort(x), x.cumsum(1)

    text = text_for("cuda", both, x := f(3, 70))
    flow.outline_kernels(module := pymlir.parse(text), Options(find_chip("sm_90")))
    assert str(module).count("gpu.launch_func") == 2
    assert_same(compile_for("gfx942" if IS_LONG else "simulated-sm_90a", text).main(x), both(x))


def test_gamma_functions_at_zero():
    both = pymlir.jax.jit(lambda x: (lax.lgamma(x), lax.digamma(x)), target=TARGET)
    assert both(np.float32(0)) == (np.inf, -np.inf)


def test_halves_are_summed_in_f32():
    ones = np.ones(5000, jnp.bfloat16)
    sums = pymlir.jax.jit(
        lambda x: (lax.reduce_sum(x, [0]), x @ x, lax.cumsum(x)[-1]), target=TARGET
    )(ones)
    assert [float(each) for each in sums] == [float(jnp.bfloat16(5000))] * 3


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"%r = stablehlo.custom_call @lapack_sgetrf(%a) : ({V}) -> {V}", "unknown target 'lapack_sgetrf'"),
        (f"%r = stablehlo.custom_call @shape_assertion(%a) : ({V}) -> {V}", "wrong operands or attributes"),
        (f'%r = "stablehlo.collective_permute"(%a) <{{source_target_pairs = dense<0> : tensor<1x2xi64>}}> : ({V}) -> {V}', "'stablehlo.collective_permute' op is a collective"),
        (f'%r = stablehlo.abs %a {{mhlo.sharding = "{{devices=[2,2]<=[4]}}"}} : {V}', "sharding over 4 devices"),
        (f"%q = stablehlo.uniform_quantize %a : ({V}) -> tensor<4x!quant.uniform<i8:f32, 0.5>>\n%r = stablehlo.abs %a : {V}", "quantized type '!quant.uniform<i8:f32, 0.5>'"),
    ],
)  # fmt: skip
def test_what_cannot_run_is_named(body, message):
    refused(program(body, "4xf32", "4xf32"), message, LOWER)


def test_shardings_for_one_device_are_dropped():
    mesh = jax.make_mesh(
        (1,), ("x",), (jax.sharding.AxisType.Auto,), devices=jax.devices("cpu")[:1]
    )
    spec = jax.P("x")
    x = jax.device_put(f(4), sharding := jax.NamedSharding(mesh, spec))
    twice = jax.shard_map(lambda x: x * 2, mesh=mesh, in_specs=spec, out_specs=spec)
    text = (
        jax.jit(lambda x: twice(lax.with_sharding_constraint(x + 1, sharding))).lower(x).as_text()
    )
    assert_same(pymlir.compile(text).main(np.asarray(x)), (x + 1) * 2)
    refused(text.replace('"x"=1', '"x"=8'), "sharding over 8 devices", LOWER)


@pytest.mark.parametrize("first", range(40 if IS_LONG else 1))
def test_a_sample_of_the_corpus(first):
    spec = importlib.util.spec_from_file_location("suite", shared("tools/stablehlo_suite.py"))
    spec.loader.exec_module(suite := importlib.util.module_from_spec(spec))
    files = sorted(shared("corpus/stablehlo").glob("*.mlir"))[first::40]
    assert {each.name: suite.judge(each, TARGET) for each in files} == {
        each.name: "ok" for each in files
    }
