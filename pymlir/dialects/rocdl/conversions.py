"""Conversions to and from packed floats of 4, 6 and 8 bits."""

from __future__ import annotations

from pymlir.dialects.rocdl.base import each_of, row
from pymlir.ods import Pure

_EIGHT, _SIX = "bf8 fp8", "bf6 fp6"
_SCALED = "src:{} scale:f32"
_SEEDED = "src:{} seed:i32 scale:f32"


def _convert(names: str, signature: str, text: str = "operands") -> None:
    row(each_of("cvt.", names), signature, f"attr-dict {text} `:` type($res)", [Pure])


def _into(sources: str, selector: str) -> str:
    """The syntax of an op that replaces one part of `old`."""
    return f"{' `,` '.join('$' + name for name in sources.split())} `->` $old `[` ${selector} `]`"


def _part(selector: str) -> str:
    """The syntax of an op that reads one part of `src`."""
    return f"$src `[` ${selector} `]` `,` $scale"


_convert("pkrtz", "a:f32 b:f32 -> any")
_convert(each_of("f32.", _EIGHT), "src:i32 byteSel:#i32 -> any", "$src `[` $byteSel `]`")
_convert(each_of("pk.f32.", _EIGHT), "src:i32 wordSel:#bool -> any", "$src `[` $wordSel `]`")
_convert(
    each_of("pk.", _EIGHT, ".f32"),
    "a:f32 b:f32 old:i32 wordSel:#bool -> any",
    _into("a b", "wordSel"),
)
_convert(
    each_of("sr.", _EIGHT, ".f32"),
    "a:f32 b:i32 old:i32 byteSel:#i32 -> any",
    _into("a b", "byteSel"),
)
_convert(each_of("scalef32.2xpk16.", _SIX, ".f32"), "a:16xf32 b:16xf32 scale:f32 -> 6xi32")
_convert(
    each_of("scalef32.f32.", _EIGHT),
    "src:i32 scale:f32 srcSelIndex:#i32 -> f32",
    _part("srcSelIndex"),
)
_convert(
    each_of("scalef32.f16.", _EIGHT),
    "old:2xf16 src:i32 scale:f32 srcSelIndex:#i32 dstLoHiSel:#bool -> 2xf16",
    _part("srcSelIndex") + " `->` $old `[` $dstLoHiSel `]`",
)

for _wide in ("f16", "bf16", "f32"):
    # Whole vectors: how many numbers, their narrow formats, and the words that hold those.
    for _count, _narrow, _packed in ((8, _EIGHT, "2xi32"), (8, "fp4", "i32"), (16, _SIX, "3xi32")):
        _vector = f"{_count}x{_wide}"
        _convert(
            each_of(f"scale.pk{_count}.{_wide}.", _narrow),
            f"src:{_packed} scale:i32 scaleSel:#i32 -> {_vector}",
            "$src `,` $scale `[` $scaleSel `]`",
        )
        for _mode, _inputs in (("", _SCALED), ("sr.", _SEEDED)):
            _convert(
                each_of(f"scalef32.{_mode}pk{_count}.", _narrow, f".{_wide}"),
                f"{_inputs.format(_vector)} -> {_packed}",
            )
    _convert(each_of(f"scalef32.pk32.{_wide}.", _SIX), f"src:6xi32 scale:f32 -> 32x{_wide}")
    for _mode, _inputs in (("", _SCALED), ("sr.", _SEEDED))[_wide == "f32" :]:
        _convert(
            each_of(f"scalef32.{_mode}pk32.", _SIX, f".{_wide}"),
            f"{_inputs.format(f'32x{_wide}')} -> 6xi32",
        )

    # One or two numbers, from or into a part of a word.
    _two, _sources = (f"src:2x{_wide}", "src") if _wide != "f32" else ("a:f32 b:f32", "a b")
    for _narrow, _selector, _kind in (
        (_EIGHT, "srcLoHiSel", "bool"),
        ("fp4", "srcSelIndex", "i32"),
    ):
        _convert(
            each_of(f"scalef32.pk.{_wide}.", _narrow),
            f"src:i32 scale:f32 {_selector}:#{_kind} -> 2x{_wide}",
            _part(_selector),
        )
    for _narrow, _word, _selector, _kind in (
        (_EIGHT, "2xi16", "dstLoHiSel", "bool"),
        ("fp4", "i32", "dstSelIndex", "i32"),
    ):
        _convert(
            each_of("scalef32.pk.", _narrow, f".{_wide}"),
            f"old:{_word} {_two} scale:f32 {_selector}:#{_kind} -> {_word}",
            _into(f"{_sources} scale", _selector),
        )
    for _narrow, _source in ((_EIGHT, _wide), ("pk.fp4", f"2x{_wide}")):
        _convert(
            each_of("scalef32.sr.", _narrow, f".{_wide}"),
            f"old:i32 {_SEEDED.format(_source)} dstSelIndex:#i32 -> i32",
            _into("src seed scale", "dstSelIndex"),
        )
