"""Building the next batches while the network learns from this one."""

import copy
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from numpy.typing import NDArray

from specks.threads import usable_cores
from specks.training.data.batches import Batch, Sampler

# A GPU takes batches faster than one core builds them. A CPU needs its cores for the step.
BATCHES_AHEAD = {"cpu": 1, "cuda": 8}


class Prefetcher:
    """A batch revisits the mistakes that were known when it was ordered, a few steps earlier.

    A checkpoint stores those `memories`, so that a resumed run draws the same batches. They do not
    depend on the number of threads.
    """

    def __init__(self, sampler: Sampler, device: torch.device) -> None:
        self._sampler, self._device, self._ahead = sampler, device, BATCHES_AHEAD[device.type]
        self._loader = ThreadPoolExecutor(1)
        self._builders = ThreadPoolExecutor(max(min(self._ahead, usable_cores() - 1), 1))
        self._ordered: deque[tuple[NDArray, Future[Batch]]] = deque()
        self._restored: deque[NDArray] = deque()

    @property
    def memories(self) -> list[NDArray]:
        return [*(memory for memory, _ in self._ordered), *self._restored]

    def restore(self, memories: list[NDArray]) -> None:
        self._restored = deque(memories)

    def _sampler_at(self, step: int) -> Sampler:
        """Returns a sampler that keeps this step's frames, while the pool moves on."""
        self._sampler.load_frames(step)
        sampler = copy.copy(self._sampler)
        sampler.pool = copy.copy(sampler.pool)
        return sampler

    def _build(
        self, sampler: Future[Sampler], step: int, progress: float, memory: NDArray
    ) -> Batch:
        batch = sampler.result().batch(step, progress, memory)
        if self._device.type == "cpu":
            return batch
        with torch.cuda.device(self._device):  # A new thread would start on the first GPU.
            return batch.map(torch.Tensor.pin_memory)

    def batch(self, step: int, progress: float) -> Batch:
        """Steps must be asked for in order."""
        for later in range(step + len(self._ordered), step + self._ahead + 1):
            memory = self._restored.popleft() if self._restored else self._sampler.memory
            # Rounding makes the estimate equal to the true share, where the budget is in epochs.
            estimate = round(progress * later / max(step, 1), 9)
            sampler = self._loader.submit(self._sampler_at, later)
            built = self._builders.submit(self._build, sampler, later, estimate, memory)
            self._ordered.append((memory, built))
        return self._ordered.popleft()[1].result()

    def close(self) -> None:
        self._builders.shutdown()
        self._loader.shutdown()
