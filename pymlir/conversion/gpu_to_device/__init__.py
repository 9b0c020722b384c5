"""What the lowerings of kernels to a GPU's LLVM share."""

from pymlir.conversion.gpu_to_device.device import DeviceLowering

__all__ = ["DeviceLowering"]
