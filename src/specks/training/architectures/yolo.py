"""YOLOv8n, and the three papers' variants of it."""

from typing import Literal

from specks.networks.base import Network
from specks.networks.yolo import Yolo, YoloOptions
from specks.training.architectures.base import Architecture
from specks.training.losses.base import Loss
from specks.training.losses.box_losses import BoxLoss
from specks.training.losses.yolo import YoloLoss
from specks.training.plan import Plan


class YoloArchitecture(YoloOptions, Architecture):
    kind: Literal["yolo"] = "yolo"
    box_loss: BoxLoss = "ciou"

    def network(self, *, classes: int, channels: int) -> Network:
        return Yolo(self, classes=classes, channels=channels)

    def loss(self, network: Network, plan: Plan) -> Loss:
        return YoloLoss(network, plan.input_wh, self.box_loss)

    def longest_px(self, *, in_crops: bool) -> float:
        # A head reaches 480 px each way. The largest crops, as tiles, overlap by 384 px.
        return 384 if in_crops else 832

    def crop_side(self, large_px: float) -> float:
        if self.pools_globally:  # It will detect on tiles of this size, which must overlap.
            return min(max(3 * large_px, 192), 640)
        return super().crop_side(large_px)


MODELS = {
    "yolov8n": YoloArchitecture(),
    "mbsim": YoloArchitecture(
        backbone="mobilenetv3", neck="bifpn", neck_width=32, attention="simam"
    ),
    "mey": YoloArchitecture(
        p2=True, attention="gam", attention_at="coarsest", ghost_conv=True, scconv=True
    ),
    "pbesw": YoloArchitecture(
        p2=True,
        neck="bifpn",
        neck_width=192,
        attention="ema",
        attention_at="finest",
        pooling="simsppf",
        box_loss="wiou-v3",
    ),
}
