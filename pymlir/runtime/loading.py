"""Host code as functions that can be called."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from functools import cache

from pymlir.codegen.cpu.failures import FAIL
from pymlir.codegen.cpu.launches import LAUNCHER
from pymlir.codegen.cpu.symbols import address_in, c_library, is_in_c_library
from pymlir.driver.artifact import HostCode, Runtime
from pymlir.ir import MLIRError
from pymlir.runtime import native
from pymlir.runtime.device import Device
from pymlir.runtime.helpers import find_helper, handler_for


@cache
def _open(path: str) -> ctypes.CDLL:
    try:
        return ctypes.CDLL(path)
    except OSError as error:
        raise MLIRError(f"cannot load a library: {error}") from None


def _provided(name: str, device: Device, libraries: Sequence[str]) -> int | None:
    """The address of a function of the device's or of the caller's, but not of the C library's."""
    in_c_library = address_in(c_library(), name)
    found = [address_in(_open(path), name) for path in libraries]
    return device.symbols.get(name) or next((at for at in found if at and at != in_c_library), None)


def runtime_of(device: Device, libraries: Sequence[str] = ()) -> Runtime:
    for path in libraries:
        _open(path)

    def has_helper(name: str) -> bool:
        if _provided(name, device, libraries):
            return False
        return name == FAIL or name.startswith(LAUNCHER) or find_helper(name, device) is not None

    return Runtime(device.compile, has_helper, bool(device.symbols))


class Loaded:
    """Host code in this process. `addresses` has the entry of each exported function.

    Code that is given the same `variables` shares the globals of one name. The first to have a
    global holds it, and must outlive the others. The caller is to run the `constructors`.
    """

    def __init__(
        self,
        code: HostCode,
        device: Device,
        launchers: Mapping[str, native.Handler] = {},
        variables: dict[str, int] | None = None,
        records: Mapping[str, int] = {},
        libraries: Sequence[str] = (),
    ) -> None:
        failures, variables = code.failures, {} if variables is None else variables

        def fail(number: int, *details: int) -> None:
            raise MLIRError(failures[number].message.format(*details), failures[number].site)

        imports = {name: variables[name] for name in code.imported_variables} | dict(records)
        for name, site in code.externals.items():
            if address := _provided(name, device, libraries):
                imports[name] = address
            elif name not in imports and not is_in_c_library(name):
                cause = f"@{name} is not defined, by the module, the runtime or the C library"
                raise MLIRError(cause, site).note("--shared-libs, or libraries=, names others")
        handlers = [
            launchers.get(function.name)
            or handler_for(find_helper(function.name, device) or fail, function, site)
            for function, site in code.helpers
        ]
        self.helpers = {function.name: n for n, (function, _) in enumerate(code.helpers)}
        exports = [*code.entries.values(), *code.constructors, *code.defined_variables]
        self.library = library = native.Library(
            code.source, exports, imports, handlers, code.images
        )
        self.addresses = {name: library[symbol] for name, symbol in code.entries.items()}
        variables |= {name: library[name] for name in code.defined_variables}
        self.constructors = [library[symbol] for symbol in code.constructors]
