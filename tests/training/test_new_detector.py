"""A detector is one file in `training/architectures`."""

import sys

from support import write

import specks
from specks.training import architectures
from specks.training.storage import load_model

TINY = """
from typing import Literal

from torch import nn

from specks.networks.base import Network
from specks.networks.blocks import Conv
from specks.training.architectures.base import Architecture
from specks.training.losses.speck import SpeckLoss


class TinyNetwork(Network):
    strides, receptive_radius = (8,), 24

    def __init__(self, width, classes, channels):
        super().__init__()
        self.classes = classes
        self.body = nn.Sequential(Conv(channels, width, 5, 4), Conv(width, width, 5, 2))
        self.head = nn.Conv2d(width, classes + 4, 3, padding=1)

    def class_layers(self):
        return [self.head]

    def forward(self, x):
        return [self.head(self.body(x))]


class Tiny(Architecture):
    kind: Literal["tiny"] = "tiny"
    width: int = 8

    @property
    def multiple(self):
        return 8

    def network(self, *, classes, channels):
        return TinyNetwork(self.width, classes, channels)

    def loss(self, network, plan):
        return SpeckLoss(network, plan.recipe.focal_loss)


MODELS = {"tiny": Tiny()}
"""


def test_a_detector_in_one_new_file_trains_exports_and_loads(shapes, tmp_path, monkeypatch):
    folder = write(tmp_path / "new/tiny.py", TINY).parent
    monkeypatch.setattr(architectures, "__path__", [*architectures.__path__, str(folder)])
    run = specks.train(
        shapes,
        tmp_path / "run",
        model="tiny",
        options={"width": 16},
        epochs=20,
        recipe_options={"batch": 8},
    )
    assert specks.evaluate(run, shapes).overall["map50"] > 0.5
    assert load_model(run).network.head.in_channels == 16
    del sys.modules[f"{architectures.__name__}.tiny"]
