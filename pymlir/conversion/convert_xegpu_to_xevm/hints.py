"""XeGPU's hints for the first and third caches, as XeVM's one cache control."""

from __future__ import annotations

from pymlir.dialects.xegpu.access import Hinted

_SHORT = {
    "uncached": "uc", "cached": "c", "streaming": "s", "write_back": "wb", "write_through": "wt",
}  # fmt: skip
_LOADS = ("uncached", "cached", "streaming"), ("uncached", "cached")
_STORES = ("uncached", "write_back", "write_through"), ("uncached", "write_back")


def cache_control(op: Hinted, is_store: bool = False) -> str:
    """A hint that is not given is `uncached`. These GPUs have no second cache to hint at."""
    first, third = op.l1_hint or "uncached", op.l3_hint or "uncached"
    if first == "read_invalidate":
        return "ir"
    firsts, thirds = _STORES if is_store else _LOADS
    if first not in firsts or third not in thirds:
        raise op.error(
            f"has l1_hint '{first}' with l3_hint '{third}', which the hardware lacks; a "
            f"{'store' if is_store else 'load'} takes one of {', '.join(firsts)} for l1_hint, "
            f"and {' or '.join(thirds)} for l3_hint"
        )
    return f"L1{_SHORT[first]}_L2uc_L3{_SHORT[third]}"
