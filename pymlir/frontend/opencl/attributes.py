"""`__attribute__` and `#pragma pack`: each is honoured, known to be harmless, or refused."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from pycparser import c_ast

from pymlir.frontend.opencl.tokens import Token, closing
from pymlir.ir import MLIRError

Attributes = dict[str, list[Any]]
"""The arguments of each attribute, by its name without underscores."""

PACK = "pragma pack"
"""The attribute of a record that stands under `#pragma pack`."""
_HONOURED = """aligned packed vector_size ext_vector_type overloadable reqd_work_group_size
    reqd_sub_group_size intel_reqd_sub_group_size""".split()
# Hints, and promises that a correct program keeps anyway.
_HARMLESS = re.compile(
    r"""always_inline|noinline|gnu_inline|flatten|artificial|hot|cold|optnone|optimize|minsize
      | const|pure|convergent|noduplicate|nothrow|noreturn|leaf|malloc|nonnull|returns_nonnull
      | unused|maybe_unused|used|deprecated|warn_unused_result|format|fallthrough|nodebug|annotate
      | visibility|weak|internal_linkage|may_alias|noescape|align_value|assume_aligned|endian|nosvm
      | vec_type_hint|work_group_size_hint|opencl_unroll_hint|max_constant_size|sub_group_uniform
      | max_work_group_size|max_global_work_dim|num_simd_work_items|num_compute_units
      | amdgpu_\w+|xcl_\w+|qcom_max_concurrent_subgroups|qcom_wave_pair_mode""",
    re.VERBOSE,
)


def read_attributes(
    tokens: Sequence[Token], parse: Callable[[Sequence[Token]], list[Any]]
) -> Attributes:
    """Those between the double parentheses of one `__attribute__`."""
    attributes: Attributes = {}
    at = 0
    while at < len(tokens):
        token, inside = tokens[at], tokens[:0]
        name, at = token.value.strip("_"), at + 1
        if at < len(tokens) and tokens[at].value == "(":
            end = closing(tokens, at)
            inside, at = tokens[at + 1 : end], end + 1
        if name in _HONOURED:
            if not inside and name not in ("aligned", "packed", "overloadable"):
                raise MLIRError(f"the attribute '{name}' needs an argument", token.site)
            arguments = parse(inside) if inside else [c_ast.Constant("number", "16")]
            merge(attributes, {name.removeprefix("intel_"): arguments})
        elif name == "qcom_reqd_sub_group_size" and [each.value for each in inside] == ['"half"']:
            attributes["reqd_sub_group_size"] = [c_ast.Constant("number", "64")]  # Adreno's.
        elif name != "," and not _HARMLESS.fullmatch(name):
            raise MLIRError(f"the attribute '{name}' is not supported", token.site)
    return attributes


def merge(attributes: Attributes, others: Attributes) -> None:
    """Of several alignments, the largest counts, so all are kept."""
    for name, arguments in others.items():
        attributes[name] = attributes.get(name, []) * (name == "aligned") + arguments


class Packing:
    """The largest alignment of a member that `#pragma pack` allows; 0 for any."""

    def __init__(self) -> None:
        self.limit = 0
        self._stack: list[tuple[str, int]] = []

    def obey(self, pragma: Token) -> None:
        text = "".join(pragma.value.split())
        if not re.match(r"pack\b", text):
            return
        match = re.fullmatch(
            r"pack\((?:(push|pop|show)(?:,([^\W\d]\w*))?,?)?(0|1|2|4|8|16)?\)", text
        )
        if not match:
            raise MLIRError("'#pragma pack' takes push or pop, and 1, 2, 4, 8 or 16", pragma.site)
        action, name, limit = match.groups()
        if action == "push":
            self._stack.append((name, self.limit))
        elif action == "pop":
            found = [at for at, each in enumerate(self._stack) if name in (None, each[0])]
            if found:
                self.limit = self._stack[found[-1]][1]
                del self._stack[found[-1] :]
        if limit or not action:
            self.limit = int(limit or 0)
