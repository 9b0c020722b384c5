"""What PyTorch and CuPy need around a call. Neither is imported unless the program has done so."""

from __future__ import annotations

import sys
from typing import Any

from pymlir.ir import MLIRError

HOST = 1, 0
"""The CPU, as DLPack names devices: a kind and a number."""

_torch_streams: dict[tuple[int, int], Any] = {}


def torch_handle(ordinal: int) -> int:
    """As `torch.cuda.current_stream`, which takes longer than a launch."""
    torch: Any = sys.modules.get("torch")
    try:
        is_ready = torch and torch.cuda.is_initialized()
        return torch._C._cuda_getCurrentRawStream(ordinal) if is_ready else 0
    except AttributeError:  # An array may be dropped while the framework is being imported.
        return 0


def torch_stream(ordinal: int, handle: int) -> Any:
    """PyTorch's object for its current stream, if that has this handle; else None."""
    if torch_handle(ordinal) != handle:
        return None
    if (key := (ordinal, handle)) not in _torch_streams:
        _torch_streams[key] = sys.modules["torch"].cuda.current_stream(ordinal)
    return _torch_streams[key]


def torch_will_write(tensor: Any) -> None:
    """Autograd then refuses a gradient that needs the old elements, as after its own writes."""
    sys.modules["torch"].autograd.graph.increment_version(tensor)


def cupy_stream(ordinal: int) -> Any:
    current = getattr(sys.modules.get("cupy.cuda"), "get_current_stream", None)
    return current and current(ordinal)


def current_handle(ordinal: int) -> int:
    """Of the first current stream that is not the default one, else 0."""
    handle: int = torch_handle(ordinal) or getattr(cupy_stream(ordinal), "ptr", 0)
    return handle


def owner_of(stream: object, handle: int, ordinal: int) -> object:
    """What keeps a stream from being destroyed: CuPy's end with their objects, PyTorch's never."""
    if stream is not None and not isinstance(stream, int):
        return stream
    current = cupy_stream(ordinal)
    return current if current is not None and current.ptr == handle else None


def handle_of(stream: Any) -> int:
    """From a handle, or a stream of PyTorch, CuPy or anything with `__cuda_stream__`."""
    if type(stream) is int and stream >= 0:
        return stream
    if hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    handle = getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))
    if not isinstance(handle, int) or handle < 0:
        raise MLIRError(f"expected a stream or its handle, not {stream!r:.60}")
    return handle
