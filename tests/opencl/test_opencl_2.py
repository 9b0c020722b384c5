"""What OpenCL C 2.0 adds: generic pointers, variables at program scope, and uneven groups."""

import numpy as np
import pytest

from pymlir import MLIRError
from pymlir.opencl import LocalMemory, Program
from pymlir.tools import cc
from tests.codegen.xevm.kernels import validate
from tests.opencl.programs import built

TARGETS = ["cpu", "cuda"]


@pytest.mark.parametrize("where", TARGETS)
def test_generic_pointers(where):
    source = """
    int space(int *p) { return !!to_global(p) + 2 * !!to_local(p) + 3 * !!to_private(p); }
    kernel void k(global int *out) {
        local int shared[16];
        int i = get_local_id(0), own = 300;
        shared[i] = 200; out[i] = 100;
        int *places[] = {out + i, shared + i, &own};
        generic int *p = places[i % 3];
        *p += space(p);
        *(global int *)places[0] = *p + 10 * space(&own);
    }"""
    built(source, where, "-cl-std=CL2.0").k(16, 16, out := np.zeros(16, np.int32))
    assert out.tolist() == ([131, 232, 333] * 6)[:16]
    with pytest.raises(MLIRError, match="address spaces differ"):
        Program("kernel void k(global int *a) { int *p = a; }").build()


@pytest.mark.parametrize("where", TARGETS)
def test_variables_outlast_every_kind_of_launch(where):
    source = """atomic_int total = ATOMIC_VAR_INIT(5);
    int next(void) { static int calls; return ++calls; }
    kernel void add(global int *a, global int *b) { b[0] = a[0]; atomic_fetch_add(&total, get_local_size(0)); }
    kernel void show(global int *out) { next(); out[0] = atomic_load(&total); out[1] = next(); }"""
    program, out = built(source, where, "-cl-std=CL3.0"), np.zeros(2, np.int32)
    program.add(4, 2, out, out.copy())
    program.add(3, 2, out, out)
    program.show(1, 1, out)
    program.show(1, 1, out, global_offset=1)
    assert out.tolist() == [5 + 8 + 5, 4]


@pytest.mark.parametrize("where", TARGETS)
def test_uneven_groups(where):
    names = "group_id local_id local_size enqueued_local_size num_groups global_size global_offset"
    answers = ", ".join(f"get_{name}({axis})" for name in names.split() for axis in (0, 1))
    source = f"""kernel void k(global int16 *out) {{
        int16 mine = (int16)({answers}, get_global_id(0), work_group_reduce_add(1));
        out[get_global_linear_id()] = mine; }}"""
    out = np.zeros((5, 7, 16), np.int32)
    built(source, where, "-cl-std=CL2.0").k((7, 5), (4, 2), out, global_offset=(3, 1))
    for y, x in np.ndindex(5, 7):
        w, h = 4 - (x > 3), 2 - (y > 3)
        assert out[y, x].tolist() == [
            x // 4,
            y // 2,
            x % 4,
            y % 2,
            w,
            h,
            4,
            2,
            2,
            3,
            7,
            5,
            3,
            1,
            x + 3,
            w * h,
        ]
    with pytest.raises(MLIRError, match="does not divide"):
        Program(source).build("-cl-std=CL2.0 -cl-uniform-work-group-size").k(7, 4, out)


def test_fields_and_local_memory_are_checked():
    source = """typedef struct { int a; float2 b[2]; } S;
    kernel void k(global S *s, local int *a, local int *b) { a[s->a] = 1; b[0] = 2; s->a = a[0]; }"""
    kernel = Program(source).build().k
    good, rooms = np.zeros(1, kernel.arg_dtypes[0]), [LocalMemory(128)] * 2
    kernel(1, 1, good, *rooms)
    assert good["a"][0] == 1
    with pytest.raises(MLIRError, match="structured dtype"):
        kernel(1, 1, np.zeros(1, [("a", "i4"), ("gap", "i4"), ("b", "4i4")]), *rooms)
    good["a"] = 32
    with pytest.raises(MLIRError, match="out of bounds"):
        kernel(1, 1, good, *rooms)


def test_command_takes_the_version_and_any_case_of_suffix(tmp_path):
    (source := tmp_path / "K.CL").write_bytes(
        b"// Old line ends.\rkernel void k(global float *x, local float *p) {\r"
        b"float *q = p; *q = *x; work_group_barrier(CLK_LOCAL_MEM_FENCE); *x = q[1]; }\r"
    )
    flags = ["-cl-std=CL3.0", "--gpu-arch", "pvc", "--emit", "binary"]
    assert cc.main([str(source), *flags, "-o", str(tmp_path / "k.spv")]) == 0
    validate((tmp_path / "k.spv").read_bytes())
