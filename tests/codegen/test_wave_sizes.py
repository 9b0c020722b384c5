"""The wave size of a kernel that states none."""

import numpy as np
import pytest

import pymlir
from tests.codegen.processors import launch


@pytest.mark.parametrize("lane", ["arith.remui %t, %c32 : index", "gpu.lane_id", None])
def test_a_reduction_beside_ids_that_are_divided_by_32(lane):
    body = f"""%x = arith.index_cast %t : index to i32
      %c0 = arith.constant 0 : index
      %c32 = arith.constant 32 : index
      %sum = gpu.subgroup_reduce add %x : (i32) -> i32
      %warp = arith.divui %t, %c32 : index
      %lane = {lane or "arith.constant 0 : index"}
      %is_first = arith.cmpi eq, %lane, %c0 : index
      scf.if %is_first {{ memref.store %sum, %out[%warp] : memref<2xi32> }}"""
    text, out = launch("%out: memref<2xi32>", body), np.zeros(2, np.int32)
    if lane is None:
        with pytest.raises(pymlir.MLIRError, match="may mean a wave of 32 or of 64"):
            pymlir.compile(text)
    pymlir.compile(text, wave_size=None if lane else 32).f(out)
    assert (out == np.arange(64).reshape(2, 32).sum(1)).all()
