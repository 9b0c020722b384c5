"""The functions that a module may declare and the runtime defines, in Python."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from importlib import import_module
from inspect import signature
from typing import Any

from pymlir.driver.artifact import Signature
from pymlir.driver.signatures import RANK_CALLS
from pymlir.ir import MLIRError, Site
from pymlir.runtime import intel_helpers, native, runner_utils
from pymlir.runtime.device import Device
from pymlir.runtime.mgpu import calls_for
from pymlir.runtime.values import decode, encode, words_at

Helper = Callable[..., Any]
"""It takes and gives numbers, with pointers as integers and memrefs spread out.

It may be called on any thread. An exception unwinds the compiled code and reaches its caller.
"""

_MODULES = {"pymlir_async_": "pymlir.runtime.air_tasks"}
"""Modules whose functions are helpers, by the prefix of the names."""


def find_helper(name: str, device: Device) -> Helper | None:
    if name.startswith(RANK_CALLS):
        return getattr(import_module("pymlir.runtime.ranks.calls").calls_for(device), name, None)
    if name.startswith(("mgpu", "pymlir_gpu_")):
        return getattr(calls_for(device), name, None)
    for prefix, module in _MODULES.items():
        if name.startswith(prefix):
            return getattr(import_module(module), name, None)
    return runner_utils.HELPERS.get(name) or intel_helpers.HELPERS.get(name)


def handler_for(helper: Helper, declaration: Signature, site: Site) -> native.Handler:
    inputs, outputs = declaration.inputs, declaration.outputs
    try:
        signature(helper).bind(*inputs)
    except TypeError as error:
        cause = f"@{declaration.name} is not declared as the runtime defines it: {error}"
        raise MLIRError(cause, declaration.site) from None

    def handle(arguments: int, results: int) -> None:
        try:
            result = helper(*map(decode, words_at(arguments, len(inputs)), inputs))
            if outputs:
                data = encode(result or 0, outputs[0])
                ctypes.memmove(words_at(results, 1)[0], data, len(data))
        except MLIRError as error:
            raise error.at(site) from None

    return handle
