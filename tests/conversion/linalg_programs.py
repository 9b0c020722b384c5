"""Functions of one linalg op, and running them whole, host code included, on any processor."""

import ctypes
import re
from functools import partial

import ml_dtypes
import numpy as np

import pymlir
from pymlir.chips import find_chip
from pymlir.codegen.cpu.machine import host_chip
from pymlir.dialects import gpu
from pymlir.driver import flow
from pymlir.runtime import register_target
from pymlir.runtime.cpu import CPU
from pymlir.transforms.gpu.buffer_loads import AMDGPUUseBufferLoads
from tests.codegen.processors import device, emulator

bfloat16 = ml_dtypes.bfloat16
RNG = np.random.default_rng(0)


def random(*shape, dtype="float32"):
    scale = 50 if np.dtype(dtype).kind == "i" else 1
    return np.asarray(RNG.standard_normal(shape) * scale).astype(dtype)


def memref(array, dynamic=False):
    shape = "".join("?x" if dynamic else f"{n}x" for n in array.shape)
    element = re.sub("loat|nt", "", array.dtype.name).replace("bool", "i1")
    if array.flags.c_contiguous:
        return f"memref<{shape}{element}>"
    strides = ", ".join("?" if dynamic else str(n // array.itemsize) for n in array.strides)
    return f"memref<{shape}{element}, strided<[{strides}], offset: ?>>"


def function(op, arrays, dynamic=False, body="", outputs=1):
    """`op ins(...) outs(...) body`, on arguments like `arrays`, of which the last are written."""
    types = {f"%a{n}": memref(each, dynamic) for n, each in enumerate(arrays)}

    def clause(keyword, names):
        listed = f"{', '.join(names)} : {', '.join(types[name] for name in names)}"
        return f"{keyword}({listed})" if names else ""

    operands = clause("ins", [*types][:-outputs]) + clause(" outs", [*types][-outputs:])
    signature = ", ".join(map(": ".join, types.items()))
    return f"func.func @f({signature}) {{\n{op} {operands} {body}\nreturn }}"


def indexing_maps(spelling):
    """From "mk,kn,mn"; the loops are in alphabetical order."""
    loops = ", ".join(sorted(set(spelling) - {","}))
    maps = [f"affine_map<({loops}) -> ({', '.join(each)})>" for each in spelling.split(",")]
    return f"indexing_maps = [{', '.join(maps)}]"


def generic(spelling):
    """The loops that the last operand lacks are reductions."""
    kept = spelling.split(",")[-1]
    loops = sorted(set(spelling) - {","})
    kinds = ", ".join('"parallel"' if loop in kept else '"reduction"' for loop in loops)
    return f"linalg.generic {{{indexing_maps(spelling)}, iterator_types = [{kinds}]}}"


def operands(spelling, dtype="float32", **sizes):
    return [random(*[sizes[loop] for loop in each], dtype=dtype) for each in spelling.split(",")]


class Simulated(CPU):
    """The CPU, on the kernels that a GPU would get: tuned, and with its matrix instructions."""

    has_host_memory = False

    def __init__(self, chip):
        self.name = self.chip = chip

    def record_of_chip(self):
        return find_chip(self.chip)

    def compile(self, kernels, options, check):
        flow.tune_kernels(kernels, options)
        if options.chip.has_buffer_loads:
            AMDGPUUseBufferLoads(chip=options.chip).run(kernels)
        return super().compile(kernels, options._replace(chip=host_chip()), check)


class Emulated(Simulated):
    """An AMD GPU, for kernels whose arguments are memrefs and indices."""

    def __init__(self, chip):
        super().__init__(chip)
        self.buffers = {}

    def allocate(self, size, host_shared=False):
        buffer = np.zeros(max(size, 1), np.uint8)
        self.buffers[buffer.ctypes.data] = buffer
        return buffer.ctypes.data

    def free(self, address):
        del self.buffers[address]

    def compile(self, kernels, options, check):
        (kernel,) = kernels.walk(gpu.Func)
        words = sum(
            3 + 2 * each.rank if hasattr(each, "rank") else 1 for each in kernel.input_types
        )
        return flow.compile_kernels(kernels, options), words

    def load(self, binary):
        return binary

    def kernel(self, module, name):
        return *module, name

    def launch(self, kernel, grid, block, shared_bytes, parameters):
        binary, count, name = kernel
        places = (ctypes.c_void_p * count).from_address(parameters)
        words = [ctypes.c_int64.from_address(place).value for place in places]
        emulator().run(binary, name, grid, block, list(map(self.pointed_to, words)))

    def pointed_to(self, word):
        """The rest of a buffer, if the word is an address within one."""
        inside = (b[word - at :] for at, b in self.buffers.items() if 0 <= word - at < len(b))
        return next(inside, word)


for chip in ("sm_80", "sm_90a", "gfx942", "gfx950", "gfx1100"):
    register_target(f"simulated-{chip}", partial(Simulated, chip))
for chip in ("gfx90a", "gfx942", "gfx950", "gfx1100", "gfx1201"):
    register_target(f"emulated-{chip}", partial(Emulated, chip))


def compile_for(where, text, **options):
    """`where` is a target, or a chip to emulate. Skips the test without it."""
    if where.startswith("gfx"):
        emulator()
        where = f"emulated-{where}"
    device(where)
    return pymlir.compile(text, where, **options)
