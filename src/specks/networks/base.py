"""What every detection network offers to training and export."""

from collections.abc import Sequence
from itertools import product

from torch import Tensor, nn


class Network(nn.Module):
    """Maps (B, channels, H, W) images to one (B, classes + box values, H/s, W/s) map per output."""

    classes: int
    strides: tuple[int, ...]
    pyramid_levels = 1
    # How far from a cell's centre a pixel can change it. None if the network pools over everything.
    receptive_radius: int | None

    @property
    def outputs(self) -> list[tuple[int, int]]:
        """Each map's pyramid level and stride. An image's answer is in its own level's maps."""
        return list(product(range(self.pyramid_levels), self.strides))

    def distances(self, box_values: Tensor) -> Tensor:
        """(B, box values, ...) to (B, 4, ...): left, top, right and bottom, in strides."""
        return box_values

    def readout(self, level: Tensor) -> Tensor:
        """A raw map as (B, classes + 4, H, W), with the distances last."""
        return level

    def class_layers(self) -> list[nn.Conv2d]:
        """The convolutions whose first `classes` output channels are the class logits."""
        raise NotImplementedError

    def set_input_levels(self, mean: Sequence[float], spread: float) -> None:
        """Learns that its images are shares of white, less `mean` and divided by `spread`."""

    def pretrained_parameters(self) -> list[nn.Parameter]:
        """Returns the parameters that `fetch_pretrained` fills."""
        return []

    def fetch_pretrained(self) -> None:
        """Loads published weights, if the options ask for any."""
