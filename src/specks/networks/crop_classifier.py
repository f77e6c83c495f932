"""The second look's network, which tells objects from false alarms in small crops."""

import torch
from torch import Tensor, nn

from specks.networks.blocks import Conv, Residual

_STRIDE = 16


class CropClassifier(nn.Module):
    """Maps (B, side, side, C) shares of white to the log-odds that each crop shows an object."""

    def __init__(self, side: int, width: int, mean: tuple[float, ...], spread: float) -> None:
        super().__init__()
        # As buffers, the levels go with the weights into a fine-tuning.
        self.mean = nn.Buffer(torch.tensor(mean).repeat(side))
        self.spread = nn.Buffer(torch.tensor(spread))
        self.layers = nn.Sequential(
            Conv(len(mean), width, 6, 4, activation=nn.ReLU),
            Residual(Conv(width, width, 3, activation=nn.ReLU)),
            Conv(width, 2 * width, 3, 2, activation=nn.ReLU),
            Residual(Conv(2 * width, 2 * width, 3, activation=nn.ReLU)),
            Conv(2 * width, 2 * width, 3, 2, activation=nn.ReLU),
            # Pooling would forget which part of the crop is the candidate.
            Conv(2 * width, 4 * width, side // _STRIDE, padding=0, activation=nn.ReLU),
            nn.Flatten(),
        )
        self.head = nn.Linear(4 * width, 1)
        self.to(memory_format=torch.channels_last)

    def features(self, pixels: Tensor) -> Tensor:
        # A row at a time: PyTorch is slow over an innermost axis of three.
        rows = (pixels.flatten(2) - self.mean) / self.spread
        return self.layers(rows.view(pixels.shape).permute(0, 3, 1, 2))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.head(self.features(pixels))[:, 0]
