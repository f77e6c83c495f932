"""A model's passes as CUDA graphs.

These networks are so small that Python takes longer to launch their kernels than a GPU takes to
run them. A graph launches a whole pass at once.
"""

import gc
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.func import functional_call


class GraphedModel:
    """Calls a model for training, with one pair of graphs for each shape of batch.

    `pause_threads` must return once no other thread uses the GPU, which would spoil a recording.
    """

    def __init__(self, model: nn.Module, pause_threads: Callable[[], None]) -> None:
        self._model, self._pause_threads = model, pause_threads
        self._weights = dict(model.named_parameters())
        self._graphs: dict[torch.Size, Callable[..., list[Tensor]]] = {}

    def _forward(self, pixels: Tensor, *weights: Tensor) -> list[Tensor]:
        return functional_call(self._model, dict(zip(self._weights, weights, strict=True)), pixels)

    def _record(self, pixels: Tensor) -> Callable[..., list[Tensor]]:
        self._pause_threads()
        gc.collect()  # Freeing an earlier training's graphs would spoil the recording too.
        buffers = list(self._model.buffers())
        before = [buffer.clone() for buffer in buffers]
        # Aliases keep the recording's stream out of the weights' own autograd nodes.
        aliases = (weights.detach().requires_grad_() for weights in self._weights.values())
        graph = torch.cuda.make_graphed_callables(
            self._forward, (pixels.clone(), *aliases), num_warmup_iters=2, allow_unused_input=True
        )
        torch._foreach_copy_(buffers, before)  # Warming up has moved the running statistics.
        return graph  # type: ignore[return-value]

    def __call__(self, pixels: Tensor) -> list[Tensor]:
        if pixels.shape not in self._graphs:
            self._graphs[pixels.shape] = self._record(pixels)
        return self._graphs[pixels.shape](pixels, *self._weights.values())
