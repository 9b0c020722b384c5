"""What a compilation gives. The runtime loads it as it is."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pymlir.ir import Site, Type

if TYPE_CHECKING:
    from pymlir.analysis.arguments import Access
    from pymlir.codegen.cpu.failures import Failure
    from pymlir.codegen.cpu.launches import Launch
    from pymlir.codegen.llvm_ir.images import Image
    from pymlir.dialects import gpu
    from pymlir.driver.options import Options


class Signature(NamedTuple):
    """Of a function or a kernel."""

    name: str
    site: Site
    inputs: Sequence[Type]
    accesses: Sequence[Access]
    outputs: Sequence[Type] = ()
    tensors: Collection[int] = ()
    """The arguments that stand for values."""
    borrowed: Collection[int] = ()
    """The results that something else may still hold, and that the caller must not free."""
    unaliased: Collection[int] = ()
    """The arguments with `llvm.noalias`."""


class HostCode(NamedTuple):
    """LLVM IR for this process, and what loading it takes."""

    source: str
    images: Mapping[str, Image]
    """The large globals, which `source` only declares."""
    entries: Mapping[str, str]
    """The symbol through which each exported function is called."""
    helpers: Sequence[tuple[Signature, Site]]
    """The declarations that Python defines, by their numbers, each with its first use."""
    externals: Mapping[str, Site]
    """What the C library must define."""
    failures: Sequence[Failure]
    constructors: Sequence[str]
    defined_variables: Sequence[str] = ()
    imported_variables: Sequence[str] = ()


class Artifact(NamedTuple):
    """Each goal fills in its own fields."""

    output: str | bytes = b""
    """The text or the code object that was asked for."""
    functions: Sequence[Signature] = ()
    host: HostCode | None = None
    launches: Sequence[Launch] = ()
    binaries: Mapping[str, Any] = {}
    """What a device loads, by the name of its `gpu.module`."""
    kernels: Sequence[tuple[str, Signature]] = ()
    """Each with the name of its binary."""
    prints: bool = False
    has_linalg: bool = False
    assumes_apart: bool = False


class Runtime(NamedTuple):
    """What the runtime that is to load an artifact adds to its compilation."""

    compile_kernels: Callable[[gpu.Module, Options, bool], Any]
    has_helper: Callable[[str], bool]
    calls_driver: bool = False
    """Whether host code uses its GPU through codegen/gpu_runtime, and not through helpers."""
    variables: Collection[str] | None = None
    """If compilations are to share the module's variables: those that earlier ones define."""
    tuner: Any = None
    """For `air-tile-linalg`."""
