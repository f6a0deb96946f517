"""The graphics card: opening it, taking turns on it, and moving arrays to it.

Under TRITON_INTERPRET=1 the processor stands in for the card, and Triton's interpreter runs the kernels.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from threading import RLock
from typing import Any

import numpy as np
import torch
import triton

from nearfit.errors import NearfitError, bad_value, typed

_OLDEST = (8, 0)  # compute capability: Ampere
_INTERPRETED_BYTES = 2**31  # what the interpreter's "card" has free

_turn = RLock()


def open_card() -> torch.device:
    """Return PyTorch's current card, or refuse with the reason why there is none to use."""
    if triton.knobs.runtime.interpret:
        return torch.device("cpu")
    try:
        # Asked every time, since this is also what fails in a process that was forked from a card's user.
        number = torch.cuda.current_device()
    except (AssertionError, RuntimeError) as error:
        raise _refusal(
            f"finds no card that it can use. PyTorch says: {str(error).strip().rstrip('.')}. "
            "Run with an NVIDIA card, its driver and a CUDA build of PyTorch"
        ) from None
    if torch.version.hip or torch.cuda.get_device_capability(number) < _OLDEST:
        name = torch.cuda.get_device_name(number)
        raise _refusal(f"cannot use the {name}. Run on an NVIDIA card of compute capability 8.0 or more")
    return torch.device("cuda", number)


@contextmanager
def turn_on(card: torch.device) -> Iterator[None]:
    """Work on the card, one thread at a time, so that the threads do not each claim its free memory."""
    # Triton launches on the thread's current card, whichever holds the tensors. The interpreter computes
    # with NumPy, which would warn of the overflows that a card takes silently.
    setting = torch.cuda.device(card) if card.type == "cuda" else np.errstate(all="ignore")
    with _turn, setting:
        try:
            yield
        except torch.OutOfMemoryError:
            raise _refusal("ran out of memory. Free some on the card") from None


def free_bytes(card: torch.device) -> int:
    """Return the card's free memory, counting what PyTorch holds in reserve for this process."""
    if card.type != "cuda":
        return _INTERPRETED_BYTES
    in_reserve = torch.cuda.memory_reserved(card) - torch.cuda.memory_allocated(card)
    return torch.cuda.mem_get_info(card)[0] + in_reserve


def upload(values: Any, card: torch.device, copy: bool = False) -> torch.Tensor:
    """Return an array or a tensor on the card, laid out row by row as the kernels expect."""
    if isinstance(values, np.ndarray):
        values = np.require(values, requirements=["C", "W", "A"])
        # NumPy counts an array as contiguous whatever its stride along an axis of length 1. PyTorch
        # refuses a negative one, and going through one dimension resets it.
        values = torch.from_numpy(values.ravel()).view(values.shape)
    return values.detach().to(card, copy=copy).contiguous()


def as_tensor(values: Any) -> torch.Tensor:
    """Return a tensor that shares its memory with an array or a tensor, so that writing to it fills that."""
    return torch.from_numpy(values) if isinstance(values, np.ndarray) else values


def _refusal(fault: str) -> NearfitError:
    return bad_value("device", "cuda", f"{fault}, or use {typed('device', 'cpu')}.")


def _renew_turn() -> None:
    global _turn
    _turn = RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_turn)  # the thread that held it is not in the child
