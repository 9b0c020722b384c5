"""OpenCL C built for a real target or for an emulated one."""

import numpy as np

from pymlir.frontend.opencl import translate
from pymlir.ir import Source
from pymlir.opencl import LocalMemory, Program
from tests.codegen.processors import compiled, device, emulator, fields


def built(source, where, options=None):
    """Skips the test where the target is absent."""
    if where.startswith("gfx"):
        return Emulated(source, where)
    device(where)
    return Program(source, where).build(options)


def _passed(argument):
    if isinstance(argument, LocalMemory):
        return 0
    return argument.ravel() if isinstance(argument, np.ndarray) else argument


class Emulated:
    """As a built program. Local memory is one argument at most."""

    def __init__(self, source, chip):
        self.run = emulator().run
        self.binary = compiled(str(translate(Source(source))), chip)[1]

    def __getattr__(self, name):
        def launch(items, block, *arguments, images=()):
            local = sum(each.size for each in arguments if isinstance(each, LocalMemory))
            values = *map(_passed, arguments), 0, 0, 0, len(items), *images
            given = [field for each in values for field in fields(each)]
            self.run(self.binary, name, np.floor_divide(items, block).tolist(), block, given, local)

        return launch
