"""`Program` and its kernels: launches, arguments, work-groups and targets."""

import numpy as np
import pytest

from pymlir import MLIRError
from pymlir.frontend.opencl import translate
from pymlir.ir import Source
from pymlir.opencl import LocalMemory, Program
from tests.codegen.processors import compiled
from tests.opencl.programs import built
from tests.support import upstream_opt

ALGEBRA = """
typedef float real;
kernel void multiply(global const real *a, global const real *b, global real *c, real beta, int n) {
    int j = get_global_id(0), i = get_global_id(1), k;
    if (i < n && j < n) {
        c[i * n + j] *= beta;
        for (k = 0; k < n; k++) c[i * n + j] += a[i * n + k] * b[k * n + j];
    }
}
kernel void row_norms(global const real *a, global real *norms, int n) {
    int i = get_global_id(0);
    if (i >= n) return;
    norms[i] = 0.0;
    for (int k = 0; k < n; k++) norms[i] += a[i * n + k] * a[i * n + k];
    norms[i] = sqrt(norms[i]);
}
kernel void upper_products(global const real *a, global real *c, int n) {
    int i = get_global_id(0);
    for (int j = i; j < n; j++) {
        real sum = 0;
        for (int k = 0; k < n; k++) sum += a[k * n + i] * a[k * n + j];
        c[j * n + i] = c[i * n + j] = sum;
    }
}
kernel void smooth(global const real *a, global real *b, int n) {
    int j = get_global_id(0), i = get_global_id(1);
    if (i > 0 && j > 0 && i < n - 1 && j < n - 1)
        b[i * n + j] = 0.25 * (a[i * n + j - 1] + a[i * n + j + 1] + a[(i - 1) * n + j] + a[(i + 1) * n + j]);
}
kernel void sum_groups(global const real *a, global real *sums, local real *partial) {
    local float4 factors[2];
    uint me = get_local_id(0);
    partial[me] = a[get_global_id(0)];
    if (me < 2) factors[me] = (float4)(me, 1, 2, 3);
    for (uint width = get_local_size(0) / 2; width; width /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (me < width) partial[me] += partial[me + width];
    }
    if (me == 0) sums[get_group_id(0)] = partial[0] * factors[1].x;
}
"""
N = 37


@pytest.fixture(scope="module", params=["cpu", "cuda", "hip", "gfx942"])
def algebra(request):
    return built(ALGEBRA, request.param)


def matrices(count):
    return np.random.default_rng(0).random((count, N, N), np.float32)


def test_multiply(algebra):
    a, b, c = matrices(3)
    expected = 0.5 * c + a @ b
    algebra.multiply((64, 40), (32, 8), a, b, c, 0.5, N)
    np.testing.assert_allclose(c, expected, 1e-5)


def test_rows_triangles_and_stencils(algebra):
    (a, c, b), norms = matrices(3), np.ones(N, np.float32)
    algebra.row_norms((64,), (64,), a, norms, N)
    np.testing.assert_allclose(norms, np.linalg.norm(a, axis=1), 1e-5)
    algebra.upper_products((64,), (32,), a, c, N)
    np.testing.assert_allclose(c, a.T @ a, 1e-5)
    expected = b.copy()
    expected[1:-1, 1:-1] = (a[1:-1, :-2] + a[1:-1, 2:] + a[:-2, 1:-1] + a[2:, 1:-1]) / 4
    algebra.smooth((64, 40), (32, 8), a, b, N)
    np.testing.assert_allclose(b, expected, 1e-6)


def test_barriers_and_local_memory(algebra):
    a, sums = np.arange(512, dtype=np.float32), np.zeros(4, np.float32)
    algebra.sum_groups((512,), (128,), a, sums, LocalMemory(128 * 4))
    assert sums.tolist() == a.reshape(4, 128).sum(1).tolist()


def test_upstream_accepts_the_raised_module():
    text = str(translate(Source(ALGEBRA)))
    assert upstream_opt(text) == text.strip()
    multiply = text.split("gpu.func")[1]
    assert "affine.for" in multiply and "affine.load" in multiply and "memref.load" not in multiply


def test_subscripts_that_may_wrap_or_are_loaded_are_not_raised():
    text = str(
        translate(
            Source("""kernel void k(global int *a, uint n) {
        for (uint i = 0; i < n; i++) a[i * n] = a[a[0]]; }""")
        )
    )
    assert (text.count("affine.load"), text.count("memref.load"), text.count("memref.store")) == (
        1,
        1,
        1,
    )


def test_ops_have_the_places_of_the_source():
    module = translate(
        Source("kernel void k(global float *a) {\n  a[0] = 1 +\n    sqrt(a[1]);\n}", "k.cl")
    )
    (root,) = [op for op in module.walk() if op.name == "math.sqrt"]
    at = root.location.file_position()
    assert (at.file, at.line, at.column) == ("k.cl", 3, 5)


def test_compiles_to_ptx_without_a_gpu():
    assert b".entry sum_groups" in compiled(str(translate(Source(ALGEBRA))), "sm_90", "isa")[1]


@pytest.fixture(scope="module")
def program():
    return Program("""
        typedef struct { char tag; double weight; } Item;
        kernel void ids(global long *out) {
            size_t at = 0;
            for (int d = get_work_dim() - 1; d >= 0; d--)
                at = at * get_global_size(d) + get_global_id(d) - get_global_offset(d);
            for (uint d = 0; d < 4; d++) {
                vstore4((long4)(get_global_id(d), get_local_id(d), get_group_id(d), get_num_groups(d)), at * 4 + d, out);
            }
        }
        kernel void count(global int *out) { out[get_global_id(0)] += get_global_id(0); }
        kernel void twice(global const int *in, global int *out) { out[0] += in[0]; out[0] += in[0]; }
        kernel void values(global double *out, uchar a, ulong b, half c, float3 d, Item e, constant Item *f) {
            vstore8((double8)(a, b, c, d.x, d.z, e.tag, e.weight, f[1].weight), 0, out);
        }
        kernel void bytes(global uint *words) { ((global uchar *)words)[get_global_id(0)]++; }
        __attribute__((reqd_work_group_size(4, 1, 1)))
        kernel void fixed(global int *out, local int *a, local char *b) {
            int me = get_local_id(0);
            a[me] = me; b[me] = 10 * me;
            barrier(CLK_LOCAL_MEM_FENCE);
            out[get_global_id(0)] = a[3 - me] + b[3 - me];
        }""").build()


def test_three_dimensions_with_offsets(program):
    out = np.zeros((2, 6, 4, 4, 4), np.int64)
    program.ids([4, 6, 2], (2, 3, 1), out, global_offset=(10, 20, 30))
    for z, y, x in np.ndindex(2, 6, 4):
        expected = [
            [x + 10, x % 2, x // 2, 2],
            [y + 20, y % 3, y // 3, 2],
            [z + 30, 0, z, 2],
            [0, 0, 0, 1],
        ]
        assert out[z, y, x].tolist() == expected


@pytest.mark.parametrize("size", [0, 7, 1009, 1024])
def test_a_chosen_local_size_covers_the_range_once(program, size):
    out = np.zeros(size + 5, np.int32)
    program.count(size, None, out, global_offset=3)
    assert out.tolist() == [0, 0, 0, *range(3, size + 3), 0, 0]


def test_one_array_may_be_passed_twice(program):
    a, b = np.ones(1, np.int32), np.ones(1, np.int32)
    a.flags.writeable = False
    program.twice(1, 1, a, b)
    assert b[0] == 3
    program.twice(1, 1, b, b)
    assert b[0] == 12


ITEM = np.dtype([("tag", "i1"), ("weight", "f8")], align=True)


def test_arguments_by_value(program):
    out, items = np.zeros(8), np.array([(3, 0.5), (4, 0.25)], ITEM)
    program.values(1, 1, out, 200, np.uint64(2**63), 1.5, (7, 8, 9), items[0], items)
    assert out.tolist() == [200, 2**63, 1.5, 7, 9, 3, 0.5, 0.25]


def test_a_buffer_keeps_its_declared_dtype_under_a_cast(program):
    words = np.full(2, 0xFF, np.uint32)
    program.bytes(6, None, words)
    assert words.tolist() == [0x01010100, 0x0100]


def test_required_local_size_and_two_local_arguments(program):
    out = np.zeros(8, np.int32)
    program.fixed(8, None, out, LocalMemory(16), LocalMemory(4))
    assert out.tolist() == [33, 22, 11, 0] * 2


def test_bad_calls_raise_before_anything_runs(program):
    out, real, items = np.zeros(8, np.int32), np.zeros(8), np.zeros(2, ITEM)
    frozen, memory = np.broadcast_to(out, 8), LocalMemory(16)
    rest = (0, 0, 0), items[0], items
    calls = {
        "takes 1 argument, not 2": lambda: program.count(8, None, out, out),
        r"argument 1 \(__global int \*out\) needs int32, not float64": lambda: program.count(
            8, None, real
        ),
        "needs int32, not >i4": lambda: program.count(8, None, out.astype(">i4")),
        "needs a NumPy array or a framework's, not 'list'": lambda: program.count(8, None, [0] * 8),
        "C-contiguous": lambda: program.count(4, None, out[::2]),
        "read-only": lambda: program.count(8, None, frozen),
        "does not divide": lambda: program.count(8, 3, out),
        "local size has 2 dimensions": lambda: program.count(8, (2, 2), out),
        "global size must be": lambda: program.count(-1, None, out),
        "1 to 3 integers": lambda: program.count((1, 1, 1, 1), None, out),
        "local size must be": lambda: program.count(8, 0, out),
        "over the target's limit": lambda: program.count(2**17, 2**17, out),
        "requires the local size": lambda: program.fixed(8, 2, out, memory, memory),
        "needs a LocalMemory": lambda: program.fixed(8, 4, out, out, memory),
        "bytes of local memory": lambda: program.fixed(8, 4, out, LocalMemory(1 << 30), memory),
        "cannot hold 256": lambda: program.values(1, 1, real, 256, 0, 0, *rest),
        "needs an integer": lambda: program.values(1, 1, real, 1.0, 0, 0, *rest),
        "needs uint64, not int32": lambda: program.values(1, 1, real, 1, np.int32(0), 0, *rest),
        "needs 12 bytes, not 8": lambda: program.values(1, 1, real, 1, 0, 0, (1, 2), *rest[1:]),
        "structured dtype of 16 bytes": lambda: program.values(
            1, 1, real, 1, 0, 0, *rest[:2], real
        ),
    }
    for cause, call in calls.items():
        with pytest.raises(MLIRError, match=cause):
            call()
    assert not out.any() and not real.any()


@pytest.fixture(scope="module")
def risky():
    return Program("""#define i get_global_id(0)
kernel void whole(global float *a, int n) { a[i] = 1; }
kernel void masked(global float *a, int n) { if (i > 2 && i < n) a[i - 3] = a[i - 2]; }
kernel void before(global float *a, int n) { if (i & 1) a[i + n] = 1; }
kernel void scattered(global float *a, int n) { if (i < n) a[2 * i] = 1; }
kernel void gathered(global float *a, int n) { float x = a[i * i % n]; if (x < 0) a[0] = x; }
kernel void rows(global float *a, int n) { float s = 0; for (int k = 0; k < n; k++) s += a[i + i + k]; if (s < 0) a[0] = s; }
kernel void vectors(global float *a, int n) { vstore3((float3)1, i, a + n); }
kernel void atomic(global float *a, int n) { atomic_xchg(a + n, 1); }
kernel void own(global float *a, int n) { float p[4] = {0}; p[n] = 1; a[i] = p[i & 3]; }
kernel void shared(global float *a, int n) { local float t[32]; t[i + n] = 1; barrier(1); a[i] = t[n]; }
""").build()


@pytest.mark.parametrize(
    ("line", "name", "length", "good", "bad"),
    [
        (3, "masked", 20, 22, 23),
        (4, "before", 31, -1, -2),
        (4, "before", 31, -1, 0),
        (5, "scattered", 21, 11, 12),
        (6, "gathered", 961, 961, 962),
        (7, "rows", 132, 70, 71),
        (8, "vectors", 97, 1, 2),
        (9, "atomic", 5, 4, 5),
        (10, "own", 32, 3, 4),
        (11, "shared", 32, 0, 1),
    ],
)
def test_the_first_access_out_of_bounds_raises(risky, line, name, length, good, bad):
    room = np.zeros(length + 128, np.float32)
    getattr(risky, name)(32, 32, room[64:-64], good)
    with pytest.raises(MLIRError, match=f":{line}:.* error: this access is out of bounds"):
        getattr(risky, name)(32, 32, room[64:-64], bad)
    assert not room[:64].any() and not room[-64:].any()


def test_a_range_beyond_its_array_raises_and_the_kernel_still_works(risky):
    a = np.zeros(1 << 16, np.float32)
    with pytest.raises(MLIRError, match="out of bounds"):
        risky.whole(1 << 30, None, a, 0)
    risky.whole(a.shape, None, a, 0)
    assert a.all()


def test_without_check_a_stray_read_is_let_through():
    source, room = "kernel void k(global int *a) { a[0] = a[1]; }", np.arange(2, dtype=np.int32)
    Program(source, check=False).build().k(1, 1, room[:1])
    assert room.tolist() == [1, 1]


def test_private_arrays_too_large_for_memory_raise():
    source = "kernel void k(global int *a) { int p[500000000]; p[a[0]] = 1; barrier(1); a[0] = p[a[1]]; }"
    with pytest.raises(MLIRError, match="too much memory"):
        Program(source).build().k(4096, 4096, np.zeros(2, np.int32))


def test_a_repeated_call_is_checked_as_the_first_was():
    add = (
        Program("""kernel void add(global const int *a, global int *b, uchar n, float x) {
        b[0] += a[0] + n + x; b[0] += a[0]; }""")
        .build()
        .add
    )
    a, b = np.ones((2, 2), np.int32)
    for n in (1, np.uint8(200)):
        add(1, 1, a, b, n, 2.0)
    assert b[0] == 210
    add(1, 1, a, a, 0, 0)
    assert a[0] == 4
    askew = np.zeros(9, np.uint8)[1:].view(np.int32)
    wrong = [(a, b, 256, 0.0), (a, b, 1.0, 0.0), (a, b, 1), (a, b.astype(int), 1, 0.0)]
    wrong += [(a, each, 1, 0.0) for each in (b[::-1], askew, np.broadcast_to(b, 2))]
    for arguments in wrong:
        with pytest.raises(MLIRError):
            add(1, 1, *arguments)
    assert b[0] == 210


def test_sums_in_an_element_of_an_array():
    source = """kernel void k(global int *a, global int *b, global const int *x, int n) {
        int i = get_global_id(0);
        for (int k = i; k < n; k++) { a[3 * i] += x[k]; a[3 * i] ^= k; }
        for (int k = 0; k < n; k++) { b[i] += k; b[i + 32 * (k & 1)] *= 3; }
        for (int k = n; k < n; k++) a[1 << 20] += k; }"""
    x, (a, b), wanted = np.arange(32, dtype=np.int32), np.ones((2, 96), "i4"), np.ones((2, 96), int)
    Program(source).build().k(32, 16, a, b, x, 9)
    for i in range(32):
        for k in range(i, 9):
            wanted[0, 3 * i] = wanted[0, 3 * i] + k ^ k
        for k in range(9):
            wanted[1, i] += k
            wanted[1, i + 32 * (k & 1)] *= 3
    assert [a.tolist(), b.tolist()] == wanted.tolist()


@pytest.mark.parametrize(
    ("size", "local"), [((48, 6, 2), (8, 2, 1)), ((8208, 2, 1), (16, 2, 1)), ((6, 4, 2), (3, 2, 2))]
)
def test_a_kernel_blind_to_groups_covers_its_range_once(size, local):
    source = """kernel void k(global int *a, int w, int h) {
        a[((get_global_id(2) - 1) * h + get_global_id(1)) * w + get_global_id(0) - 5] += 1; }"""
    a = np.zeros(size, np.int32)
    Program(source).build().k(np.array(size), local, a, *size[:2], global_offset=(5, 0, 1))
    assert (a == 1).all()


@pytest.mark.parametrize(
    "options", ["-DA=1 -D B='2 + 3'", ["-D", "A", "-DB=2 + 3"], ["-D A=1 -DB=5"], ["-DA -DB=5"]]
)
def test_build_options_as_text_or_a_list(options):
    out = np.zeros(1, np.int32)
    Program("kernel void k(global int *a) { *a = A + B; }").build(options).k(1, 1, out)
    assert out[0] == 6


def test_names(program):
    assert [each.function_name for each in program.all_kernels()][:2] == ["ids", "count"]
    with pytest.raises(AttributeError, match="did you mean 'count'"):
        program.cuont  # noqa: B018
    with pytest.raises(AttributeError, match="not built"):
        Program("").count  # noqa: B018
    with pytest.raises(MLIRError, match="unknown target 'gpu'"):
        Program("", "gpu").build()


@pytest.mark.parametrize(
    "pragma", ["", "#pragma OPENCL  FP_CONTRACT OFF", '_Pragma("OPENCL FP_CONTRACT OFF")']
)
def test_a_product_fuses_only_within_its_expression(pragma):
    source = """
    kernel void k(global float *x) {
        float product = x[0] * x[0];
        x[0] = product - 1;
        x[1] = x[1] * x[1] - 1;
        if (__builtin_expect(x[3] == 1, 1)) x[3] -= x[2] * x[2]; }"""
    x = np.array([*[1 + 2**-13] * 3, 1], np.float32)
    Program(pragma + source).build().k(1, 1, x)
    within = 2**-12 if pragma else 2**-12 + 2**-26
    assert x[[0, 1, 3]].tolist() == [2**-12, within, -within]
