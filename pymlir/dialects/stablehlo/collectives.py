"""Ops among several devices, or between a device and its host. They are read, but do not run."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pymlir.dialects.stablehlo.attributes import ChannelHandle
from pymlir.dialects.stablehlo.base import HloOp
from pymlir.ir import IntegerType, TensorType, Value
from pymlir.ods import (
    AnyAttr,
    BoolAttr,
    I64Attr,
    OpValue,
    Pure,
    StrAttr,
    attr,
    declare_op,
    flag,
    region,
    result,
    variadic,
    variadic_result,
)


class Communication(HloOp):
    """An op that sends or receives tensors."""

    inputs: Sequence[Value] = variadic()
    outputs = variadic_result()


def _declare(name: str, summary: str, required: str = "", optional: str = "", **more: Any) -> None:
    kinds: dict[str, Any] = {"channel_handle": ChannelHandle, "is_host_transfer": BoolAttr}
    kinds |= dict.fromkeys(["replica_groups", "source_target_pairs", "layout"], AnyAttr)
    kinds |= dict.fromkeys(["infeed_config", "outfeed_config"], StrAttr)
    more |= {each: attr(kinds.get(each, I64Attr)) for each in required.split()}
    more |= {each: attr(kinds[each], default=None) for each in optional.split()}
    declare_op(Communication, f"stablehlo.{name}", summary, **more)


_declare(
    "all_gather", "Joins the tensors of all devices.", "all_gather_dim replica_groups",
    "channel_handle", use_global_device_ids=flag(default=False),
)  # fmt: skip
_declare(
    "all_reduce", "Combines the tensors of all devices.", "replica_groups", "channel_handle",
    use_global_device_ids=flag(default=False), body=region(blocks=1),
)  # fmt: skip
_declare(
    "reduce_scatter", "Combines the tensors of all devices, and gives each a part.",
    "scatter_dimension replica_groups", "channel_handle",
    use_global_device_ids=flag(default=False), body=region(blocks=1),
)  # fmt: skip
_declare(
    "all_to_all", "Sends each device a part.",
    "split_dimension concat_dimension split_count replica_groups", "channel_handle",
)  # fmt: skip
_declare("collective_broadcast", "Sends a tensor to all.", "replica_groups", "channel_handle")
_declare("collective_permute", "Sends a tensor on.", "source_target_pairs", "channel_handle")
_declare("send", "Sends tensors.", "channel_handle", "is_host_transfer source_target_pairs")
_declare("recv", "Receives tensors.", "channel_handle", "is_host_transfer source_target_pairs")
_declare("infeed", "Reads tensors from the host.", optional="infeed_config layout")
_declare("outfeed", "Writes tensors to the host.", optional="outfeed_config")


class DeviceNumber(HloOp, OpValue):
    """The device's place among several."""

    traits = [Pure]
    format = "attr-dict `:` type($output)"

    output = result(TensorType((), IntegerType(32, "u")))


declare_op(DeviceNumber, "stablehlo.replica_id", "The number of this device's replica.")
declare_op(DeviceNumber, "stablehlo.partition_id", "The number of this device's partition.")
