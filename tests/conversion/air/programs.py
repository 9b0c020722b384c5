"""AIR programs written briefly, and run on one target."""

import re

import numpy as np
import pytest

import pymlir
from pymlir.dialects import air, gpu
from pymlir.ir import constant_int
from pymlir.ir.source import Source
from pymlir.syntax import parse_source
from tests.codegen import processors

_ELEMENTS = {f"int{n}": f"i{n}" for n in (8, 16, 32)} | {f"float{n}": f"f{n}" for n in (16, 32, 64)}


def numbers(*shape, dtype=np.int32):
    return np.random.default_rng(sum(shape)).integers(1, 100, shape).astype(dtype)


def zeros(*shape, dtype=np.int32):
    return np.zeros(shape, dtype)


def type_of(value):
    if isinstance(value, int):
        return "index"
    return f"memref<{''.join(f'{n}x' for n in value.shape)}{_ELEMENTS[value.dtype.name]}>"


def program(body, top="", types=None, **arguments):
    """The text of @f, whose arguments are these arrays and numbers.

    The body may use outer values in any level, and %c7 and %i7 for an index and an i32. It leaves
    out the types of memory accesses; `alloc 4xi32, 2` allocates, and `!x` is the type of %x.
    """
    types = {name: type_of(value) for name, value in arguments.items()} | (types or {})
    signature = ", ".join(f"%{name}: {types[name]}" for name in arguments)
    body = re.sub(r"= alloc (.*)", r"= memref.alloc() : memref<\1>", body)
    types |= dict(re.findall(r"%(\w+) = memref.alloc\(.*\) : (.*)", body))
    body = re.sub(r"(memref\.(?:load|store) .*?%(\w+)\[.*\])", r"\1 : !\2", body)
    body = re.sub(r"(%\w+)\[\*\]", r"\1[] [] []", body)
    body = re.sub(
        r"\bdma (.*?\(%(\w+)\[.*\], %(\w+)\[.*)", r"air.dma_memcpy_nd \1 : (!\2, !\3)", body
    )
    body = re.sub(r"\b(put|get) (.*?\(%(\w+)\[.*)", r"air.channel.\1 \2 : (!\3)", body)
    head = [f"!{name} = {type}" for name, type in types.items()]
    constants = [
        f"%{kind}{n} = arith.constant {n} : {'index' if kind == 'c' else 'i32'}"
        for kind, n in sorted(set(re.findall(r"%([ci])(\d+)\b", body)))
    ]
    lines = [*head, top, f"func.func @f({signature}) {{", *constants, body, "return", "}"]
    module = parse_source(Source("\n".join(lines)), pymlir.Context())
    for level in module.walk(air.Hierarchy, post_order=True):
        level.isolate()
    return str(module)


def lowered(text, wave_size=64):
    return pymlir.parse(text).run(f"air-to-rocdl{{wave-size={wave_size} arguments=apart}}")


def block_size(text, wave_size=64):
    [launch] = lowered(text, wave_size).walk(gpu.Launch)
    return constant_int(launch.block_x)


def run(where, module, name, *arguments, wave_size=64):
    if where.startswith("gfx"):
        processors.emulator()
        _need_a_bare_launch(pymlir.parse(str(module)), wave_size)
    processors.run(where, str(module), name, *arguments, wave_size=wave_size)


def _need_a_bare_launch(module, wave_size):
    """The emulator runs one kernel on the function's arguments, and no host code."""
    launches = list(
        module.run(f"air-to-rocdl{{wave-size={wave_size} arguments=apart}}").walk(gpu.Launch)
    )
    for launch in launches:
        is_bare = all(op is launch or op.is_constant for op in launch.block.ops[:-1])
        if len(launches) > 1 or not is_bare or launch.parent_op.name != "func.func":
            pytest.skip("the emulator does not run host code")
        if any(constant_int(each) is None for each in launch.operands):
            pytest.skip("the emulator needs a constant grid")


def check_on(where, body, expected, top="", wave_size=64, types=None, paths=("",), **arguments):
    """Run the program, and compare the named arrays. On the CPU, once after each of `paths`."""
    text = program(body, top, types, **arguments)
    for path in paths if where == "cpu" else [""]:
        module = lowered(text, wave_size) if path == "air-to-rocdl" else pymlir.parse(text)
        if path not in ("", "air-to-rocdl"):
            module.run(path)
        given = {k: v if isinstance(v, int) else v.copy() for k, v in arguments.items()}
        run(where, module, "f", *given.values(), wave_size=wave_size)
        for name, wanted in expected.items():
            np.testing.assert_array_equal(given[name], wanted, f"{name}, after '{path}'")
    return text
