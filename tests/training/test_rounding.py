import pytest
import torch

from specks.training.export.rounding import LEVELS, compensated


@pytest.mark.parametrize("seed", range(3))
def test_weights_land_on_the_quantisers_levels_and_their_errors_cancel(seed):
    generator = torch.Generator().manual_seed(seed)
    causes, mixing, weights = (
        torch.randn(shape, generator=generator) for shape in ((500, 6), (6, 40), (8, 40))
    )
    inputs = (causes @ mixing + 2).relu()
    rounded = compensated(weights, inputs.T @ inputs)
    step = weights.abs().amax(1, keepdim=True) / LEVELS
    assert torch.equal(rounded.abs().amax(1), weights.abs().amax(1))
    assert torch.allclose(rounded / step, (rounded / step).round(), atol=1e-3)
    ours, nearest = (
        (inputs @ (own - weights).T).square().mean()
        for own in (rounded, (weights / step).round() * step)
    )
    assert ours < nearest / 3


def test_a_layer_that_sees_only_zeros_is_rounded_to_the_nearest_level():
    weights = torch.tensor([[64.0, 1.4, -2.6], [0, 0, 0]])
    assert compensated(weights, torch.zeros(3, 3)).tolist() == [[64, 1, -3], [0, 0, 0]]
