"""Augmentations that move no box. Pictures are H×W×C float32, as shares of white."""

import cv2
import numpy as np
import torch
from numpy.typing import NDArray


def jitter_hsv(
    pixels: NDArray, rng: np.random.Generator, hue: float, saturation: float, value: float
) -> NDArray:
    """`hue` is a share of the colour circle; the others are the largest relative changes."""
    turn, richer, brighter = (rng.uniform(-1, 1, 3) * (hue, saturation, value)).tolist()
    if pixels.shape[2] == 1:
        return np.minimum(pixels * (1 + brighter), 1)
    hues, saturations, values = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV))
    hues += 360 * (turn % 1)  # OpenCV wraps angles over 360
    planes = [
        hues,
        np.minimum(saturations * (1 + richer), 1),
        np.minimum(values * (1 + brighter), 1),
    ]
    return cv2.cvtColor(cv2.merge(planes), cv2.COLOR_HSV2RGB)


def auto_augment(pixels: NDArray, rng: np.random.Generator) -> NDArray:
    """Two of RandAugment's photometric operations, at its default magnitude of 9 in 30."""
    from torchvision.transforms.v2 import functional

    def factor() -> float:
        return 1 + 0.27 * float(rng.choice([-1, 1]))

    operations = [
        lambda image: image,
        functional.autocontrast,
        functional.equalize,
        lambda image: functional.posterize(image, 7),
        lambda image: functional.solarize(image, 0.7),
        lambda image: functional.adjust_brightness(image, factor()),
        lambda image: functional.adjust_contrast(image, factor()),
        lambda image: functional.adjust_saturation(image, factor()),
        lambda image: functional.adjust_sharpness(image, factor()),
    ]
    image = torch.from_numpy(pixels.clip(0, 1)).permute(2, 0, 1)
    for index in rng.integers(len(operations), size=2):
        image = operations[index](image)
    return image.permute(1, 2, 0).numpy()


def erase(pixels: NDArray, rng: np.random.Generator) -> NDArray:
    """Fill 2 to 33% of the picture with noise, in place. Returns that box."""
    size = np.array(pixels.shape[1::-1])
    shares = np.sqrt(rng.uniform(0.02, 0.33) * 3.0 ** (rng.uniform(-1, 1) * np.array([1, -1])))
    x1, y1 = corner = (rng.random(2) * (1 - shares) * size).astype(int)
    x2, y2 = corner + (shares * size).astype(int)
    pixels[y1:y2, x1:x2] = rng.random(pixels[y1:y2, x1:x2].shape, np.float32)
    return np.array([x1, y1, x2, y2])
