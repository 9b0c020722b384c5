"""The program of a helper process: it runs LLVM on each job that comes from standard input.

It is run by its path and imports nothing of pymlir, so that it starts quickly.
"""

from __future__ import annotations

import marshal
import os
import sys
import threading
from collections.abc import Sequence
from typing import Any

REPLY = b"\0pymlir reply\n"
"""The line that parts a reply from what LLVM printed before it."""
_STACK_BYTES = 1 << 29


def _emit(
    binding: Any, source: str, machine: Sequence[Any], output: str, libraries: Sequence[bytes | str]
) -> bytes:
    triple, chip, features, level, _, slp = machine
    target = binding.Target.from_triple(triple).create_target_machine(
        chip, features, opt=level, reloc="pic", codemodel="small"
    )
    target.set_asm_verbosity(True)
    module = binding.parse_assembly(source, context := binding.create_context())
    module.triple, module.data_layout = triple, str(target.target_data)
    if libraries:
        _link(binding, context, module, libraries)
    module.verify()
    tuning = binding.create_pipeline_tuning_options(speed_level=level)
    tuning.slp_vectorization = slp
    builder = binding.create_pass_builder(target, tuning)
    builder.getModulePassManager().run(module, builder)
    try:
        if output == "object":
            return bytes(target.emit_object(module))
        return str(module if output == "llvm" else target.emit_assembly(module)).encode()
    finally:
        builder.close()
        module.close()


def _link(binding: Any, context: Any, module: Any, libraries: Sequence[bytes | str]) -> None:
    """Link in the libraries, privately, so that what is not used goes away."""

    def definitions() -> list[Any]:
        return [v for v in (*module.functions, *module.global_variables) if not v.is_declaration]

    own = {value.name for value in definitions()}
    for given in libraries:
        parse = binding.parse_assembly if isinstance(given, str) else binding.parse_bitcode
        library = parse(given, context)
        library.triple, library.data_layout = module.triple, module.data_layout
        module.link_in(library)
    for value in definitions():
        if value.name not in own and not value.name.startswith("llvm."):
            value.visibility, value.linkage = "default", "internal"


def _answer(binding: Any, options: Sequence[str], job: Sequence[Any]) -> None:
    """Reply with the output as bytes, or with a failure as text."""
    reply: bytes | str
    try:
        for option in options:
            binding.set_option("", option)
        reply = _emit(binding, *job)
    except Exception as error:
        reply = str(error).strip() or type(error).__name__
    sys.stdout.buffer.writelines([b"\n", REPLY, marshal.dumps(reply)])
    sys.stdout.buffer.flush()


def _serve() -> None:
    from llvmlite import binding

    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.initialize_native_asmparser()
    threading.stack_size(_STACK_BYTES)
    # Jobs run on another thread, so that this one sees at once when the parent has gone.
    while size := int.from_bytes(sys.stdin.buffer.read(8), "little"):
        request = marshal.loads(sys.stdin.buffer.read(size))
        threading.Thread(target=_answer, args=(binding, *request)).start()


if __name__ == "__main__":
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))
    sys.path += sys.argv[1:]
    try:
        _serve()
    except Exception as error:
        print(f"error: {error}", file=sys.stderr, flush=True)
    os._exit(0)
