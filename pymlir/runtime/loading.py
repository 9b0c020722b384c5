"""Host code as functions that can be called."""

from __future__ import annotations

from collections.abc import Mapping

from pymlir.codegen.cpu.failures import FAIL
from pymlir.codegen.cpu.launches import LAUNCHER
from pymlir.codegen.cpu.symbols import is_in_c_library
from pymlir.driver.artifact import HostCode, Runtime
from pymlir.ir import MLIRError
from pymlir.runtime import native
from pymlir.runtime.device import Device
from pymlir.runtime.helpers import find_helper, handler_for


def runtime_of(device: Device) -> Runtime:
    def has_helper(name: str) -> bool:
        if name in device.symbols:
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
    ) -> None:
        failures, variables = code.failures, {} if variables is None else variables

        def fail(number: int, *details: int) -> None:
            raise MLIRError(failures[number].message.format(*details), failures[number].site)

        for name, site in code.externals.items():
            if name not in device.symbols and not is_in_c_library(name):
                cause = f"@{name} is not defined, by the module, the runtime or the C library"
                raise MLIRError(cause, site)
        handlers = [
            launchers.get(function.sym_name)
            or handler_for(find_helper(function.sym_name, device) or fail, function, site)
            for function, site in code.helpers
        ]
        exports = [*code.entries.values(), *code.constructors, *code.defined_variables]
        imports = {name: variables[name] for name in code.imported_variables}
        imports |= {name: device.symbols[name] for name in code.externals.keys() & device.symbols}
        imports |= records
        self._library = library = native.Library(
            code.source, exports, imports, handlers, code.images
        )
        self.addresses = {name: library[symbol] for name, symbol in code.entries.items()}
        variables |= {name: library[name] for name in code.defined_variables}
        self.constructors = [library[symbol] for symbol in code.constructors]
