"""The processes that train together under torchrun, or just this one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed, nn

from specks.errors import SpecksError


@dataclass(frozen=True)
class DistributedContext:
    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main(self) -> bool:
        """The main process alone validates, watches the clock and writes files."""
        return self.rank == 0

    def all_max(self, *values: float) -> list[float]:
        """Returns each value's maximum over the processes."""
        if self.world_size == 1:
            return list(values)
        shared = torch.tensor(values, dtype=torch.float64, device=self.device)
        distributed.all_reduce(shared, distributed.ReduceOp.MAX)
        return shared.tolist()

    def wrap(self, model: nn.Module) -> nn.Module:
        return model if self.world_size == 1 else nn.parallel.DistributedDataParallel(model)


def _device(name: str) -> torch.device:
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = name.partition(":")
    if kind not in ("cpu", "cuda") or not (number or "0").isdecimal():
        raise SpecksError(f"unknown device {name!r}; expected auto, cpu, cuda or cuda:N")
    if kind == "cpu":
        return torch.device("cpu")
    index = int(number or os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise SpecksError(f"there is no GPU {index}: PyTorch sees {torch.cuda.device_count()}")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)


@contextmanager
def join_processes(device_name: str) -> Iterator[DistributedContext]:
    device = _device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield DistributedContext(device)
        return
    distributed.init_process_group(
        "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"
    )
    try:
        yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
        distributed.barrier()  # a process that exits straight after its last exchange can abort
    finally:
        distributed.destroy_process_group()
