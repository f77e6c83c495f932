import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from specks import SpecksError
from specks.training.catalogue import named_models, preset

MODELS = named_models()


@pytest.mark.parametrize(
    ("name", "parameters", "gflops", "within"),
    [
        ("yolov8n", 3.01e6, 8.1, 0.02),
        ("mey", 2.46e6, None, 0.1),
        ("pbesw", 2.65e6, 11.8, 0.1),
        ("mbsim", 0.64e6, 2.0, 0.15),
    ],
)
def test_sizes_match_the_papers_and_every_weight_is_used(name, parameters, gflops, within):
    network = MODELS[name].network(classes=4, channels=3)
    with FlopCounterMode(display=False) as counter:
        maps = network(torch.randn(1, 3, 640, 640))
    assert sum(w.numel() for w in network.parameters()) == pytest.approx(parameters, rel=within)
    assert gflops is None or counter.get_total_flops() / 1e9 == pytest.approx(gflops, rel=within)
    sum(level.square().mean() for level in maps).backward()
    assert all(weights.grad is not None for weights in network.parameters())


@pytest.mark.parametrize("strides", [(4, 8), (8,), (8, 16), (16, 32), (8, 16, 32, 64)])
def test_speck_sees_no_further_than_the_radius_that_its_tiles_rely_on(strides):
    network = preset(MODELS, "model", "speck", {"strides": strides}).network(classes=1, channels=1)
    for weights in network.parameters():
        torch.nn.init.constant_(weights, 0.01)
    for level, stride in enumerate(strides):
        for cell in (640 // stride, 640 // stride - 1):
            pixels = torch.ones(1, 1, 64, 1280, dtype=torch.double, requires_grad=True)
            network.double().eval()(pixels)[level][0, 0, 0, cell].backward()
            seen = pixels.grad[0, 0].abs().sum(0).nonzero()
            assert (
                cell * stride - network.receptive_radius
                <= seen.min()
                < seen.max()
                < (cell + 1) * stride + network.receptive_radius
            )


def test_a_wrong_option_is_named():
    with pytest.raises(SpecksError, match="no option 'atention'"):
        preset(MODELS, "model", "yolov8n", {"atention": "ema"})
    with pytest.raises(SpecksError, match="attention"):
        preset(MODELS, "model", "yolov8n", {"attention": "se"})
