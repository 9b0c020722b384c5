"""AMD's and NVIDIA's own ops give the same numbers on the CPU, in the emulator and on a GPU."""

import ml_dtypes
import numpy as np
import pytest

import pymlir
from pymlir.chips import find_chip
from pymlir.ir import VectorType, before, f16, f64, i8
from pymlir.matrix_instructions import mfma_of, mma_sync
from pymlir.transforms.gpu.matrix_ops import multiply
from tests.codegen.processors import compiled, device, launch, run
from tests.support import IS_LONG

DTYPES = {
    "f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64,
    "i8": np.int8, "i32": np.int32, "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "f8E5M2": ml_dtypes.float8_e5m2, "f8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "f8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
}  # fmt: skip


def product_kernel(row, op=None):
    """Two waves each load their lanes' registers, as words, multiply, and store over C."""
    shares = [VectorType([each.register_count], type) for each, type in operands(row)]
    words = [f"vector<{each.num_elements * each.element.width // 8}xi8>" for each in shares]
    lines = [
        f"%{x}0 = vector.load %{x}[%t, %zero] : memref<{2 * row.lanes}x{word[7:]}, {word}\n"
        f"%{x}1 = vector.bitcast %{x}0 : {word} to {share}"
        for x, word, share in zip("xyz", words, shares, strict=True)
    ]
    memories = [f"%{x}: memref<{2 * row.lanes}x{w[7:]}" for x, w in zip("xyz", words, strict=True)]
    op = (
        op or f'%d = "test.product"(%x1, %y1, %z1) : ({", ".join(map(str, shares))}) -> {shares[2]}'
    )
    body = f"""%zero = arith.constant 0 : index
      {chr(10).join(lines)}
      {op}
      %d0 = vector.bitcast %d : {shares[2]} to {words[2]}
      vector.store %d0, %z[%t, %zero] : {memories[2][4:]}, {words[2]}"""
    text = launch(", ".join(memories), body, (2 * row.lanes, 1, 1))
    module = pymlir.parse(text, allow_unregistered=True)
    for each in [each for each in module.walk() if each.name == "test.product"]:
        with before(each):
            each.replace_with(multiply(row, *each.operands))
    return str(module)


def operands(row):
    return (row.a, row.input), (row.b, row.input), (row.c, row.output)


def dealt(matrices, layout, lanes):
    """As [wave, lane, register]."""
    at = np.array([[layout.at(r, n) for r in range(layout.register_count)] for n in range(lanes)])
    return np.ascontiguousarray(matrices[:, at[..., 0], at[..., 1]])


def check_product(row, where, op=None):
    random = np.random.default_rng(0)
    a, b, c = [
        random.integers(-3, 4, (2, *layout.shape)).astype(DTYPES[str(type)])
        for layout, type in operands(row)
    ]
    left, right = [x.astype(float).reshape(2, row.blocks, -1, x.shape[2]) for x in (a, b)]
    expected = ((left @ right).reshape(c.shape) + c).astype(c.dtype)
    given = [dealt(x, e, row.lanes) for x, (e, _) in zip((a, b, c), operands(row), strict=True)]
    words = [each.view(np.int8).reshape(2 * row.lanes, -1) for each in given]
    run(where, product_kernel(row, op), "f", *words, wave_size=row.lanes)
    np.testing.assert_array_equal(given[2], dealt(expected, row.c, row.lanes))


def rows_of(*chips):
    first = {row: chip for chip in chips[::-1] for row in find_chip(chip).matrix_instructions}
    return [pytest.param(chip, row, id=f"{chip} {row}") for row, chip in first.items()]


AMD = rows_of("gfx942", "gfx950", "gfx90a", "gfx1100", "gfx1201")
NVIDIA, INTEL = rows_of("sm_90"), rows_of("pvc")


@pytest.mark.parametrize(("chip", "row"), (AMD + NVIDIA + INTEL)[:: 1 if IS_LONG else 5])
def test_matrix_instructions_on_the_cpu(chip, row):
    check_product(row, "cpu")


@pytest.mark.skipif(not IS_LONG, reason="takes minutes; set PYMLIR_LONG_TESTS")
@pytest.mark.parametrize(("chip", "row"), AMD)
def test_matrix_instructions_in_the_emulator(chip, row):
    name = str(row.input)
    is_fp8 = "FNUZ" in name or (name.startswith("f8") and row.family == "wmma")
    if is_fp8 or (chip, name) == ("gfx90a", "i8"):  # It has gfx950's meaning for those opcodes.
        pytest.skip("the emulator lacks this instruction")
    check_product(row, chip)


@pytest.mark.parametrize(("chip", "row"), NVIDIA)
def test_matrix_instructions_reach_ptx(chip, row):
    _, ptx = compiled(product_kernel(row), chip, "isa")
    assert f"mma.sync.aligned.m{row.m}n{row.n}k{row.k}".encode() in ptx


@pytest.mark.parametrize(("chip", "row"), NVIDIA)
def test_matrix_instructions_on_an_nvidia_gpu(chip, row):
    if row not in device("cuda").record_of_chip().matrix_instructions:
        pytest.skip("the GPU lacks this instruction")
    check_product(row, "cuda")


@pytest.mark.parametrize("where", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "row",
    [mma_sync(16, f16)._replace(output=f16), mma_sync(4, f64)._replace(m=8), mma_sync(16, i8)],
    ids=str,
)
def test_other_forms_of_mma_sync(where, row):
    check_product(row, where)


@pytest.mark.parametrize("where", ["cpu", "gfx942"])
def test_many_blocks_through_rocdl(where):
    types = "(vector<4xf16>, vector<4xf16>, vector<4xf32>, i32, i32, i32) -> vector<4xf32>"
    op = f"""%off = arith.constant 0 : i32
      %d = rocdl.mfma.f32.4x4x4f16 %x1, %y1, %z1, %off, %off, %off : {types}"""
    check_product(mfma_of(4, 4, f16, blocks=16), where, op)


def test_a_matrix_instruction_that_only_some_lanes_reach():
    body = """%half = arith.constant 32 : index
      %is_low = arith.cmpi ult, %t, %half : index
      scf.if %is_low {
        %c = memref.load %out[] : memref<vector<4xf32>>
        %d = amdgpu.mfma 16x16x4 %x * %x + %c blgp = none : f32, f32, vector<4xf32>
        memref.store %d, %out[] : memref<vector<4xf32>>
      }"""
    text = launch("%x: f32, %out: memref<vector<4xf32>>", body)
    with pytest.raises(pymlir.MLIRError, match="only some of the 64 lanes reach"):
        run("cpu", text, "f", 1.0, np.zeros(4, np.float32), check=True)


BUFFERS = launch(
    "%in: memref<5x8xf32>, %out: memref<50x2xf32>, %lds: memref<64xf32>",
    """%i = rocdl.workitem.id.x : i32
    %zero = arith.constant 0 : i32
    %two = arith.constant 2 : i32
    %twice = arith.muli %i, %two : i32
    %pair = amdgpu.raw_buffer_load {boundsCheck = true, indexOffset = 2 : i32} %in[%zero, %twice]
        : memref<5x8xf32>, i32, i32 -> vector<2xf32>
    amdgpu.raw_buffer_store %pair -> %out[%i, %zero] : vector<2xf32> -> memref<50x2xf32>, i32, i32
    %first = vector.extract %pair[0] : f32 from vector<2xf32>
    memref.store %first, %shared[%t] : memref<64xf32, 3>
    amdgpu.lds_barrier
    %opposite = affine.apply affine_map<(t) -> (63 - t)>(%t)
    %other = memref.load %shared[%opposite] : memref<64xf32, 3>
    memref.store %other, %lds[%t] : memref<64xf32>""",
    clauses="workgroup(%shared: memref<64xf32, 3>)",
)


@pytest.mark.parametrize(("where", "options"), [("cpu", {"check": True}), ("gfx942", {})])
def test_buffers_give_zeros_and_drop_stores_outside(where, options):
    source, room = np.arange(1, 41, dtype=np.float32), np.full((64, 2), -1, np.float32)
    mirrored = np.zeros(64, np.float32)
    run(where, BUFFERS, "f", source.reshape(5, 8), room[:50], mirrored, **options)
    pairs = np.concatenate([source[2:], np.zeros(90)]).reshape(64, 2)
    assert (room[:50] == pairs[:50]).all() and (room[50:] == -1).all()
    assert (mirrored == pairs[::-1, 0]).all()


def test_check_finds_an_unchecked_access_outside():
    arrays = np.zeros((5, 8), np.float32), np.zeros((50, 2), np.float32), np.zeros(64, np.float32)
    with pytest.raises(pymlir.MLIRError, match="amdgpu.raw_buffer_load"):
        run("cpu", BUFFERS.replace("= true", "= false"), "f", *arrays, check=True)


def test_atomics_fat_buffers_and_packed_floats_on_the_cpu():
    fat = "memref<4xf32, #amdgpu.address_space<fat_raw_buffer>>"
    body = f"""%i = rocdl.workitem.id.x : i32
      %three = arith.constant 3 : i32
      %view = amdgpu.fat_raw_buffer_cast %in : memref<4xf32> to {fat}
      %x = memref.load %view[%t] : {fat}
      %word = amdgpu.packed_trunc_2xfp8 %x, undef into undef[word 1] : f32 to vector<4xf8E4M3FN>
      %y = amdgpu.ext_packed_fp8 %word[2] : vector<4xf8E4M3FN> to f32
      amdgpu.raw_buffer_atomic_fadd %y -> %sums[%i] : f32 -> memref<6xf32>, i32
      %old = amdgpu.raw_buffer_atomic_cmpswap %i, %three -> %words[%i] : i32 -> memref<2xi32>, i32
      memref.store %old, %olds[%t] : memref<8xi32>"""
    signature = (
        "%in: memref<4xf32>, %sums: memref<6xf32>, %words: memref<2xi32>, %olds: memref<8xi32>"
    )
    sums, words, olds = np.ones(6, np.float32), np.int32([5, 3]), np.ones(8, np.int32)
    given = np.float32([1, 2.5, 17, -3])
    run("cpu", launch(signature, body, (8, 1, 1)), "f", given, sums, words, olds, check=True)
    assert sums.tolist() == [2, 3.5, 17, -2, 1, 1]
    assert words.tolist() == [5, 1] and olds.tolist() == [5, 3, 0, 0, 0, 0, 0, 0]


def moved(where, lanes, moves):
    """What each op of `moves` makes of %v, which is the lane's number plus 100."""
    lines = [
        f"%r{n} = {op}\n%n{n} = arith.constant {n} : index\n"
        f"memref.store %r{n}, %out[%n{n}, %t] : memref<{len(moves)}x{lanes}xi32>"
        for n, op in enumerate(moves)
    ]
    constants = [f"%c{n} = arith.constant {n} : i32" for n in (-1, 0, 3, 7, 31, 100, 6175)]
    start = "%i = arith.index_cast %t : index to i32\n%v = arith.addi %i, %c100 : i32"
    body, out = "\n".join([*constants, start, *lines]), np.zeros((len(moves), lanes), np.int32)
    run(where, launch(f"%out: memref<{len(moves)}x{lanes}xi32>", body, (lanes, 1, 1)), "f", out)
    return out


@pytest.mark.parametrize("where", ["cpu", "gfx942"])
def test_moves_between_amds_lanes(where):
    n = np.arange(64)
    expected = {
        "amdgpu.dpp %c7 %v row_shr(3 : i32) : i32": np.where(n % 16 < 3, 7, n + 97),
        "amdgpu.dpp %c7 %v row_shl(1 : i32) {bound_ctrl = true, row_mask = 3 : i32} : i32":
            np.where(n < 32, np.where(n % 16 == 15, 0, n + 101), 7),
        "amdgpu.dpp %c7 %v row_ror(5 : i32) {bank_mask = 14 : i32} : i32":
            np.where(n % 16 < 4, 7, n // 16 * 16 + (n - 5) % 16 + 100),
        "amdgpu.dpp %c7 %v quad_perm([2 : i32, 2 : i32, 0 : i32, 1 : i32]) : i32":
            n // 4 * 4 + np.tile([2, 2, 0, 1], 16) + 100,
        "amdgpu.dpp %c7 %v row_half_mirror : i32": (n ^ 7) + 100,
        "rocdl.readlane %v, %c3 : (i32, i32) -> i32": 103 + 0 * n,
        "rocdl.readfirstlane %v : i32": 100 + 0 * n,
        "rocdl.mbcnt.lo %c-1, %c0 : (i32, i32) -> i32": np.minimum(n, 32),
    }  # fmt: skip
    np.testing.assert_array_equal(moved(where, 64, expected), list(expected.values()))


@pytest.mark.parametrize("where", ["cpu", "cuda"])
def test_moves_between_nvidias_lanes(where):
    n = np.arange(64)
    expected = {
        "nvvm.shfl.sync bfly %c-1, %v, %c3, %c31 : i32 -> i32": (n ^ 3) + 100,
        "nvvm.shfl.sync up %c-1, %v, %c3, %c0 : i32 -> i32": np.where(n % 32 < 3, n, n - 3) + 100,
        "nvvm.shfl.sync idx %c-1, %v, %c3, %c6175 : i32 -> i32": n // 8 * 8 + 103,
        "nvvm.read.ptx.sreg.laneid : i32": n % 32,
    }
    np.testing.assert_array_equal(moved(where, 64, expected), list(expected.values()))


@pytest.mark.parametrize("chip", ["gfx942", "gfx1100"])
def test_reductions_use_dpp(chip):
    body = "%sum = gpu.subgroup_reduce add %x : (f32) -> f32\nmemref.store %sum, %m[%t] : memref<64xf32>"
    text = launch("%m: memref<64xf32>", f"%x = memref.load %m[%t] : memref<64xf32>\n{body}")
    wave_size = find_chip(chip).wave_size
    assembly = compiled(text, chip, "isa", wave_size=wave_size)[1].decode()
    assert assembly.count("_dpp") == 4 and assembly.count("ds_bpermute") == wave_size // 32
