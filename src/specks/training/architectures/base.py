"""What training and export ask of a detector."""

import math
from abc import abstractmethod
from typing import TYPE_CHECKING, ClassVar

from specks.networks.base import Network
from specks.runtime.tiles import round_up
from specks.settings import StrictModel
from specks.training.data.object_stats import ObjectStats
from specks.training.data.pyramid import Pyramid
from specks.training.losses.base import Loss

if TYPE_CHECKING:
    from specks.training.plan import Plan


class Window(StrictModel):
    """The part of a frame that a network takes at once. The fields are those of `Tiling`."""

    tile_wh: tuple[int, int]
    margin: int = 0
    exact: bool = False


class Architecture(StrictModel):
    """A kind of detector. A subclass's fields are its options, stored with its weights."""

    kind: str  # names the subclass in stored files

    largest_tile_wh: ClassVar[tuple[int, int]] = 2048, 2048
    default_threshold: ClassVar[float] = 0.25  # used where too few images can validate one
    int8_by_default: ClassVar[bool] = False
    can_be_pruned: ClassVar[bool] = False
    suits_cpu_bfloat16: ClassVar[bool] = False
    # A light network gains from many small crops, and from larger batches in a long training.
    is_light: ClassVar[bool] = False
    can_learn_outlines: ClassVar[bool] = False  # If so, it has the option `outlines`.

    @property
    @abstractmethod
    def multiple(self) -> int:
        """The input's sides are multiples of this."""

    @property
    def pyramid(self) -> Pyramid:
        return Pyramid()

    @abstractmethod
    def network(self, *, classes: int, channels: int) -> Network:
        """Builds the network with random weights."""

    @abstractmethod
    def loss(self, network: Network, plan: Plan) -> Loss: ...

    def options_for(
        self, objects: ObjectStats, scale: float, *, trained: bool, pruned: bool, pyramid: bool
    ) -> dict[str, object]:
        """Returns the options that suit the labels, of those that trained weights let change.

        `pyramid` says whether the recipe can teach the levels of an image pyramid.
        """
        return {}

    def longest_px(self, *, in_crops: bool) -> float:
        """Returns the length of the longest object that it can learn, from crops or from frames."""
        return math.inf

    def crop_side(self, large_px: float) -> float:
        """Returns the side of a crop with room for a large object and some context."""
        return min(max(1.5 * large_px, 128), 640)

    def window(self, network: Network, trained_on: Window) -> Window:
        """A network that pools over its whole input must detect on windows like its training's."""
        if network.receptive_radius is None:
            return trained_on
        margin = round_up(network.receptive_radius, self.multiple)
        return Window(tile_wh=self.largest_tile_wh, margin=margin)
