"""Reading a number from a GPU without waiting for the work that is queued behind it."""

import torch
from torch import Tensor


class DelayedValue:
    def __init__(self) -> None:
        self._sent: tuple[Tensor, torch.cuda.Event] | None = None

    def exchange(self, value: Tensor) -> float | None:
        """Returns a CPU's value at once. For a GPU's, it returns the one that was given before."""
        if not value.is_cuda:
            return value.item()
        before = self._sent
        # A blocking event lets the core sleep while it waits.
        self._sent = value.detach().to("cpu", non_blocking=True), torch.cuda.Event(blocking=True)
        self._sent[1].record()
        if before is None:
            return None
        before[1].synchronize()
        return before[0].item()
