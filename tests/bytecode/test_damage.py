"""A damaged file gets a located error or is read, and nothing else. PYMLIR_FUZZ sets the count."""

import os
import random

import pytest

import pymlir
from pymlir.bytecode import write_bytecode
from pymlir.syntax import print_op
from tests.bytecode.samples import SAMPLES

COUNT = int(os.environ.get("PYMLIR_FUZZ", 300))
HUGE = b"\0" + b"\xff" * 7 + b"\x7f"
HLO = """sdy.mesh @m = <["x"=1]>
func.func @f(%x: tensor<2x2xf32>) {
  %p = stablehlo.dot_general %x, %x, contracting_dims = [1] x [0]
    : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return
}"""


def written(text):
    return write_bytecode(pymlir.parse(text, allow_unregistered=True))


def mutated(data, rng):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 1, 2, 5])):
        at, other = rng.randrange(4, len(data)), rng.randrange(len(data))
        match rng.randrange(8):
            case 0:
                data[at : at + len(HUGE)] = HUGE
            case 1:
                data[at : at + rng.randrange(3)] = rng.randbytes(rng.randrange(3))
            case 2:
                data[at] = data[other]
            case 3 | 4:
                data[at] = (data[at] + rng.choice([-4, -2, 2, 4])) % 256
            case _:
                data[at] ^= 1 << rng.randrange(8)
    return bytes(data)


def is_refused(data):
    try:
        module = pymlir.parse(data, allow_unregistered=True)
    except pymlir.MLIRError as error:
        assert error.diagnostic.site is not None and "error: " in str(error)
        return True
    str(module)
    again = pymlir.parse(write_bytecode(module), allow_unregistered=True)
    assert print_op(again, generic=True) == print_op(module, generic=True)
    return False


@pytest.mark.parametrize("text", [*SAMPLES.values(), HLO], ids=[*SAMPLES, "stablehlo"])
def test_mutations(text):
    data, rng = written(text), random.Random(0)
    assert sum(is_refused(mutated(data, rng)) for _ in range(COUNT)) > COUNT / 3


def test_a_file_cut_anywhere_says_so():
    data = written(SAMPLES["ops"])
    for size in range(4, len(data)):
        with pytest.raises(pymlir.MLIRError, match=f"<bytes>:0:{size}: error: .* cut short"):
            pymlir.parse(data[:size])


def test_a_later_version_is_named():
    with pytest.raises(pymlir.MLIRError, match="version 7 is newer"):
        pymlir.parse(b"ML\xefR\x0f")
