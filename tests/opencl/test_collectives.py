"""Sub-groups, work-group collectives, C11 atomics and integer dot products, beside NumPy."""

import numpy as np
import pytest

from pymlir.frontend.opencl import translate
from pymlir.ir import Source
from pymlir.opencl import Program
from tests.codegen.processors import compiled
from tests.opencl.programs import built

TARGETS = ["cpu", "cuda", "gfx942"]


def run(expressions, values, where, attribute=""):
    """Each expression of `x`, in one work-group."""
    stores = "".join(f"out[{at * values.size} + i] = {e};\n" for at, e in enumerate(expressions))
    source = f"""{attribute} kernel void k(global const int *in, global int *out) {{
        int i = get_local_id(0), x = in[i], lane = get_sub_group_local_id();
        local int shared[128];
        {stores} }}"""
    out = np.zeros((len(expressions), values.size), np.int32)
    built(source, where).k((values.size,), (values.size,), values, out)
    return dict(zip(expressions, out, strict=True))


def ballot(holds):
    return sum(1 << lane for lane in np.flatnonzero(holds).tolist())


def word(mask):
    return np.uint32(mask % 2**32).astype(np.int32)


def exclusive(scanned, first):
    return [first, *scanned[:-1]]


OF_SUB_GROUP = {
    "lane": lambda x: np.arange(x.size), "get_sub_group_size()": len,
    "sub_group_reduce_add(x)": np.sum, "sub_group_reduce_min((float)x)": np.min,
    "sub_group_reduce_max((uint)x)": lambda x: x.view(np.uint32).max().astype(np.int32),
    "sub_group_all(x > -45)": lambda x: all(x > -45), "sub_group_any(x > 45)": lambda x: any(x > 45),
    "sub_group_broadcast((short2)(0, x), 3).y": lambda x: x[3],
    "sub_group_shuffle((double)x, lane / 2)": lambda x: x[np.arange(x.size) // 2],
    "sub_group_shuffle_xor(x, 1)": lambda x: x[np.arange(x.size) ^ 1],
    "sub_group_shuffle_down(x, 2) * (lane < 4)": lambda x: [*x[2:6], *[0] * (x.size - 4)],
    "sub_group_scan_inclusive_add(x)": np.cumsum,
    "sub_group_scan_exclusive_max(x)": lambda x: exclusive(np.maximum.accumulate(x), -(2**31)),
    "sub_group_ballot(x > 0).x": lambda x: word(ballot(x > 0)),
    "sub_group_ballot(x > 0).y": lambda x: word(ballot(x > 0) >> 32),
    "x & 1 ? sub_group_ballot(x > 0).x : 0": lambda x: (x & 1) * word(ballot(x & 1 & (x > 0))),
    "sub_group_ballot_exclusive_scan(sub_group_ballot(x > 0))": lambda x: exclusive(np.cumsum(x > 0), 0),
    "sub_group_ballot_find_msb(get_sub_group_ge_mask())": lambda x: x.size - 1,
    "sub_group_inverse_ballot(sub_group_ballot(x > 0))": lambda x: x > 0,
    "(shared[i] = x, sub_group_barrier(CLK_LOCAL_MEM_FENCE), shared[i - lane + 5])": lambda x: x[5],
}  # fmt: skip


@pytest.mark.parametrize(("where", "size"), [*[(each, 32) for each in TARGETS], ("cpu", 64)])
def test_sub_groups(where, size):
    values = np.random.default_rng(0).integers(-50, 50, 2 * size - 16, np.int32)
    attribute = f"__attribute__((intel_reqd_sub_group_size({size})))" * (size != 32)
    for text, found in run(list(OF_SUB_GROUP), values, where, attribute).items():
        parts = [np.broadcast_to(OF_SUB_GROUP[text](x), x.size) for x in np.split(values, [size])]
        assert found.tolist() == np.concatenate(parts).tolist(), text


@pytest.mark.parametrize("where", ["cpu", "cuda", "gfx1100"])
def test_work_groups_and_dot_products(where):
    x = np.random.default_rng(1).integers(-(2**20), 2**20, 80, np.int32)
    signed, unsigned = (x.view(kind).reshape(-1, 4).astype(int) for kind in ("i1", "u1"))
    expected = {
        "work_group_reduce_add(x)": x.sum(), "work_group_any(x == in[70])": 1,
        "work_group_all(x != in[70])": 0, "work_group_broadcast((float)x, 41)": x[41],
        "work_group_scan_exclusive_add(x)": exclusive(x.cumsum(), 0),
        "work_group_scan_inclusive_min((long)x)": np.minimum.accumulate(x),
        "get_num_sub_groups() * 100 + get_sub_group_id()": 300 + np.arange(80) // 32,
        "dot(as_char4(x), as_uchar4(x))": (signed * unsigned).sum(1),
        "dot_4x8packed_uu_uint(x, x)": (unsigned * unsigned).sum(1),
        "dot_acc_sat_4x8packed_ss_int(x, x, INT_MAX - 9000)": np.minimum((signed**2).sum(1) - 9000, 0) + 2**31 - 1,
    }  # fmt: skip
    for text, found in run(list(expected), x, where).items():
        assert found.tolist() == np.broadcast_to(expected[text], 80).tolist(), text


LOCKS = {
    "while (atomic_cmpxchg(lock, 0, 1));": "atomic_xchg(lock, 0);",
    "while (atomic_flag_test_and_set_explicit(lock, memory_order_acquire));": "atomic_flag_clear(lock);",
    "int seen = 0; while (!atomic_compare_exchange_weak(lock, &seen, 1)) seen = 0;": "atomic_store(lock, 0);",
    "int ticket = atomic_inc(lock); while (lock[1] != ticket);": "atomic_inc(lock + 1);",
}  # fmt: skip


@pytest.mark.parametrize("where", TARGETS[:2])
@pytest.mark.parametrize("take", LOCKS)
def test_a_spin_lock_makes_progress(take, where):
    source = f"""kernel void k(volatile global int *lock, volatile global int *count) {{
        {take} *count += 1; mem_fence(CLK_GLOBAL_MEM_FENCE); {LOCKS[take]} }}"""
    count = np.zeros(1, np.int32)
    built(source, where, "-cl-std=CL3.0").k(128, 32, np.zeros(2, np.int32), count)
    assert count[0] == 128


def test_nvidia_polls_by_volatile_loads():
    """With a plain load, ptxas lets a warp's waiting lanes starve the one whose turn it is."""
    source = """int peek(volatile global int *p) { return *p; }
        kernel void k(global int *lock) { int own = atomic_inc(lock); while (peek(lock + 1) != own); }"""
    assert b"ld.volatile" in compiled(str(translate(Source(source))), "sm_90", "isa")[1]


def test_c11_atomics():
    source = """kernel void k(global atomic_int *n, global atomic_float *sum) {
        local atomic_uint most;
        int i = get_global_id(0);
        if (get_local_id(0) == 0) atomic_init(&most, 0);
        work_group_barrier(CLK_LOCAL_MEM_FENCE, memory_scope_work_group);
        atomic_fetch_max_explicit(&most, i, memory_order_relaxed, memory_scope_work_group);
        atomic_fetch_sub(n, i);
        float seen = atomic_load_explicit(sum, memory_order_relaxed);
        while (!atomic_compare_exchange_strong_explicit(
            sum, &seen, seen + 0.5f, memory_order_acq_rel, memory_order_relaxed));
        atomic_work_item_fence(CLK_LOCAL_MEM_FENCE, memory_order_release, memory_scope_device);
        work_group_barrier(CLK_LOCAL_MEM_FENCE);
        if (get_local_id(0) == 0) atomic_fetch_add(n + 1, atomic_load(&most));
    }"""
    n, total = np.zeros(2, np.int32), np.zeros(1, np.float32)
    Program(source).build("-cl-std=CL2.0").k(64, 32, n, total)
    assert (n.tolist(), total[0]) == ([-2016, 31 + 63], 32)
