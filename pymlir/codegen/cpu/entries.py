"""The ways into and out of compiled code, in one form that needs no knowledge of the C ABI.

A call passes two arrays of pointers: one to the arguments, one to the places for the results.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

from pymlir.codegen.cpu.building import element_pointer
from pymlir.codegen.cpu.symbols import is_defined
from pymlir.dialects import llvm
from pymlir.ir import (
    IntegerAttr,
    MLIRError,
    Operation,
    Site,
    Symbols,
    Type,
    Value,
    at_end,
    before,
    i64,
)
from pymlir.ir.symbols import referenced_symbols
from pymlir.rewrite import Pass, option

DISPATCH = "pymlir.dispatch"
"""A %Dispatch of runtime/support.ll, which the loader supplies."""
_HELP = "pymlir.help"
_pointer = llvm.PointerType()
_USERS = llvm.Call, llvm.AddressOf


class CpuAddEntries(Pass, name="cpu-add-entries"):
    """Add the entries through which Python calls functions, and the exits to its helpers."""

    exports: tuple[str, ...] = ()
    result_counts: tuple[int, ...] = option(default=(), help="one for each export")
    direct_arguments: int = option(default=0, help="how many come in the second array")
    helpers: tuple[str, ...] = option(default=(), help="the declarations that Python defines")

    def run(self, root: Operation) -> None:
        functions = {op.sym_name: op for op in root.regions[0].entry if isinstance(op, llvm.Func)}
        if unknown := {*self.exports, *self.helpers} - functions.keys():
            raise MLIRError(f"there is no llvm.func @{min(unknown)}")
        constructors = _take_constructors(root)
        _define_as_helpers(root, [functions[name] for name in self.helpers])
        for function in functions.values():
            if not function.is_external:
                function.linkage = "internal"
        counts = dict(zip(self.exports, self.result_counts, strict=False))
        self.symbols = {name: f"pymlir.entry.{n}" for n, name in enumerate(self.exports)}
        for name, symbol in self.symbols.items():
            add_entry(functions[name], symbol, counts.get(name, 0), self.direct_arguments)
        self.constructors = [f"pymlir.constructor.{n}" for n in range(len(constructors))]
        for name, symbol in zip(constructors, self.constructors, strict=True):
            add_entry(functions[name], symbol, 0, 0)


def external_uses(module: Operation) -> dict[llvm.Func | llvm.Global, Site]:
    """The symbols that the module uses and does not define, each with its first use."""
    table, found = Symbols().table(module), dict[llvm.Func | llvm.Global, Site]()
    for op in module.walk():
        for reference in referenced_symbols(op) if isinstance(op, _USERS) else ():
            function = table.get(reference.root)
            if isinstance(function, llvm.Func | llvm.Global) and not is_defined(function):
                if not reference.root.startswith("llvm."):
                    found.setdefault(function, op.site)
    return found


def _take_constructors(module: Operation) -> list[str]:
    found: list[tuple[int, str]] = []
    for op in module.regions[0].entry:
        if isinstance(op, llvm.GlobalCtors):
            found += zip(op.priorities, op.functions, strict=True)
            op.erase()
    return [name for _, name in sorted(found, key=lambda pair: pair[0])]


def _call(name: str, arguments: Sequence[Value], results: Sequence[Type]) -> Sequence[Value]:
    return llvm.Call(name, arguments, result_types=results).results


def _slot(array: Value, position: int) -> Value:
    return llvm.Load(element_pointer(array, position, _pointer), type=_pointer)


def add_entry(function: llvm.Func, symbol: str, result_count: int, direct_arguments: int) -> None:
    """Add a way to call `function`. Its last `direct_arguments` are in the second array."""
    assert function.block is not None
    function.no_inline = not function.always_inline  # Or LLVM would optimise it twice.
    with at_end(function.block, function.site):
        entry = llvm.Func(symbol, llvm.FuncType(llvm.VoidType(), [_pointer] * 2))
    with at_end(entry.body.add_block([_pointer] * 2), function.site):
        arguments, results = entry.body.arguments
        count = len(function.input_types) - direct_arguments
        places = [_slot(arguments, each) for each in range(count)]
        places += [element_pointer(results, each, i64) for each in range(direct_arguments)]
        pairs = zip(places, function.input_types, strict=True)
        loaded = [llvm.Load(place, alignment=1, type=type) for place, type in pairs]
        outcome = _call(function.sym_name, loaded, function.output_types)
        if result_count > 1:
            outcome = [llvm.ExtractValue(outcome[0], [each]) for each in range(result_count)]
        for position, value in enumerate(outcome):
            llvm.Store(value, _slot(results, position), alignment=1)
        llvm.Return()


def stack_slots(types: Sequence[Type]) -> tuple[Value, list[Value]]:
    """An array of pointers to a new slot for each type, and those slots."""
    array = llvm.Alloca(llvm.Constant(IntegerAttr(len(types)), type=i64), _pointer, type=_pointer)
    one = llvm.Constant(IntegerAttr(1), type=i64)
    places: list[Value] = [llvm.Alloca(one, type, type=_pointer) for type in types]
    for position, place in enumerate(places):
        llvm.Store(place, element_pointer(array, position, _pointer))
    return array, places


def _define_as_helpers(module: Operation, declarations: Sequence[llvm.Func]) -> None:
    """Give each declaration a body that calls the helper at its position in `DISPATCH`."""
    with at_end(module.regions[0].entry, module.site):
        llvm.Global(DISPATCH, i64, linkage="external")
        llvm.Func(_HELP, llvm.FuncType(llvm.VoidType(), [_pointer, i64, _pointer, _pointer]))

    def define(function: llvm.Func, number: Value, given: Sequence[Value]) -> None:
        arguments, places = stack_slots(function.input_types)
        for value, place in zip(given, places, strict=True):
            llvm.Store(value, place)
        results, places = stack_slots(function.output_types)
        _call(_HELP, [llvm.AddressOf(DISPATCH, type=_pointer), number, arguments, results], [])
        llvm.Return(*[llvm.Load(places[0], type=type) for type in function.output_types])

    bodies = SharedBodies(_HELP, define)
    for number, function in enumerate(declarations):
        bodies.forward(function, partial(llvm.Constant, IntegerAttr(number), type=i64))


class SharedBodies:
    """Functions of one type that differ in one value call one body, which `define` builds."""

    def __init__(
        self, prefix: str, define: Callable[[llvm.Func, Value, Sequence[Value]], None]
    ) -> None:
        self._prefix, self._define = prefix, define
        self._bodies: dict[Type, llvm.Func] = {}

    def forward(self, function: llvm.Func, own_value: Callable[[], Value]) -> None:
        type = function.function_type
        with at_end(function.body.add_block(type.inputs), function.site):
            arguments = [own_value(), *function.body.arguments]
            if (shared := self._bodies.get(type)) is None:
                inputs = [each.type for each in arguments]
                with before(function):
                    name = f"{self._prefix}.{len(self._bodies)}"
                    shared = self._bodies[type] = llvm.Func(
                        name, llvm.FuncType(type.output, inputs)
                    )
                shared.no_inline, shared.linkage = True, "internal"
                with at_end(shared.body.add_block(inputs), function.site):
                    self._define(function, shared.body.arguments[0], shared.body.arguments[1:])
            llvm.Return(*_call(shared.sym_name, arguments, function.output_types))
