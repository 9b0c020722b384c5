"""The air dialect's syntax, verifiers and canonical forms."""

import pytest

from tests.support import opt, refused, upstream_opt

EVERY_OP = """\
module {
  air.channel @c [1, 2] {broadcast_shape = [4, 2], depth = 2 : i64}
  func.func @f(%arg0: memref<8x8xf32>, %arg1: index, %arg2: memref<?xindex>) {
    %0 = air.wait_all async
    %1 = air.universe.alloc(%arg1)
    air.rank universe(%1) (%arg3) in (%arg4=%arg1) args(%arg5=%arg0, %arg6=%arg2) : memref<8x8xf32>, memref<?xindex> {
      %3 = air.translate %arg5, %arg3, %arg4, %arg6 : memref<8x8xf32>, memref<?xindex>
      air.dma_memcpy_nd (%arg5[] [] [], %3[] [] []) {src_rank = 0 : i64} : (memref<8x8xf32>, memref<8x8xf32>)
    }
    %2 = air.launch @l async [%0] (%arg3, %arg4) in (%arg5=%arg1, %arg6=%arg1) args(%arg7=%arg0) : memref<8x8xf32> attributes {id = 1 : i32} {
      %3 = air.channel.put async  @c[%arg3, %arg4] (%arg7[%arg3, 0] [2, 2] [8, 1]) dest(%arg3) : (memref<8x8xf32>)
      air.segment @s unroll(%arg8) in (%arg9=%arg5) args(%arg10=%arg7) : memref<8x8xf32> {
        %async_token, %results = air.execute -> (memref<4xf32, 1>) {
          %alloc = memref.alloc() : memref<4xf32, 1>
          air.execute_terminator %alloc : memref<4xf32, 1>
        }
        %4 = air.dma_memcpy_nd async [%async_token] (%results[] [] [], %arg10[%arg8, 1] [2] [8]) {pad_after = array<i32: 1>, pad_before = array<i32: 1>} : (memref<4xf32, 1>, memref<8x8xf32>)
        air.herd @h [%4] tile (%arg11, %arg12) in (%arg13=%arg9, %arg14=%arg9) args(%arg15=%results) : memref<4xf32, 1> attributes {link_with = "k.o"} {
          air.channel.get  @c[%arg11, %arg12] (%arg15[] [] []) : (memref<4xf32, 1>)
          %5 = air.custom @op async operands (%arg15) : memref<4xf32, 1>
        }
      }
    }
    air.wait_all [%0, %2]
    return
  }
}"""


def test_every_op_prints_as_it_is_written():
    assert opt(EVERY_OP) == EVERY_OP


def test_the_generic_form_goes_through_upstream_and_back():
    assert opt(upstream_opt(opt(EVERY_OP, generic=True))) == EVERY_OP


def function(body, top=""):
    return f"""{top}
    func.func @f(%a: memref<4x8xf32>, %b: memref<4x8xf32>, %n: index, %t: !air.async.token) {{
      {body}
      return
    }}"""


def dma(windows, attributes="", head=""):
    return f"{head or 'air.dma_memcpy_nd'} ({windows}) {attributes} : (memref<4x8xf32>, memref<4x8xf32>)"


WHOLE = "%a[] [] [], %b[] [] []"
PUT = "air.channel.put @c[{}] (%a[] [] []) : (memref<4x8xf32>)"


@pytest.mark.parametrize(
    ("other", "usual"),
    [
        ("air.launch sync () in () args() { air.launch_terminator }", "air.launch () in () { }"),
        ("air.launch { }", "air.launch () in () { }"),
        ("air.segment unroll() in () { }", "air.segment { }"),
        ('air.herd tile () in () attributes {sym_name = "h"} { }', "air.herd @h tile () in () { }"),
        ('%0 = "air.wait_all"() : () -> !air.token', "%0 = air.wait_all async []"),
    ],
)
def test_other_spellings_are_read(other, usual):
    assert opt(function(other)) == opt(function(usual))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("air.herd tile (%x, %y) in (%s=%n) { }", "2 coordinates, but 1 sizes"),
        ("air.herd tile (%x) in (%s=%n) { %0 = arith.addi %n, %x : index }", "outside the region"),
        ("air.launch () in () { air.herd_terminator }", "air.launch_terminator"),
        ("air.segment { air.rank () in () { } }", "cannot be nested"),
        ("%0, %1 = air.execute -> (f32) { air.execute_terminator %n : index }", "must yield"),
        ("air.wait_all [%n]", "air.async.token"),
        (dma("%a[0] [4, 8] [1], %b[] [] []"), "same number of dimensions"),
        (dma(WHOLE, "{pad_before = array<i32: 1>}"), "together"),
        (dma(WHOLE, "{pad_before = array<i32: -1>, pad_after = array<i32: 0>}"), "negative"),
        (dma(WHOLE, "{dst_rank = 1}"), "enclosing air.rank"),
        (f"scf.for %i = %n to %n step %n {{ {PUT.format('%i')} }}", "induction variable"),
    ],
)
def test_a_wrong_op_is_refused(body, message):
    refused(function(body), message)


@pytest.mark.parametrize(
    ("channel", "message"),
    [
        ("[0]", "at least 1"),
        ("[2] {depth = 0}", "depth must be at least 1"),
        ('[2] {depth = "two"}', "integers"),
        ("[2] {broadcast_shape = [4]}", "cannot broadcast a size of 2 to 4"),
        ("[1] {broadcast_shape = [2, 2]}", "rank"),
        ('[] {channel_type = "pigeon"}', "unsupported channel_type"),
        ('[] {channel_type = "gpu_symmetric_heap"}', "enclosing air.rank"),
        ('[] {channel_type = "npu_dma_packet", packet_ids = [1, 1]}', "distinct"),
    ],
)
def test_a_wrong_channel_is_refused(channel, message):
    refused(function(PUT.format(""), f"air.channel @c {channel}"), message)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "%c = arith.constant 2 : index\n" + dma("%a[%c, 0] [%c] [1], %b[%n, 0] [%c] [1]"),
            dma("%a[2, 0] [2] [1], %b[%n, 0] [2] [1]"),
        ),
        (dma("%a[0, 0] [4, 8] [8, 1], %b[%n] [1, 32] [7, 1]"), dma(WHOLE)),
        (dma("%a[0, 0] [8, 4] [1, 8], %b[1] [32] [1]"),) * 2,
        (dma("%a[] [] [], %a[] [] []", head="air.dma_memcpy_nd [%t]"), "air.wait_all [%t]"),
        ("%0 = air.wait_all async\n air.wait_all [%0, %t, %t]", "air.wait_all [%t]"),
        ("%0 = air.wait_all async [%t]\n air.wait_all [%0]", "air.wait_all [%t]"),
        ("air.launch () in () args(%x=%a) : memref<4x8xf32> { }", "air.launch () in () { }"),
    ],
)
def test_canonical_forms(before, after):
    assert opt(function(before), "canonicalize") == opt(function(after))
