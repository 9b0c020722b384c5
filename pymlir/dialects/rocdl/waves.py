"""Ids, barriers, scheduling, exchanges between lanes, and memory."""

from __future__ import annotations

from typing import Any

from pymlir.dialects.llvm.intrinsics import WithParameterAttributes
from pymlir.dialects.llvm.metadata import Aliasing
from pymlir.dialects.rocdl.base import each_of, row
from pymlir.ir import VectorType, i32
from pymlir.ods import AllTypesMatch, Pure, Reads, Writes
from pymlir.syntax import Parser, Printer

_TYPED = "attr-dict `:` type($res)"
_POINTER = "attr-dict `:` qualified(type($ptr))"
_SHORT_POINTER = "attr-dict `:` type($ptr)"

row(
    each_of("workitem.id. workgroup.id. workgroup.dim. grid.dim. cluster.id.", "x y z")
    + " wavefrontsize",
    "range:#range? -> any", f"(`range` $range^)? {_TYPED}", [Pure],
)  # fmt: skip
row(
    "cos exp exp2 log rcp sin sqrt tanh", "arg:float -> float",
    "$arg type($arg) attr-dict `->` type($res)", [Pure],
)  # fmt: skip
row(
    "fmed3", "a:floats b:floats c:floats -> floats", f"operands {_TYPED}",
    [Pure, AllTypesMatch("res", "a", "b", "c")],
)  # fmt: skip

# Barriers, waits and hints for the scheduler.
row("barrier s.barrier", "", "attr-dict")
row("s.barrier.signal", "id:#i32", "`id` `=` $id attr-dict")
row("s.barrier.leave s.barrier.wait", "id:#i16", "`id` `=` $id attr-dict")
row("s.barrier.signal.isfirst", "id:#i32 -> i1", "`id` `=` $id attr-dict `->` type($res)")
row("s.get.barrier.state", "id:#i32 -> i32", "`id` `=` $id attr-dict `->` type($res)")
row("s.get.named.barrier.state", "ptr:lds -> i32", f"$ptr {_POINTER} `->` type($res)")
row("s.barrier.join s.wakeup.barrier", "ptr:lds", f"$ptr {_POINTER}")
row(
    "s.barrier.init s.barrier.signal.var", "ptr:lds memberCnt:#i32",
    f"$ptr `member_cnt` `=` $memberCnt {_POINTER}",
)  # fmt: skip
row("s.nop", "count:#i16", "attr-dict $count")
row("s.sleep", "count:#i32", "attr-dict $count")
row("s.waitcnt", "bitfield:#i32", "attr-dict $bitfield")
row(each_of("s.wait.", "async ds exp load store tensor", "cnt"), "count:#i16", "$count attr-dict")
row("s.setprio", "priority:#i16", "$priority attr-dict")
row("iglp.opt", "variant:#i32", "$variant attr-dict")
row("sched.barrier", "mask:#i32", "$mask attr-dict")
row(
    "sched.group.barrier",
    "mask:#i32 size:#i32 groupId:#i32",
    "$mask `,` $size `,` $groupId attr-dict",
)

# Exchanges between lanes.
_PAIR_TYPES = "`:` `(` type($a) `,` type($b) `)` `->` type($res)"
_PAIR = f"$a `,` $b attr-dict {_PAIR_TYPES}"
row("ballot", "pred:i1 -> any", f"$pred {_TYPED}")
row("mbcnt.lo mbcnt.hi", "a:i32 b:i32 -> i32", _PAIR, [Pure], [WithParameterAttributes])
row("ds_bpermute ds_swizzle", "a:i32 b:i32 -> i32", _PAIR)
row("readlane", "a:any b:i32 -> any", _PAIR, [AllTypesMatch("a", "res")])
row("readfirstlane", "a:any -> any", f"$a {_TYPED}", [AllTypesMatch("a", "res")])
row(
    "update.dpp",
    "old:any src:any dppCtrl:#i32 rowMask:#i32 bankMask:#i32 boundCtrl:#bool -> any",
    "attr-dict $old `,` $src `with` $dppCtrl `,` $rowMask `,` $bankMask `,` $boundCtrl "
    "`:` type($src)",
    [AllTypesMatch("res", "src", "old")],
)
row(
    "permlane16.swap permlane32.swap", "a:i32 b:i32 fi:#bool boundControl:#bool -> pair",
    f"attr-dict $a `,` $b `,` $fi `,` $boundControl {_PAIR_TYPES}",
)  # fmt: skip
row(
    "permlanex16",
    "old:any src0:any src1:any src2:any fi:#bool boundControl:#bool -> any",
    "attr-dict $old `,` $src0 `,` $src1 `,` $src2 `,` $fi `,` $boundControl "
    "`:` type($src0) `,` type($src1)",
    [AllTypesMatch("res", "old", "src0"), AllTypesMatch("src1", "src2")],
)


def _access(names: str, signature: str, format: str, *traits: Any) -> None:
    row(names, signature, format, traits, [Aliasing])


# Global and work-group memory.
_READS, _WRITES = Reads("ptr"), Writes("ptr")
_LOAD = f"$ptr {_POINTER} `->` type($res)"
_TO_LDS, _WIDTHS = (_READS, Writes("lds")), "b8 b32 b64 b128"
_SIZED = "lds:lds size:#i32 offset:#i32 aux:#i32"
_SIZED_TEXT = "$ptr `,` $lds `,` $size `,` $offset `,` $aux"
_access(each_of("ds.load.", "tr4.b64 tr6.b96 tr8.b64 tr16.b128"), "ptr:lds -> any", _LOAD, _READS)
_access(
    each_of("ds.read.", "tr4.b64 tr6.b96 tr8.b64 tr16.b64"), "ptr:lds -> any",
    f"$ptr {_SHORT_POINTER} `->` type($res)", _READS,
)  # fmt: skip
_access(
    each_of("global.load.", "tr4.b64 tr6.b96 tr.b64 tr.b128"), "ptr:global -> any", _LOAD, _READS
)
for _space in ("flat", "global"):
    _access(
        f"{_space}.prefetch",
        f"ptr:{_space} scope:#i32",
        f"$ptr `,` `scope` $scope {_POINTER}",
        _READS,
    )
_access("load.to.lds", f"ptr:pointer {_SIZED}", f"{_SIZED_TEXT} {_SHORT_POINTER}", *_TO_LDS)
_access("global.load.lds", f"ptr:global {_SIZED}", f"{_SIZED_TEXT} attr-dict", *_TO_LDS)
_access(
    each_of("global.load.async.to.lds.", _WIDTHS), "ptr:global lds:lds offset:#i32 aux:#i32",
    f"$ptr `,` $lds `,` $offset `,` $aux {_POINTER} `,` qualified(type($lds))", *_TO_LDS,
)  # fmt: skip
_access(
    each_of("cluster.load.async.to.lds.", _WIDTHS),
    "ptr:global lds:lds offset:#i32 cpol:#i32 mask:i32",
    f"$ptr `,` $lds `,` $offset `,` $cpol `,` $mask {_POINTER} `,` qualified(type($lds))", *_TO_LDS,
)  # fmt: skip
_access("ds.atomic.async.barrier.arrive.b64", "ptr:lds", f"$ptr {_POINTER}", _WRITES)
_access(
    "ds.atomic.barrier.arrive.rtn.b64", "ptr:lds val:i64 -> i64",
    f"$ptr `,` $val {_POINTER} `,` type($val) `->` type($res)", _READS, _WRITES,
)  # fmt: skip
for _suffix, _more in (("", "c:4xi32 d:4xi32"), (".d2", "")):
    _access(
        f"tensor.load.to.lds{_suffix} tensor.store.from.lds{_suffix}",
        f"a:4xi32 b:8xi32 {_more} cachePolicy:#i32",
        "attr-dict operands `cachepolicy` $cachePolicy `:` type($a) `,` type($b)",
    )

# Buffers, through a pointer to their descriptor.
_ATOMICS = "atomic.fadd atomic.fmax atomic.smax atomic.umin"
_PLACE = "offset:i32 soffset:i32 aux:i32"
_SWAPS = AllTypesMatch("res", "src", "cmp")
_STORED = f"data:any ptr:buffer {_PLACE}", "operands attr-dict `:` type($data)"
row(
    "make.buffer.rsrc", "base:pointer stride:i16 numRecords:i64 flags:i32 -> pointer",
    "operands attr-dict `:` type($base) `to` type($res)", [Pure],
)  # fmt: skip
_access("raw.ptr.buffer.load", f"ptr:buffer {_PLACE} -> any", f"operands {_TYPED}", _READS)
_access("raw.ptr.buffer.store", *_STORED, _WRITES)
_access(each_of("raw.ptr.buffer.", _ATOMICS), *_STORED, _READS, _WRITES)
_access(
    "raw.ptr.buffer.atomic.cmpswap", f"src:any cmp:any ptr:buffer {_PLACE} -> any",
    f"operands {_TYPED}", _SWAPS, _READS, _WRITES,
)  # fmt: skip
_access(
    "raw.ptr.buffer.load.lds",
    "ptr:buffer lds:lds size:i32 voffset:i32 soffset:i32 offset:i32 aux:i32",
    "operands attr-dict", *_TO_LDS,
)  # fmt: skip


# Buffers, through the descriptor itself. The text gives only the data's type.
def _parse_buffer_op(kind: Any, parser: Parser) -> Any:
    refs, data = parser.operands(), parser.colon_type()
    place = [VectorType((4,), i32), i32, i32, i32]
    if "res" in kind.declaration.fields:
        return kind(*parser.resolve_all(refs, place), type=data)
    return kind(*parser.resolve_all(refs, [data, *place]))


def _print_buffer_op(op: Any, printer: Printer) -> str:
    data = (op.results or op.operands)[0]
    return f" {printer.values(op.operands)} : {printer.type(data.type)}"


_DESCRIBED = f"rsrc:4xi32 {_PLACE}"
_SYNTAX = {"parse": classmethod(_parse_buffer_op), "print": _print_buffer_op}
row("raw.buffer.load", f"{_DESCRIBED} -> any", **_SYNTAX)
row(each_of("raw.buffer.", f"store {_ATOMICS}"), f"data:any {_DESCRIBED}", **_SYNTAX)
row(
    "raw.buffer.atomic.cmpswap", f"src:any cmp:any rsrc:any {_PLACE} -> any",
    "attr-dict `(` operands `)` `:` type($res) `,` type($rsrc)", [_SWAPS],
)  # fmt: skip
