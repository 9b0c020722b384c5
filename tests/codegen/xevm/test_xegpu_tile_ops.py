"""Control flow, atomics and rare vector ops on XeGPU's tiles give NumPy's values."""

import numpy as np
import pytest

from tests.codegen.xevm.kernels import kernel, run
from tests.support import IS_LONG, refused

SQUARE = "memref<64x64xi32>"
GRID = "{layout = #xegpu.layout<sg_layout = [2, 1]>}"


def tile(shape):
    return f"vector<{shape}xi32>"


def access(name, shape, stated="", value=None, at="0, 0", memory=SQUARE):
    """Loads %NAME_v, or stores a value."""
    type, place = f"!xegpu.tensor_desc<{shape}xi32>", f"%{name}_{len(value or '')}d"
    made = f"{place} = xegpu.create_nd_tdesc %{name} : {memory} -> {type}\n"
    if value:
        return f"{made}xegpu.store_nd {value}, {place}[{at}] {stated} : {tile(shape)}, {type}\n"
    return f"{made}%{name}_v = xegpu.load_nd {place}[{at}] {stated} : {type} -> {tile(shape)}\n"


def arrays(side=64):
    return np.random.default_rng(0).integers(-9, 9, (2, side, side)).astype("i4")


def with_part(whole, part):
    whole = whole.copy()
    whole[2:4, 8:32] = part
    return whole


X, SLICE = tile("4x48"), "sizes = [2, 24], strides = [1, 1]"
CASES = {
    "while": (
        f"""%r:2 = scf.while (%n = %c0, %v = %x_v) : (index, {X}) -> ({X}, index) {{
          %more = arith.cmpi slt, %n, %c3 : index
          %twice = arith.addi %v, %v : {X}
          scf.condition(%more) %twice, %n : {X}, index
        }} do {{ ^bb0(%w: {X}, %m: index):
          %next = arith.addi %m, %c1 : index
          %less = arith.subi %w, %x_v : {X}
          scf.yield %next, %less : index, {X}
        }}""",
        lambda x: 2 * x,
    ),
    "switch": (
        f"""%r = scf.index_switch %bx -> {X}
        case 0 {{ %squares = arith.muli %x_v, %x_v : {X} scf.yield %squares : {X} }}
        default {{ scf.yield %x_v : {X} }}""",
        lambda x: x * x,
    ),
    "slices off the grid": (
        f"""%part = vector.extract_strided_slice %x_v {{offsets = [1, 24], {SLICE}}} : {X} to {tile("2x24")}
        %r = vector.insert_strided_slice %part, %x_v {{offsets = [2, 8], strides = [1, 1]}} : {tile("2x24")} into {X}""",
        lambda x: with_part(x, x[1:3, 24:]),
    ),
    "an odd reshape": (
        f"""%tall = vector.shape_cast %x_v : {X} to {tile("48x4")}
        %r = vector.transpose %tall, [1, 0] : {tile("48x4")} to {X}""",
        lambda x: x.reshape(48, 4).T,
    ),
    "a row that the run chooses": (
        f"""%n = arith.addi %bx, %c2 : index
        %row = vector.extract %x_v[%n] : {tile("48")} from {X}
        %r = vector.broadcast %row : {tile("48")} to {X}""",
        lambda x: x[[2] * 4],
    ),
    "shuffle": (f"%r = vector.shuffle %x_v, %x_v [3, 0, 5, 2] : {X}, {X}", lambda x: x[[3, 0, 1, 2]]),
}  # fmt: skip


@pytest.mark.parametrize("subgroups", [1, 2][not IS_LONG :])
@pytest.mark.parametrize("case", CASES if IS_LONG else [*CASES][:5:2])
def test_ops_on_tiles(case, subgroups):
    (body, compute), stated, (x, y) = CASES[case], GRID * (subgroups > 1), arrays()
    body = access("x", "4x48", stated) + f"{body}\n" + access("y", "4x48", stated, "%r#0")
    run(kernel(f"%x: {SQUARE}, %y: {SQUARE}", body, subgroups), x, y)
    np.testing.assert_array_equal(y[:4, :48], compute(x[:4, :48]))


def test_a_helper_that_takes_tiles():
    helper = f"func.func @square(%v: {X}) -> {X} {{ %r = arith.muli %v, %v : {X} return %r : {X} }}"
    call = f"%r = func.call @square(%x_v) : ({X}) -> {X}\n"
    x = arrays()[0]
    expected = x[:4, :48] ** 2
    body = access("x", "4x48") + call + access("x", "4x48", value="%r")
    run(helper + kernel(f"%x: {SQUARE}", body), x)
    np.testing.assert_array_equal(x[:4, :48], expected)


def test_a_subgroup_sees_its_own_stores():
    """Its lanes run as one, so they need no barrier."""
    square, (x, y) = tile("16x16"), arrays()
    turn = f"%r = vector.transpose %y_v, [1, 0] : {square} to {square}\n"
    rows = "{layout = #xegpu.layout<lane_layout = [16, 1], lane_data = [1, 1]>}"
    body = access("x", "16x16") + access("y", "16x16", value="%x_v") + access("y", "16x16", rows)
    expected = x[:16, :16].T.copy()
    run(
        kernel(f"%x: {SQUARE}, %y: {SQUARE}", body + turn + access("y", "16x16", value="%r ")), x, y
    )
    np.testing.assert_array_equal(y[:16, :16], expected)


@pytest.mark.parametrize("size", [4, 40])
def test_each_atomic_update_happens_once(size):
    type, values = f"!xegpu.tensor_desc<{size}xi32, #xegpu.scatter_tdesc_attr<>>", tile(size)
    body = f"""
      %step = vector.step : vector<{size}xindex>
      %mask = vector.constant_mask [{size - 1}] : vector<{size}xi1>
      %new = arith.index_cast %step : vector<{size}xindex> to {values}
      %d = xegpu.create_tdesc %x, %step : memref<64xi32>, vector<{size}xindex> -> {type}
      %old = xegpu.atomic_rmw addi %d, %mask, %new {{layout = #xegpu.layout<sg_layout = [2]>}}
          : {type}, vector<{size}xi1>, {values} -> {values}
      %sum = vector.reduction <add>, %old : {values} into i32
      memref.store %sum, %y[%t] : memref<64xi32>"""
    (x, y), old = arrays()[:, 0], arrays()[0, 0]
    run(kernel("%x: memref<64xi32>, %y: memref<64xi32>", body, 2), x, y)
    assert (x - old == np.arange(64) * (np.arange(64) < size - 1)).all()
    assert (y[:32] == old[: size - 1].sum()).all()


def specialized(first, end):
    add = f"%r = arith.addi %x_v, %ones : {X}\n"
    return f"""
      %ones = arith.constant dense<1> : {X}
      %id = gpu.subgroup_id : index
      %is_late = arith.cmpi uge, %id, %c1 : index
      scf.if %is_late {{
        {access("x", "4x48", GRID) + add + access("x", "4x48", GRID, "%r")}
      }} {{sg_id_range = #xegpu.range<[{first}, {end}]>}}"""


def test_a_range_of_subgroups():
    x = arrays()[0]
    expected = x[:4, :48] + 1
    run(kernel(f"%x: {SQUARE}", specialized(1, 3), 3), x)
    np.testing.assert_array_equal(x[:4, :48], expected)
    text = kernel(f"%x: {SQUARE}", specialized(1, 2), 3)
    refused(text, "but its layouts need 2", "gpu-lower-to-xevm-pipeline")


@pytest.mark.skipif(not IS_LONG, reason="slow; set PYMLIR_LONG_TESTS")
def test_an_exchange_larger_than_shared_memory():
    rows, columns = [
        f"{{layout = #xegpu.layout<sg_layout = {each}>}}" for each in ([8, 8], [4, 16])
    ]
    memory, (x, y) = "memref<256x256xi32>", arrays(256)
    body = access("x", "256x256", rows, memory=memory)
    body += access("y", "256x256", columns, "%x_v", memory=memory)
    run(kernel(f"%x: {memory}, %y: {memory}", body, 64), x, y)
    np.testing.assert_array_equal(x, y)


@pytest.mark.parametrize("stated", ["", GRID])
def test_a_tile_goes_through_a_private_buffer(stated):
    own = "memref<2x16xi32>"
    body = f"""{access("a", "2x16", stated)}
      %own = memref.alloca() : {own}
      vector.transfer_write %a_v, %own[%c0, %c0] : {tile("2x16")}, {own}
      %one = memref.load %own[%c1, %c3] : {own}
      %moved = vector.transfer_read %own[%c0, %c1], %one : {own}, {tile("2x16")}
      {access("out", "2x16", stated, "%moved")}""".replace("%one", "%element")
    a, out = arrays()
    run(text := kernel(f"%a: {SQUARE}, %out: {SQUARE}", body, 1 + bool(stated)), a, out)
    assert (out[:2, :16] == np.c_[a[:2, 1:16], [a[1, 3]] * 2]).all()
    direct = text.replace(f"%out : {SQUARE}", f"%own : {own}")
    refused(direct, "needs memory that its lanes share", "gpu-lower-to-xevm-pipeline")
