"""Building the next batch while the network learns from this one."""

from concurrent.futures import Future, ThreadPoolExecutor

from numpy.typing import NDArray

from specks.training.data.batches import Batch, Sampler


class Prefetcher:
    """A batch revisits the mistakes of all steps but the last, which is still running.

    `memory` holds the mistakes that the next batch is drawn from. A checkpoint stores it, so that
    a resumed run draws that same batch.
    """

    def __init__(self, sampler: Sampler) -> None:
        self._sampler, self._worker = sampler, ThreadPoolExecutor(1)
        self.memory: NDArray = sampler.memory
        self._next: Future[Batch] | None = None

    def _submit(self, step: int, progress: float) -> Future[Batch]:
        # Rounding makes the estimate equal to the true share, where the budget is in epochs.
        return self._worker.submit(self._sampler.batch, step, round(progress, 9), self.memory)

    def batch(self, step: int, progress: float) -> Batch:
        """Steps must be asked for in order."""
        batch = (self._next or self._submit(step, progress)).result()
        self.memory = self._sampler.memory
        self._next = self._submit(step + 1, progress * (step + 1) / max(step, 1))
        return batch

    def close(self) -> None:
        self._worker.shutdown()
