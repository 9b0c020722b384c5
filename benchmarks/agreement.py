"""How often pymlir agrees with mlir-opt-22, on the chunks of any .mlir files that mlir-opt accepts.

    python benchmarks/agreement.py llvm-project/mlir/test/Dialect/SCF --checks custom print cse

A check is one of those below, or a pass as in a pipeline. A pass is judged on the chunks that
upstream's changes, and must give the same IR.
"""

import argparse
import os
import random
import re
import subprocess
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pymlir
from pymlir.bytecode import write_bytecode
from pymlir.ir import handle_diagnostics
from pymlir.ir.registry import bundled_dialect_names
from pymlir.syntax import print_op

UPSTREAM = ["mlir-opt-22", "--allow-unregistered-dialect", "--mlir-disable-threading"]
GENERIC = "--mlir-print-op-generic"
SEPARATOR = "// -----\n"
BATCH = 100
TYPES = ["i1", "i32", "i64", "index", "f16", "f32"]


def split(text):
    return re.split(r"(?m)^// -----.*\n", text)


def run_upstream(text, *flags):
    """A few inputs make it run for ever or fill the memory, and a few crash it."""
    command = ["prlimit", "--cpu=5", "--core=0", f"--data={2**30}", *UPSTREAM, *flags]
    quick = {**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"}
    return subprocess.run(
        command, input=text, capture_output=True, encoding="utf-8", errors="replace", env=quick
    )


def upstream(texts, *flags):
    """What mlir-opt prints for each text, or "" where it refuses one. One process takes many."""
    if len(texts) <= BATCH:
        joined = SEPARATOR.join(f"{text}\n" for text in texts)
        done = run_upstream(joined, "--split-input-file", *flags)
        parts = split(done.stdout)
        if done.returncode in (0, 1) and len(parts) == len(texts):
            return [part.strip() for part in parts]
        if len(texts) <= 1:
            return [""] * len(texts)
    cut = BATCH if len(texts) > BATCH else len(texts) // 2  # Bisect for the one that crashes it.
    return upstream(texts[:cut], *flags) + upstream(texts[cut:], *flags)


def ours(text, *passes, generic=False):
    try:
        with handle_diagnostics(lambda diagnostic: None):
            module = pymlir.parse(text, allow_unregistered=True).run(*passes)
    except pymlir.MLIRError:
        return ""
    return print_op(module, generic=generic, assume_verified=True).strip()


class Chunk(NamedTuple):
    """A part of a file, and upstream's two ways of printing it."""

    name: str
    source: str
    custom: str
    generic: str

    def is_readable(self, dialects):
        """Whether ops of other dialects have only the generic form, here and as printed."""
        names = set(re.findall(r'"(\w+\.[\w.]+)"\(', self.generic))
        quoted = [f'"{name}"(' for name in names if name.partition(".")[0] not in dialects]
        spellings = self.source, self.custom
        return all(text.count(op) >= self.generic.count(op) for op in quoted for text in spellings)


@cache
def chunks_in(path, every=1):
    files = sorted(path.rglob("*.mlir")) if path.is_dir() else [path]
    parts = {
        f"{file} chunk {number}": part
        for file in files
        for number, part in enumerate(split(file.read_text(errors="replace")))
    }
    names, sources = list(parts)[::every], list(parts.values())[::every]
    chunks = map(Chunk, names, sources, upstream(sources), upstream(sources, GENERIC))
    return [each for each in chunks if each.generic]


def _same_ir(chunks, texts, wanted):
    """Upstream reads our text back, so that the spelling does not count."""
    reread = upstream(texts, GENERIC)
    rows = zip(chunks, texts, reread, wanted, strict=True)
    return {chunk.name: bool(text) and right in (text, again) for chunk, text, again, right in rows}


def generic(chunks):
    """Upstream's generic text goes through with nothing lost."""
    wanted = [each.generic for each in chunks]
    return _same_ir(chunks, [ours(text, generic=True) for text in wanted], wanted)


def custom(chunks):
    """The source is read, and what is printed means the same."""
    return _same_ir(chunks, [ours(e.source) for e in chunks], [e.generic for e in chunks])


def printed(chunks):
    """The printed text is upstream's, byte for byte."""
    return {each.name: ours(each.source) == each.custom for each in chunks}


def _with_a_slip(text):
    """One type, size or value changed, or one line lost."""
    chance = random.Random(text)
    values = re.findall(r"%\w+", text)
    choices = {
        rf"\b({'|'.join(TYPES)})\b": TYPES,
        r"(?<=[<x])\d+(?=x)": ["3", "?"],
        r"%\w+(?=[,)\]]| :)": values,
        r"(?m)^ +[^{}\n]+\n": [""],
    }
    spots = [(found, new) for old, new in choices.items() for found in re.finditer(old, text)]
    if not spots:
        return text
    found, new = chance.choice(spots)
    return text[: found.start()] + chance.choice(new) + text[found.end() :]


def reject(chunks):
    """After one slip, a chunk is refused just where upstream refuses it."""
    slipped = [_with_a_slip(each.custom) for each in chunks]
    rows = zip(chunks, slipped, upstream(slipped), strict=True)
    return {chunk.name: bool(ours(text)) == bool(theirs) for chunk, text, theirs in rows}


def _upstream_alone(data, flag):
    """mlir-opt does not split bytecode, so each file takes a process."""
    return subprocess.run([*UPSTREAM, flag], input=data, capture_output=True).stdout


def _our_bytecode(text):
    try:
        return write_bytecode(pymlir.parse(text, allow_unregistered=True))
    except pymlir.MLIRError:
        return b"refused"


def bytecode(chunks):
    """Each side reads the other's bytecode, where upstream reads its own."""

    def read_by_upstream(data):
        return _upstream_alone(data, GENERIC).decode(errors="replace").strip()

    theirs = [_upstream_alone(each.source.encode(), "--emit-bytecode") for each in chunks]
    wanted = [each.generic for each in chunks]
    read = _same_ir(chunks, [ours(data, generic=True) for data in theirs], wanted)
    written = _same_ir(chunks, [read_by_upstream(_our_bytecode(e.source)) for e in chunks], wanted)
    return {
        chunk.name: agrees
        for chunk, data in zip(chunks, theirs, strict=True)
        if (agrees := read[chunk.name] and written[chunk.name])
        or read_by_upstream(data) == chunk.generic
    }


def after_pass(chunks, step):
    flag = "--" + step.replace("{", "=", 1).removesuffix("}")
    if "(" in step or "," in step.partition("{")[0]:
        flag = f"--pass-pipeline=builtin.module({step})"
    after = upstream([each.source for each in chunks], flag)
    changed = [
        (e, text) for e, text in zip(chunks, after, strict=True) if text not in ("", e.custom)
    ]
    # Read back as ours will be, since parsing simplifies affine maps.
    reread = upstream([text for _, text in changed], GENERIC)
    wanted = {chunk: text for (chunk, _), text in zip(changed, reread, strict=True) if text}
    return _same_ir(wanted, [ours(each.source, step) for each in wanted], wanted.values())


CHECKS = {
    "generic": generic,
    "custom": custom,
    "print": printed,
    "reject": reject,
    "bytecode": bytecode,
}


def judge(check, paths, every=1):
    """Whether pymlir agrees, by the name of each chunk that the check applies to."""
    chunks = [each for path in paths for each in chunks_in(path, every)]
    dialects = bundled_dialect_names()
    chunks = [each for each in chunks if check == "generic" or each.is_readable(dialects)]
    return CHECKS[check](chunks) if check in CHECKS else after_pass(chunks, check)


def main():
    listed = "\n".join(f"{name:10}{check.__doc__}" for name, check in CHECKS.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=listed, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("paths", nargs="+", type=Path, help=".mlir files, or folders of them")
    parser.add_argument("--checks", nargs="+", default=list(CHECKS))
    parser.add_argument("--list", action="store_true", help="name the chunks that differ")
    options = parser.parse_args()
    for check in options.checks:
        verdicts = judge(check, options.paths)
        differing = [name for name, agrees in verdicts.items() if not agrees]
        print(f"{check}: {len(verdicts) - len(differing)} of {len(verdicts)}")
        for name in differing if options.list else ():
            print(f"  {name}")


if __name__ == "__main__":
    main()
