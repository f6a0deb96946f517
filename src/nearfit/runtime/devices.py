"""Which device searches. Like the number of threads, it reaches the search through a context variable.

So nothing between the user's call and the search knows of it, and no model file records it. This module
imports PyTorch only when a card is asked for.
"""

import sys
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any

from nearfit.errors import bad_value, holding, typed
from nearfit.options import Device

_device: ContextVar[Device] = ContextVar("device", default="cpu")


def check_device(device: Any) -> None:
    """Refuse a device that is not known, or that this process cannot use."""
    if isinstance(device, str) and device == "cpu":
        return
    if not isinstance(device, str) or device != "cuda":
        raise bad_value("device", device, "is not known. Use 'cpu', or 'cuda' for an NVIDIA card.")
    try:
        from nearfit.runtime.card import open_card
    except (ImportError, OSError) as error:
        fault = (
            f"needs PyTorch and Triton, which run on Linux, and cannot import them ({error}). Install "
            f"nearfit's gpu extra, as by pip install '.[gpu]' in its folder, or use {typed('device', 'cpu')}."
        )
        raise bad_value("device", device, fault) from None
    open_card()


def using_device(device: Device) -> AbstractContextManager[None]:
    """Set the device for the searches inside."""
    check_device(device)
    return nullcontext() if device == _device.get() else holding(_device, device)


def is_on_card() -> bool:
    """Return whether the searches that start now should use the card."""
    return _device.get() == "cuda"


def check_power(power: float, metric: str) -> None:
    """Refuse, if the card is in use, a metric that is not Euclidean distance between some points."""
    if power != 2 and is_on_card():
        fault = (
            f"cannot search by {metric}. The card takes euclidean, cosine, mahalanobis and haversine. "
            f"Choose one of those, or use {typed('device', 'cpu')}."
        )
        raise bad_value("device", "cuda", fault)


def is_tensor(values: Any) -> bool:
    """Return whether this is a PyTorch tensor, without importing PyTorch."""
    return isinstance(values, getattr(sys.modules.get("torch"), "Tensor", ()))


def on_host(values: Any) -> Any:
    """Return a dense tensor's values as an array, wherever it lies, and anything else as it is."""
    if not is_tensor(values) or values.layout != sys.modules["torch"].strided:
        return values
    tensor = values.detach().cpu()
    is_narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bfloat16
    return (tensor.float() if is_narrow else tensor).numpy()
