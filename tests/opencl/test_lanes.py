"""Short vectors, structs and guessed strides under SIMD, beside one work-item at a time."""

import numpy as np
import pytest

from pymlir.opencl import Program

BODIES = [
    # Whole vectors in adjacent lanes, in some lanes, and far apart.
    """float4 sum = 0;
    for (int j = i; j < 75; j += n) sum += in4[j].wzyx * (float4)(1, 2, sum.x, 4);
    if (i % 3) out4[i] = sum; else out4[i].s2 = in4[(i * 7) % 50][i & 3];""",
    """float3 v = vload3(i, in); int3 big = v > 4; v[i % 3] = as_uchar4(big.x).y;
    vstore3(select(v, -v, big), i, out); vstore2(in4[63 - i].lo, 96 + i, out);""",
    # Strides that are right only for some gangs.
    """out[i] = in[clamp(i - 3, 0, 40)] + in[i % 24] + in[2 * (i % 40) + 1];
    if (in[i] > 2) out[64 + 3 * i] = in[4 * i + 2];""",
    # A struct through branches, loops and a barrier, and a union.
    """struct { int count; float sum; char last; } s = {0}, t;
    union { float f; short h[2]; } u = {in[i]};
    for (int j = 0; j < 5; j++) {
        t = s;
        if (in[i + j] > 4) { s.count++; continue; }
        while (s.sum < in[j] + i) s.sum += 3;
        s.last = t.count;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    out4[i] = (float4)(s.count, s.sum, s.last + t.sum, u.h[1]);""",
    # Bytes read as words, a subscript that is the same in most gangs, and an offset in bytes.
    """uchar key[8] = {i, 2, in[i], 4, 5, i + n};
    for (int j = 0; j < 3; j++) { if (in[j + i] > 3) ((ushort *)key)[1] += 300; key[7] ^= i; }
    global float *row = (global float *)((global char *)in + 8L * n + (long)n * n / 8);
    out4[i] = (float4)(((uint *)key)[0] >> 12, *(long *)key >> 44, in[i / (n - 8)], row[i - n]);""",
    # Rows of their own lengths, where lanes do not pay.
    "for (int j = 4 * i; j < 4 * i + in[i]; j++) out[i] += in[(int)in[j]];",
]


@pytest.mark.parametrize(
    "body", BODIES, ids=["float4", "float3", "guesses", "struct", "punning", "sparse"]
)
def test_a_gang_does_what_its_work_items_would(body):
    source = f"""kernel void k(global float *in, global float *out, int n) {{
        global float4 *in4 = (global float4 *)in, *out4 = (global float4 *)out;
        int i = get_group_id(0) * get_local_size(0) + get_local_id(0); {body} }}"""
    given = np.random.default_rng(0).integers(0, 9, 300).astype(np.float32)
    alone, together = np.zeros((2, 320), np.float32)
    Program(source).build().k(64, 1, given, alone, 32)
    Program(source, check="float3" not in body).build().k(64, 32, given, together, 32)
    assert alone.any() and together.tolist() == alone.tolist()


@pytest.mark.parametrize("offset", [0, 2**31 - 16, 2**41])
def test_an_id_that_wraps_as_an_int(offset):
    source = """kernel void k(global long *out, int n) {
        int i = get_global_id(0) + n;
        if (i >= 0 && i < 40) out[i] = get_global_id(0);
    }"""
    kernel = Program(source).build().k
    for n in (3, -(2**31) + 7):
        kernel(32, 32, out := np.full(40, -1), n, global_offset=offset)
        owners = {(id + n) % 2**32: id for id in range(offset, offset + 32)}
        assert out.tolist() == [owners.get(i, -1) for i in range(40)]
