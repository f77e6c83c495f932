"""The parts of a model beside its main network, and how weights and checkpoints hold them."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from specks.runtime.detector import PATCH_MEMORY, SECOND_LOOK
from specks.runtime.palette import Palette
from specks.training.stages.patch_memory import BuiltMemory
from specks.training.stages.second_look import TrainedSecondLook
from specks.training.storage import PARTS, Weights, prefixed, section

_MEMORY, _SECOND_LOOK = f"{PARTS}{PATCH_MEMORY}", f"{PARTS}{SECOND_LOOK}/"


class Parts(NamedTuple):
    patch_memory: BuiltMemory | None = None
    second_look: TrainedSecondLook | None = None
    palette: Palette | None = None

    @classmethod
    def stored_in(cls, record: Weights | None, tensors: dict[str, Tensor]) -> Self:
        memory, look = (record.patch_memory, record.second_look) if record else (None, None)
        return cls(
            BuiltMemory(tensors[_MEMORY].numpy().tobytes(), memory) if memory else None,
            TrainedSecondLook(b"", look, section(tensors, _SECOND_LOOK)) if look else None,
            record.palette if record else None,
        )

    def _with_graphs(self) -> dict[str, BuiltMemory | TrainedSecondLook | None]:
        return {PATCH_MEMORY: self.patch_memory, SECOND_LOOK: self.second_look}

    def settings(self) -> dict[str, Any]:
        """Returns the fields that model cards and weights have for the parts."""
        settings = {name: part and part.settings for name, part in self._with_graphs().items()}
        return settings | {"palette": self.palette}

    def graphs(self) -> dict[str, bytes]:
        return {name: part.graph for name, part in self._with_graphs().items() if part}

    def tensors(self) -> dict[str, Tensor]:
        tensors = prefixed(self.second_look.tensors, _SECOND_LOOK) if self.second_look else {}
        if self.patch_memory:
            graph = bytearray(self.patch_memory.graph)
            tensors[_MEMORY] = torch.frombuffer(graph, dtype=torch.uint8)
        return tensors
