"""Writes a module: its functions, globals and flags."""

from __future__ import annotations

from typing import Any

from pymlir.codegen.llvm_ir import intrinsics  # noqa: F401  (adds its rule)
from pymlir.codegen.llvm_ir.attributes import (
    calling_convention,
    function_attributes,
    kernel_metadata,
    parameter_attributes,
)
from pymlir.codegen.llvm_ir.body import Body, label
from pymlir.codegen.llvm_ir.constants import ZERO, Constants, global_name
from pymlir.codegen.llvm_ir.images import Image, image_of
from pymlir.codegen.llvm_ir.instructions import RULES
from pymlir.codegen.llvm_ir.metadata import Metadata
from pymlir.codegen.llvm_ir.types import TypeTexts
from pymlir.dialects import llvm
from pymlir.dialects.llvm.functions import words
from pymlir.dialects.llvm.globals import Structors
from pymlir.ir import IntegerAttr, MLIRError, Operation, StringAttr, Symbols, symbol_name
from pymlir.ir.strings import quote

_LAYOUT = "e-i64:64-i128:128"
"""Accesses get their alignment as the text is read, and LLVM's own default for i64 is 4 bytes."""
_APART = frozenset(("builtin.module", "gpu.module", "gpu.binary"))
"""Compiled on their own."""
_WORDS: dict[type, str] = {
    llvm.Undef: "undef",
    llvm.Poison: "poison",
    llvm.Zero: ZERO,
    llvm.NoneToken: "none",
}


def translate(module: Operation, images: dict[str, Image] | None = None) -> str:
    """LLVM IR for a `builtin.module` or `gpu.module` that holds the llvm dialect and its kin.

    Given `images`, large globals are only declared, and their bytes go there for the loader.
    """
    return ModuleWriter(module, images).write()


class ModuleWriter:
    def __init__(self, module: Operation, images: dict[str, Image] | None) -> None:
        self.root, self._images = module, images
        self.types = TypeTexts()
        self.constants = Constants(self.types)
        self.metadata = Metadata()
        self._symbols = Symbols()
        self._texts: dict[tuple[Any, Any], str] = {}
        self._named: dict[str, list[str]] = {}
        self._structors: dict[str, list[str]] = {}

    def write(self) -> str:
        lines = []
        for op in self.root.regions[0].entry:
            try:
                lines += self._top_level(op)
            except MLIRError as error:
                raise error.at(op.site) from None
        for name, entries in self._structors.items():
            type = f"[{len(entries)} x {{ i32, ptr, ptr }}]"
            lines.append(f"@{name} = appending global {type} [{', '.join(entries)}]")
        lines += [f"!{name} = !{{{', '.join(nodes)}}}" for name, nodes in self._named.items()]
        definitions = self.types.definitions.values()
        return "\n".join([*self._header(), *definitions, *lines, *self.metadata.lines, ""])

    def _header(self) -> list[str]:
        given = {k: v.value for k, v in self.root.attributes.items() if isinstance(v, StringAttr)}
        lines = [f"target datalayout = {quote(given.get('llvm.data_layout') or _LAYOUT)}"]
        if "llvm.target_triple" in given:
            lines.append(f"target triple = {quote(given['llvm.target_triple'])}")
        assembly = self.root.attributes.get("llvm.module_asm")
        pieces = assembly.children() if assembly else ()
        return lines + [f"module asm {quote(e.value)}" for e in pieces if isinstance(e, StringAttr)]

    def constant(self, op: Operation) -> str | None:
        """The text of an op that is a constant, and so no instruction."""
        if isinstance(op, llvm.Constant):
            key = op.value, op.type
            if key not in self._texts:
                try:
                    self._texts[key] = self.constants.text(*key)
                except MLIRError as error:
                    raise error.at(op.site) from None
            return self._texts[key]
        if isinstance(op, llvm.AddressOf):
            return global_name(op.global_name)
        if isinstance(op, llvm.LocalEquivalent):
            return f"dso_local_equivalent {global_name(op.function_name)}"
        if isinstance(op, llvm.BlockAddress):
            return self._block_address(op.block_addr)
        return _WORDS.get(type(op))

    def _block_address(self, address: Any) -> str:
        function = self._symbols.lookup(self.root, address.function)
        assert isinstance(function, llvm.Func)
        tagged = next(op for op in function.walk(llvm.BlockTag) if op.tag is address.tag)
        number = next(n for n, block in enumerate(function.body.blocks) if block is tagged.block)
        return f"blockaddress({global_name(function.sym_name)}, {label(number)})"

    def _top_level(self, op: Operation) -> list[str]:
        if (name := symbol_name(op)) is not None and (not name or "\0" in name):
            raise op.error(f"has the name {quote(name)}, which LLVM IR cannot hold")
        match op:
            case llvm.Func():
                return self._function(op)
            case llvm.Global():
                return [self._global(op)]
            case llvm.Alias():
                target = self.constants.initializer(op.initializer.entry, self.constant)
                typed = f"{self.types[llvm.PointerType(op.addr_space)]} {target}"
                return [f"{self._head(op)} alias {self.types[op.alias_type]}, {typed}"]
            case llvm.IFunc():
                resolver = f"ptr {global_name(op.resolver)}"
                return [f"{self._head(op)} ifunc {self.types[op.i_func_type]}, {resolver}"]
            case llvm.Comdat():
                selectors = op.walk(llvm.ComdatSelector)
                return [f"${quote(each.sym_name)} = comdat {each.comdat}" for each in selectors]
            case Structors():
                self._add_structors(op)
            case llvm.ModuleFlags():
                self._add_flags(op)
            case llvm.LinkerOptions():
                node = self.metadata.node(*[f"!{quote(each)}" for each in op.options])
                self._named.setdefault("llvm.linker.options", []).append(node)
            case _ if op.name not in _APART:
                raise op.error(
                    "cannot be translated to LLVM IR; lower it to the llvm dialect first"
                )
        return []

    def _add_structors(self, op: Structors) -> None:
        for name, priority, data in zip(op.functions, op.priorities, op.data, strict=True):
            owner = self.constants.text(data, llvm.ptr)
            fields = f"i32 {priority}, ptr {global_name(name)}, ptr {owner}"
            entries = self._structors.setdefault(op.name.replace(".mlir", ""), [])
            entries.append(f"{{ i32, ptr, ptr }} {{ {fields} }}")

    def _add_flags(self, op: llvm.ModuleFlags) -> None:
        for flag in op.flags:
            if isinstance(flag.value, IntegerAttr | StringAttr):
                value = flag.value.value
                text = f"!{quote(value)}" if isinstance(value, str) else f"i32 {value}"
                behavior = flag.parameters["behavior"].syntax.to_number(flag.behavior)
                node = self.metadata.node(f"i32 {behavior}", f"!{quote(flag.key)}", text)
                self._named.setdefault("llvm.module.flags", []).append(node)

    @staticmethod
    def _linking(op: Any, is_declaration: bool = False) -> str:
        linkage = "" if op.linkage == "external" and not is_declaration else op.linkage
        return words(linkage, "dso_local" * op.dso_local, op.visibility)

    def _head(self, op: Any, is_declaration: bool = False) -> str:
        local = "thread_local" * ("thread_local_" in op.attributes)
        linking = self._linking(op, is_declaration) + words(local, op.unnamed_addr)
        return f"{global_name(op.sym_name)} ={linking}"

    @staticmethod
    def _placement(op: Any, alignment: int | None = None) -> list[str]:
        alignment = alignment or op.alignment
        parts = [f"section {quote(op.section)}"] if op.section else []
        parts += [f"comdat(${quote(op.comdat.leaf)})"] if op.comdat else []
        return parts + ([f"align {alignment}"] if alignment else [])

    def _global(self, op: llvm.Global) -> str:
        if (image := image_of(op)) is not None:
            return self._large_global(op, image)
        if op.initializer.blocks:
            value = self.constants.initializer(op.initializer.entry, self.constant)
        elif op.value is not None:
            value = self.constants.text(op.value, op.global_type)
        elif op.linkage in ("external", "extern_weak"):
            value = ""
        else:
            value = ZERO if op.linkage == "common" else "undef"
        text = self._head(op, not value) + self._storage(op, self.types[op.global_type], value)
        return ", ".join([text, *self._placement(op)])

    def _large_global(self, op: llvm.Global, image: Image) -> str:
        type = f"[{image.size} x i8]"
        if self._images is None or "thread_local_" in op.attributes or op.addr_space:
            text = self._head(op) + self._storage(op, type, image.literal())
            return ", ".join([text, *self._placement(op, image.alignment)])
        self._images[op.sym_name] = image
        head = f"{global_name(op.sym_name)} = external"
        return f"{head}{self._storage(op, type)}, align {image.alignment}"

    @staticmethod
    def _storage(op: llvm.Global, type: str, value: str = "") -> str:
        outside = "externally_initialized" * op.externally_initialized
        kind = "constant" if op.constant else "global"
        return words(f"addrspace({op.addr_space})", outside, kind, type, value)

    def _function(self, op: llvm.Func) -> list[str]:
        types, type, body = self.types, op.function_type, Body(self, op.body)
        inputs = [
            types[each] + parameter_attributes(types, attributes)
            for each, attributes in zip(type.inputs, op.argument_attributes, strict=True)
        ]
        for argument in op.body.arguments:
            inputs[argument.number] += f" {body.names[argument]}"
        output = "".join([parameter_attributes(types, each) for each in op.result_attributes])
        text = f"{self._linking(op)}{calling_convention(op)}{output} {types[type.output]} "
        text += f"{global_name(op.sym_name)}({', '.join(inputs + ['...'] * type.is_variadic)})"
        text += words(op.unnamed_addr) + function_attributes(op)
        text += words(*self._placement(op))
        if isinstance(collector := op.attributes.get("garbageCollector"), StringAttr):
            text += f" gc {quote(collector.value)}"
        if op.is_external:
            return [f"declare{text}"]
        if op.personality:
            text += f" personality ptr {global_name(op.personality)}"
        return [f"define{text}{kernel_metadata(op, self.metadata)} {{", *body.write(RULES), "}"]
