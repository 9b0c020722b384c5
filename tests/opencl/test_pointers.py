"""Pointers whose buffer is not known until run time."""

import numpy as np
import pytest

from pymlir import MLIRError
from pymlir.opencl import Program


@pytest.fixture(scope="module")
def program():
    return Program("""
kernel void compare(global int *a, global int *b, global long *out, int n) {
    global int *p = n > 1 ? out[0] ? b : 0 : a + n;
    out[0] = p == b; out[1] = p < b; out[2] = p == 0;
}
kernel void null(global int *a, int n) { global int *p = n ? a : 0; p[get_global_id(0)] = 1; }
kernel void keep(global int *a, global ulong *kept) { *kept = (ulong)a; }
kernel void stale(global int *a, global ulong *kept) { *a = *(global int *)*kept; }
""").build()


def test_comparisons_see_that_two_arguments_are_one_array(program):
    array = np.zeros(4, np.int32)
    for n, expected in enumerate([[0, 1, 0], [1, 0, 0], [0, 1, 1]]):
        program.compare(1, 1, array, array[1:], out := np.zeros(3, np.int64), n)
        assert out.tolist() == expected


def test_a_pointer_as_an_integer_is_its_address():
    source = """kernel void k(global int *a, global int *b, global int *c, global long *out) {
      ulong p = (ulong)(a + 1), q = as_ulong(b);
      out[0] = p == q; out[1] = q - (uintptr_t)a; out[2] = (size_t)b % 16;
      out[3] = *(global int *)((q + 15) & ~15UL);
      ++*(global int *)((out[0] ? (ulong)c : p) + 4);
      union { global int *pointer; ulong bits; } both = {c};
      out[4] = *(global int *)both.bits; out[5] = !(global int *)(p - q);
    }"""
    a, c, out = np.arange(8, dtype=np.int32), np.int32([7, 8]), np.zeros(6, np.int64)
    Program(source).build().k(1, 1, a, a[1:], c, out)
    assert out.tolist() == [1, 4, 4, 4, 7, 1] and c.tolist() == [7, 9]


def test_a_null_or_stray_pointer_is_out_of_bounds(program):
    array, kept = np.zeros(16, np.int32), np.zeros(1, np.uint64)
    with pytest.raises(MLIRError, match=r":6:\d+: error: this access is out of bounds"):
        program.null(16, 16, array, 0)
    assert not array.any()
    program.null(16, 16, array, 1)
    assert array.all()
    program.keep(1, 1, array, kept)
    with pytest.raises(MLIRError, match="out of bounds"):
        program.stale(1, 1, array, kept)


def test_a_struct_may_have_a_pointer_that_only_the_host_uses():
    source = """typedef struct Node { global struct Node *next; int value; } Node;
    kernel void k(global Node *nodes) { nodes[1] = nodes[0]; nodes[1].value++; }"""
    kernel = Program(source).build().k
    kernel(1, 1, nodes := np.array([(2**46, 7), (0, 0)], kernel.arg_dtypes[0]))
    assert nodes.tolist() == [(2**46, 7), (2**46, 8)]


def test_a_pointer_at_program_scope_leads_only_to_what_lasts():
    source = """global int table[] = {5, 6}, *cursor = table;
    kernel void next(global int *out) { *out = *cursor++; }"""
    kernel, out = Program(source).build("-cl-std=CL2.0").next, np.zeros(2, np.int32)
    kernel(1, 1, out), kernel(1, 1, out[1:])
    assert out.tolist() == [5, 6]
    with pytest.raises(MLIRError, match="'cursor' may keep a pointer to 'a'"):
        Program(source + "kernel void keep(global int *a) { cursor = a; }").build("-cl-std=CL2.0")
