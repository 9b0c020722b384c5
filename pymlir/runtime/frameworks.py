"""The current streams of PyTorch and CuPy. Neither is imported unless the program has done so."""

from __future__ import annotations

import sys
from typing import Any

from pymlir.ir import MLIRError

HOST = 1, 0
"""The CPU, as DLPack names devices: a kind and a number."""

_torch_streams: dict[tuple[int, int], Any] = {}


def torch_handle(ordinal: int) -> int:
    """As `torch.cuda.current_stream`, which takes longer than a launch."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return 0
    handle: int = torch._C._cuda_getCurrentRawStream(ordinal)
    return handle


def torch_stream(ordinal: int, handle: int) -> Any:
    """PyTorch's object for its current stream, if that has this handle; else None."""
    if torch_handle(ordinal) != handle:
        return None
    if (key := (ordinal, handle)) not in _torch_streams:
        _torch_streams[key] = sys.modules["torch"].cuda.current_stream(ordinal)
    return _torch_streams[key]


def cupy_stream(ordinal: int) -> Any:
    cupy = sys.modules.get("cupy")
    return cupy and cupy.cuda.get_current_stream(ordinal)


def current_stream(ordinal: int) -> tuple[int, object]:
    """The first current stream that is not the default one, else 0; and its owner."""
    if handle := torch_handle(ordinal):
        return handle, None
    stream = cupy_stream(ordinal)
    return (0, None) if stream is None else (stream.ptr, stream)


def handle_of(stream: Any) -> int:
    """From a handle, or a stream of PyTorch, CuPy or anything with `__cuda_stream__`."""
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or handle < 0:
        raise MLIRError(f"expected a stream or its handle, not {stream!r:.60}")
    return handle
