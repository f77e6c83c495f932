"""Each block against its formula, worked out in NumPy from the block's own weights."""

import math

import numpy as np
import pytest
import torch
from torch import nn

from specks.networks import attention, blocks, necks, scconv
from specks.networks.yolo import Yolo, YoloOptions

X = np.random.default_rng(0).normal(size=(16, 5, 6))


def value(tensor):
    return tensor.detach().numpy()


def ready(block):
    torch.manual_seed(0)
    for weights in block.parameters():
        nn.init.normal_(weights, 0.1, 0.3)
    return block.double().eval()


def run(block, x=X):
    """Second in a batch, so that pictures leaking into each other would show."""
    return value(block(torch.tensor(np.stack([x[::-1] * 3, x])))[1])


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(0)


def relu(x):
    return np.maximum(x, 0)


def silu(x):
    return x * sigmoid(x)


def gelu(x):
    return x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2


def pooled(x):
    return x.mean((1, 2), keepdims=True)


def windows(x, side, fill=0.0):
    padded = np.pad(x, [(0, 0), *[(side // 2,) * 2] * 2], constant_values=fill)
    return np.lib.stride_tricks.sliding_window_view(padded, (side, side), (1, 2))


def conv(layer, x):
    weights = value(layer.weight)
    parts = zip(
        np.split(weights, layer.groups),
        np.split(windows(x, weights.shape[2]), layer.groups),
        strict=True,
    )
    result = np.concatenate([np.einsum("oiab,ihwab->ohw", w, part) for w, part in parts])
    return result + (0 if layer.bias is None else value(layer.bias)[:, None, None])


def affine(layer, x):
    return x * value(layer.weight)[:, None, None] + value(layer.bias)[:, None, None]


def batch_norm(layer, x):
    return affine(layer, x / (1 + layer.eps) ** 0.5)


def group_norm(layer, x):
    groups = x.reshape(layer.num_groups, -1)
    scaled = (groups - groups.mean(1, keepdims=True)) / (
        groups.var(1, keepdims=True) + layer.eps
    ) ** 0.5
    return affine(layer, scaled.reshape(x.shape))


def conv_bn(block, x, activation=silu):
    return activation(batch_norm(block[1], conv(block[0], x)))


def mlp(block, x):
    return conv(block[2], relu(conv(block[0], x)))


def test_simam():
    mean, variance = pooled(X), X.var((1, 2), keepdims=True)
    energy = 4 * (variance + 1e-4) / ((X - mean) ** 2 + 2 * variance + 2e-4)
    assert np.allclose(run(attention.SimAM(16)), X * sigmoid(1 / energy))


def test_gam():
    block = ready(attention.GAM(16))
    gated = X * sigmoid(mlp(block.channel, X))
    spatial = conv_bn(block.spatial[1], conv_bn(block.spatial[0], gated, relu), sigmoid)
    assert np.allclose(run(block), gated * spatial)


def test_ema():
    block, groups = ready(attention.EMA(16, groups=4)), []
    for x in np.split(X, 4):
        rows, columns = (sigmoid(conv(block.along, x.mean(axis, keepdims=True))) for axis in (2, 1))
        wide, local = group_norm(block.norm, x * rows * columns), conv(block.local, x)
        crossed = (
            np.tensordot(softmax(a.mean((1, 2))), b, 1) for a, b in ((wide, local), (local, wide))
        )
        groups.append(x * sigmoid(sum(crossed)))
    assert np.allclose(run(block), np.concatenate(groups))


def test_coordinate_attention():
    block = ready(attention.CoordinateAttention(16))
    rows, columns = (
        sigmoid(
            conv(
                layer,
                conv_bn(
                    block.shared, X.mean(axis, keepdims=True), lambda x: x * (x + 3).clip(0, 6) / 6
                ),
            )
        )
        for layer, axis in ((block.rows, 2), (block.columns, 1))
    )
    assert np.allclose(run(block), X * rows * columns)


def test_cbam():
    block = ready(attention.CBAM(16))
    x = X * sigmoid(
        mlp(block.channel, pooled(X)) + mlp(block.channel, X.max((1, 2), keepdims=True))
    )
    assert np.allclose(
        run(block), x * sigmoid(conv(block.spatial, np.stack([x.mean(0), x.max(0)])))
    )


def test_seam():
    block = ready(attention.SEAM(16))
    inner, pointwise, _, norm = block.mix
    mixed = batch_norm(
        norm, gelu(conv(pointwise, X + batch_norm(inner[2], gelu(conv(inner[0], X)))))
    )
    assert np.allclose(run(block), X * np.exp(sigmoid(mlp(block.gate, pooled(mixed)))))


def test_acmix():
    block = ready(attention.ACmix(16, heads=2, window=3))
    projected, offsets = conv(block.project, X), value(block.offsets).reshape(3, 3, 8)
    heads = []
    for query, key, values in projected.reshape(3, 2, 8, 5, 6).swapaxes(0, 1):
        keys = windows(key, 3) + offsets.transpose(2, 0, 1)[:, None, None]
        weights = softmax(np.einsum("dhw,dhwab->abhw", query / 8**0.5, keys).reshape(9, 5, 6))
        heads.append(np.einsum("abhw,dhwab->dhw", weights.reshape(3, 3, 5, 6), windows(values, 3)))
    taps = np.einsum(
        "tp,pdhw->dthw", value(block.taps.weight)[..., 0, 0], projected.reshape(6, 8, 5, 6)
    )
    alpha, beta = value(block.rates)
    expected = alpha * np.concatenate(heads) + beta * conv(block.gather, taps.reshape(72, 5, 6))
    assert np.allclose(run(block), expected)


def test_spatial_reconstruction():
    block = ready(scconv.SpatialReconstruction(16))
    gamma = value(block.norm.weight)[:, None, None]
    weight = sigmoid(group_norm(block.norm, X) * gamma / gamma.sum())
    (a1, a2), (b1, b2) = (
        np.split(X * np.where(weight > 0.5, above, weight), 2) for above in (1, 0)
    )
    assert np.allclose(run(block), np.concatenate([a1 + b2, a2 + b1]))


def test_channel_reconstruction():
    block = ready(scconv.ChannelReconstruction(16))
    upper, lower = conv(block.squeeze_rich, X[:8]), conv(block.squeeze_cheap, X[8:])
    rich = conv(block.groupwise, upper) + conv(block.pointwise, upper)
    cheap = np.concatenate([conv(block.extend, lower), lower])
    shares = softmax(np.stack([pooled(rich), pooled(cheap)]))
    assert np.allclose(run(block), shares[0] * rich + shares[1] * cheap)


def test_ghost_conv():
    block = ready(blocks.GhostConv(16, 12, 3))
    primary = conv_bn(block.primary, X)
    assert np.allclose(run(block), np.concatenate([primary, conv_bn(block.cheap, primary)]))


def test_c2f():
    block = ready(blocks.C2f(16, 8, 2, blocks.residual_bottleneck))
    parts = np.split(conv_bn(block.enter, X), 2)
    for ((first, second),) in block.units:
        parts.append(parts[-1] + conv_bn(second, conv_bn(first, parts[-1])))
    assert np.allclose(run(block), conv_bn(block.leave, np.concatenate(parts)))


@pytest.mark.parametrize(("module", "function"), [(nn.SiLU, silu), (nn.ReLU, relu)])
def test_sppf_pools_over_5_9_and_13(module, function):
    block, x = ready(blocks.SPPF(16, 8, module)), np.random.default_rng(1).normal(size=(16, 15, 17))
    entered = conv_bn(block.enter, x, function)
    pyramid = [windows(entered, side, -np.inf).max((3, 4)) for side in (1, 5, 9, 13)]
    assert np.allclose(run(block, x), conv_bn(block.leave, np.concatenate(pyramid), function))


def test_fast_normalised_fusion():
    block = necks.WeightedSum(3)
    block.weights.data = torch.tensor([3.0, -2.0, 1.0])
    assert block(*torch.tensor([10.0, 99.0, 2.0])).item() == pytest.approx(32 / 4.001)


def test_a_distance_is_the_mean_of_its_bins():
    bins = torch.full((1, 4, 16), -99.0)
    bins[0, :, 3], bins[0, 1, 4] = 0, math.log(3)
    distances = Yolo(YoloOptions(), classes=1, channels=1).distances(bins.flatten(1))
    assert distances[0].tolist() == pytest.approx([3, 3.75, 3, 3])
