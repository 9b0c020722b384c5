"""The work-group pass, by running kernels."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pymlir
from pymlir.runtime.kernels import Kernels
from tests.support import opt, refused, upstream_opt

PRELUDE = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %x = gpu.thread_id x
  %gid = gpu.global_id x
  %id = arith.index_cast %gid : index to i32
"""
STORE = "memref.store %r, %out[%gid] : memref<?xi32>"


def module(body, buffers="", others="", end="gpu.return"):
    return f"""gpu.module @kernels {{
      {others}
      gpu.func @k(%out: memref<?xi32>) {buffers} kernel {{ {PRELUDE} {body}
        {end} }} }}"""


def run(text, grid, block, shared_bytes=0, **options):
    out = np.full(np.prod([*grid, *block]), -1, np.int32)
    Kernels(pymlir.parse(text), **options).launch("k", grid, block, [out], shared_bytes)
    return out


@pytest.mark.parametrize(("tested", "lanes"), [("%x", 32), ("%lane", 64)])
def test_a_shuffles_width_implies_the_wave_size(tested, lanes):
    body = f"""%lane = gpu.lane_id
      %c32 = arith.constant 32 : index
      %width = arith.constant 32 : i32
      %is_first = arith.cmpi ult, {tested}, %c32 : index
      %y = scf.if %is_first -> i32 {{
        %got, %ok = gpu.shuffle idx %id, %id, %width : i32
        scf.yield %got : i32
      }} else {{ scf.yield %id : i32 }}
      %own = arith.index_cast %lane : index to i32
      %r = arith.addi %y, %own : i32
      """
    ids = np.arange(64)
    assert (run(module(body + STORE), [1], [64]) == ids + ids % lanes).all()


def test_three_dimensions():
    steps = "%n0 = arith.constant 0 : index\n"
    queries = [
        (id, size, axis)
        for id, size in (("block_id", "grid_dim"), ("thread_id", "block_dim"))
        for axis in "zyx"
    ]
    for n, (id, size, axis) in enumerate(queries):
        steps += f"""%i{n} = gpu.{id} {axis}
          %s{n} = gpu.{size} {axis}
          %m{n} = arith.muli %n{n}, %s{n} : index
          %n{n + 1} = arith.addi %m{n}, %i{n} : index\n"""
    steps += "%r = arith.index_cast %n6 : index to i32\n memref.store %r, %out[%n6] : memref<?xi32>"
    assert run(module(steps), (2, 3, 5), (4, 3, 2)).tolist() == list(range(720))


TREE_SUM = """
  memref.store %id, %tile[%x] : memref<64xi32, 3>
  %c32 = arith.constant 32 : index
  cf.br ^test(%c32 : index)
^test(%half: index):
  gpu.barrier
  %more = arith.cmpi ne, %half, %c0 : index
  cf.cond_br %more, ^step, ^done
^step:
  %next = arith.shrui %half, %c1 : index
  %active = arith.cmpi ult, %x, %half : index
  cf.cond_br %active, ^add, ^test(%next : index)
^add:
  %far = arith.addi %x, %half : index
  %a = memref.load %tile[%x] : memref<64xi32, 3>
  %b = memref.load %tile[%far] : memref<64xi32, 3>
  %sum = arith.addi %a, %b : i32
  memref.store %sum, %tile[%x] : memref<64xi32, 3>
  cf.br ^test(%next : index)
^done:
  %first = arith.cmpi eq, %x, %c0 : index
  cf.cond_br %first, ^write, ^leave
^leave:
  gpu.return
^write:
  %total = memref.load %tile[%c0] : memref<64xi32, 3>
  %r = arith.addi %total, %id : i32
"""


def test_barriers_among_branches_and_an_early_return():
    out = run(module(TREE_SUM + STORE, "workgroup(%tile: memref<64xi32, 3>)"), [3], [64]).reshape(
        3, 64
    )
    ids = np.arange(192).reshape(3, 64)
    assert out[:, 0].tolist() == (ids.sum(1) + ids[:, 0]).tolist()
    assert (out[:, 1:] == -1).all()


REVERSE = """func.func @reverse(%v: i32, %tile: memref<?xi32, #gpu.address_space<workgroup>>) -> i32 {
  %x = gpu.thread_id x
  %size = gpu.block_dim x
  %c1 = arith.constant 1 : index
  memref.store %v, %tile[%x] : memref<?xi32, #gpu.address_space<workgroup>>
  gpu.barrier
  %last = arith.subi %size, %c1 : index
  %other = arith.subi %last, %x : index
  %r = memref.load %tile[%other] : memref<?xi32, #gpu.address_space<workgroup>>
  return %r : i32
}"""
CALL_REVERSE = """
  %bytes = gpu.dynamic_shared_memory : memref<?xi8, #gpu.address_space<workgroup>>
  %size = gpu.block_dim x
  %tile = memref.view %bytes[%c0][%size] : memref<?xi8, #gpu.address_space<workgroup>> to memref<?xi32, #gpu.address_space<workgroup>>
  %r = func.call @reverse(%id, %tile) : (i32, memref<?xi32, #gpu.address_space<workgroup>>) -> i32
"""


@pytest.mark.parametrize("size", [1, 7, 48])
def test_a_helper_with_a_barrier_and_dynamic_memory(size):
    out = run(module(CALL_REVERSE + STORE, others=REVERSE), [2], [size], 4 * size)
    assert out.tolist() == np.arange(2 * size).reshape(2, -1)[:, ::-1].ravel().tolist()


def test_recursion_and_a_constant_table():
    others = """memref.global "private" constant @table : memref<2xi32> = dense<[5, 7]>
    func.func @sum(%n: i32) -> i32 {
      %one = arith.constant 1 : i32
      %more = arith.cmpi sge, %n, %one : i32
      %r = scf.if %more -> i32 {
        %less = arith.subi %n, %one : i32
        %rest = func.call @sum(%less) : (i32) -> i32
        %all = arith.addi %rest, %n : i32
        scf.yield %all : i32
      } else {
        %table = memref.get_global @table : memref<2xi32>
        %c1 = arith.constant 1 : index
        %seven = memref.load %table[%c1] : memref<2xi32>
        scf.yield %seven : i32
      }
      return %r : i32
    }"""
    out = run(module("%r = func.call @sum(%id) : (i32) -> i32\n" + STORE, others=others), [1], [8])
    assert out.tolist() == (np.arange(8).cumsum() + 7).tolist()


def test_large_private_and_shared_buffers_last_across_a_barrier():
    body = """%far = arith.constant 99999 : index
      memref.store %id, %own[%far] : memref<100000xi32, 5>
      memref.store %id, %tile[%x] : memref<900000xi32, 3>
      gpu.barrier
      %a = memref.load %own[%far] : memref<100000xi32, 5>
      %b = memref.load %tile[%c1] : memref<900000xi32, 3>
      %r = arith.addi %a, %b : i32\n"""
    buffers = "workgroup(%tile: memref<900000xi32, 3>) private(%own: memref<100000xi32, 5>)"
    assert run(module(body + STORE, buffers), [1], [32]).tolist() == list(range(1, 33))


IDS = np.arange(128)
WAVE_OPS = {
    "%r, %ok = gpu.shuffle xor %id, %three, %width : i32": lambda w: IDS ^ 3,
    "%r, %ok = gpu.shuffle idx %id, %three, %width : i32": lambda w: IDS // w * w + 3,
    "%r, %ok = gpu.shuffle up %id, %three, %width : i32": lambda w: np.where(IDS % w >= 3, IDS - 3, IDS),
    "%r = gpu.subgroup_reduce add %id : (i32) -> i32": lambda w: IDS.reshape(-1, w).sum(1).repeat(w),
    "%r = gpu.subgroup_reduce maxsi %id cluster(size = 2, stride = 2) : (i32) -> i32": lambda w: IDS | 2,
    "%r, %ok = gpu.rotate %id, 1, 4 : i32": lambda w: np.where(IDS % w < 4, IDS // 4 * 4 + (IDS + 1) % 4, -2),
    "%r = gpu.all_reduce add %id {} : (i32) -> i32": lambda w: IDS.reshape(2, -1).sum(1).repeat(64),
    """%r = gpu.all_reduce %id { ^bb0(%a: i32, %b: i32):
         %s = arith.minsi %a, %b : i32
         gpu.yield %s : i32 } : (i32) -> i32""": lambda w: IDS // 64 * 64,
    """%odd = arith.trunci %id : i32 to i1
       %r = scf.if %odd -> i32 {
         %first = gpu.subgroup_broadcast %id, first_active_lane : i32
         scf.yield %first : i32
       } else {
         %sum = gpu.subgroup_reduce add %id : (i32) -> i32
         scf.yield %sum : i32
       }""": lambda w: np.where(IDS % 2, IDS // w * w + 1, IDS.reshape(-1, w)[:, ::2].sum(1).repeat(w)),
}  # fmt: skip


@pytest.mark.parametrize(("wave", "check"), [(8, False), (32, True)])
@pytest.mark.parametrize("op", WAVE_OPS, ids=range(len(WAVE_OPS)))
def test_wave_ops_follow_the_wave_size(op, wave, check):
    body = (
        f"%three = arith.constant 3 : i32\n %width = arith.constant {wave} : i32\n {op}\n {STORE}"
    )
    out, wanted = run(module(body), [2], [64], wave_size=wave, check=check), WAVE_OPS[op](wave)
    assert out[wanted != -2].tolist() == wanted[wanted != -2].tolist()


def test_a_subscript_that_wraps_is_not_taken_for_consecutive():
    body = """%shift = arith.constant 250 : i32
      %sum = arith.addi %id, %shift : i32
      %byte = arith.trunci %sum : i32 to i8
      %at = arith.index_castui %byte : i8 to index
      memref.store %id, %out[%at] : memref<?xi32>"""
    assert run(module(body), [1], [256]).tolist() == np.roll(np.arange(256), 250).tolist()


def test_an_unsigned_subscript_below_zero_in_a_lane_that_is_off():
    body = """%one = arith.constant 1 : i32
      %some = arith.cmpi uge, %id, %one : i32
      scf.if %some {
        %before = arith.subi %id, %one : i32
        %at = arith.index_castui %before : i32 to index
        memref.store %id, %out[%at] : memref<?xi32>
      }"""
    assert run(module(body), [1], [32]).tolist() == [*range(1, 32), -1]


def test_printf(capfd):
    body = '%f = arith.sitofp %id : i32 to f32\n gpu.printf "%d %.1f\\n", %id, %f : i32, f32'
    run(module(body), [2], [2])
    assert sorted(capfd.readouterr().out.splitlines()) == [f"{n} {n}.0" for n in range(4)]


def test_a_loop_in_a_kernel_uses_vector_loads():
    body = """%n = memref.dim %out, %c0 : memref<?xi32>
      %r = scf.for %k = %c0 to %n step %c1 iter_args(%sum = %id) -> i32 {
        %at = arith.addi %k, %gid : index
        %v = memref.load %out[%at] : memref<?xi32>
        %next = arith.addi %sum, %v : i32
        scf.yield %next : i32
      }\n"""
    text = opt(module(body + STORE), "gpu-work-groups{block-size=32,1,1}")
    assert "vector.load" in text and "vector<16xi32>" in text and "gather" not in text
    assert "gpu." not in upstream_opt(text)


def test_the_pass_alone_turns_launches_into_calls():
    text = f"""module attributes {{gpu.container_module}} {{
      {module(CALL_REVERSE + STORE, others=REVERSE)}
      func.func @go(%out: memref<?xi32>, %size: index) {{
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %bytes = arith.constant 400 : i32
        gpu.launch_func @kernels::@k blocks in (%c2, %c1, %c1) threads in (%size, %c1, %c1)
          dynamic_shared_memory_size %bytes args(%out : memref<?xi32>)
        return
      }} }}"""
    lowered = opt(text, "gpu-work-groups")
    assert "gpu.launch_func" not in lowered
    for program in (text, lowered):
        out = np.zeros(6, np.int32)
        pymlir.compile(program).go(out, 3)
        assert out.tolist() == [2, 1, 0, 5, 4, 3]


def test_what_the_cpu_lacks_is_a_located_error():
    refused(
        module("%c = gpu.cluster_id x\n memref.store %id, %out[%c] : memref<?xi32>"),
        "cannot run on the CPU",
        "gpu-work-groups",
    )
    refused(module("%m = memref.alloca(%x) : memref<?xf32>"), "static size", "gpu-work-groups")


def failure(text, block):
    with pytest.raises(pymlir.MLIRError) as caught:
        run(text, [4], [block], check=True)
    return caught.value.diagnostic.message, text.splitlines()[
        caught.value.diagnostic.position.line - 1
    ]


def test_check_finds_an_access_out_of_bounds():
    body = "%at = arith.addi %gid, %c1 : index\n memref.store %id, %out[%at] : memref<?xi32>"
    message, line = failure(module(body), 8)
    assert "index 0 is 32, and the size is 32" in message and "memref.store" in line


def test_check_finds_a_barrier_that_some_skip():
    body = "gpu.barrier\n %low = arith.cmpi ult, %x, %c1 : index\n scf.if %low {\n gpu.barrier // second\n }"
    message, line = failure(module(body), 8)
    assert "only some work-items" in message and "second" in line


ROWS = """gpu.module @kernels {
  gpu.func @k(%a: memref<?xf64> {llvm.noalias}, %out: memref<?xf64>, %rows: i32, %from: i32, %n: i32) kernel {
    %gid = gpu.global_id x
    %i = arith.index_cast %gid : index to i32
    %inside = arith.cmpi slt, %i, %rows : i32
    scf.if %inside {
      %one = arith.constant 1 : i32
      scf.for %k = %from to %n step %one : i32 {
        %row = arith.muli %i, %n : i32
        %flat = arith.addi %row, %k : i32
        %at = arith.index_cast %flat : i32 to index
        %v = memref.load %a[%at] : memref<?xf64>
        %weight = arith.sitofp %k : i32 to f64
        %term = arith.mulf %v, %weight : f64
        %sum = memref.load %out[%gid] : memref<?xf64>
        %next = arith.addf %sum, %term : f64
        memref.store %next, %out[%gid] : memref<?xf64>
      }
    }
    gpu.return
  }
}"""


def test_rows_that_are_read_ahead():
    assert "transpose" in opt(ROWS, "gpu-work-groups{block-size=16,1,1}")
    assert "transpose" not in opt(
        ROWS.replace("{llvm.noalias}", ""), "gpu-work-groups{block-size=16,1,1}"
    )
    kernels = Kernels(pymlir.parse(ROWS))
    for rows, first, n, block in [(37, 3, 139, 16), (48, 0, 64, 16), (21, 0, 5, 24), (9, 7, 2, 16)]:
        a, out = np.random.default_rng(n).integers(0, 99, (rows, n)).astype(float), np.zeros(48)
        kernels.launch("k", [48 // block], [block], [a.ravel(), out, rows, first, n])
        assert out.tolist() == [*(a * np.arange(n))[:, first:].sum(1), *[0] * (48 - rows)]


def test_launches_from_several_threads_and_after_a_failure():
    count = "%one = arith.constant 1 : i32\n %old = memref.atomic_rmw addi %one, %out[%c0] : (i32, memref<?xi32>) -> i32"
    sound = Kernels(pymlir.parse(module(count)))
    checked = Kernels(pymlir.parse(module(STORE.replace("%r", "%id"))), check=True)

    def work(number):
        out = np.zeros(1, np.int32)
        for _ in range(50):
            sound.launch("k", [40], [4], [out])
            with pytest.raises(pymlir.MLIRError, match="out of bounds"):
                checked.launch("k", [40], [4], [np.zeros(100, np.int32)])
        return out[0]

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(work, range(3))) == [8000] * 3


def test_a_global_is_one_variable_for_all_block_sizes():
    body = """%counter = memref.get_global @counter : memref<i32>
      %one = arith.constant 1 : i32
      %r = memref.atomic_rmw addi %one, %counter[] : (i32, memref<i32>) -> i32\n"""
    others = 'memref.global "private" @counter : memref<i32> = dense<10>'
    kernels, out = Kernels(pymlir.parse(module(body + STORE, others=others))), np.zeros(4, np.int32)
    kernels.launch("k", [1], [4], [out])
    kernels.launch("k", [2], [2], [out])
    assert sorted(out) == [14, 15, 16, 17]


@pytest.mark.parametrize(("index", "prefetches"), [("%next", 1), ("%x", 0)])
def test_a_tile_is_prefetched_if_it_moves_with_the_loop(index, prefetches):
    body = f"""%c16 = arith.constant 16 : index
      %size = memref.dim %out, %c0 : memref<?xi32>
      scf.for %k = %c0 to %size step %c16 {{
        %next = arith.addi %k, %x : index
        %v = memref.load %out[{index}] : memref<?xi32>
        memref.store %v, %tile[%x] : memref<16xi32, 3>
        gpu.barrier
      }}
      %last = memref.load %tile[%x] : memref<16xi32, 3>
      %r = arith.addi %last, %id : i32
      {STORE}"""
    text = module(body, "workgroup(%tile: memref<16xi32, 3>)")
    assert opt(text, "gpu-work-groups{block-size=16,1,1}").count("memref.prefetch") == prefetches
    assert run(text, (1, 1, 1), (16, 1, 1)).tolist() == list(range(-1, 15))
