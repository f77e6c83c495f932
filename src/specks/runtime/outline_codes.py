"""The few numbers by which a network describes an outline, and the way back to its corners.

An outline starts as a disc whose radius varies with the angle. The disc is stretched along an
axis, and that axis is bent into a spine. A thin wire's width is thus a number of its own, and not
the small difference of two sides that each have an error. No number depends on which way the axis
points, and all that depend on the axis fade as a shape gets round, so the code never jumps.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import NDArray

HARMONICS, CORNERS = 8, 32
# A code's columns. Those up to LENGTHS are lengths, and a pair of columns is a vector x + iy.
CENTRE, STRETCH = 0, 2  # The stretch is the semi-axes' difference, at twice the axis's angle.
BENDS, WAVES, LENGTHS = 4, 8, 10  # The spine has two even terms, as vectors, and two odd ones.
LOG_RADIUS = 10  # of a disc with the same area
SQUARENESS = 11  # 0 for an ellipse and 1 for a rectangle
RIPPLES = 12  # the Fourier series of the disc's squared radius
SIZE = RIPPLES + 2 * HARMONICS

ORDERS = np.arange(1, HARMONICS + 1)
# Each row has the powers of x / semi-axis in a Legendre polynomial that spans a rod's length.
SPINE_TERMS = np.array(
    [np.pad(legendre.leg2poly(np.eye(5)[k]), (0, 4 - k)) for k in range(5)], np.float32
) * np.float32((4 / 3) ** (np.arange(5) / 2))
_ANGLES = 2 * np.pi * np.arange(CORNERS) / CORNERS
_HARMONICS = 2 * np.exp(-1j * _ANGLES[:, None] * ORDERS).astype(np.complex64).view(np.float32).T
_COS, _SIN = np.float32([np.cos(_ANGLES), np.sin(_ANGLES)])
_LEAST_RADIUS_SQUARED = 0.04
# Stretching would turn fine ripples into spikes at a wire's ends, so they fade as it gets slender.
_FADING = np.float32(ORDERS / 40)
# Cells on one thin object disagree about its place by more than its width. So when shapes are
# compared, each is widened by this share of its stretch.
_SLACK = 0.2


def square_profile(angles: NDArray) -> NDArray:
    """Returns what turns the unit disc's squared radius into that of a square of equal area."""
    return np.pi / 4 / np.maximum(np.cos(angles) ** 2, np.sin(angles) ** 2) - 1


_SQUARE = np.float32(square_profile(_ANGLES))


class Axes(NamedTuple):
    """The ellipse of each code. Every field is (n,)."""

    centre: NDArray
    direction: NDArray  # of the long axis, as a complex number of length 1
    long: NDArray  # semi-axes
    short: NDArray

    @classmethod
    def of(cls, codes: NDArray) -> Axes:
        stretch, product = vectors(codes, STRETCH), np.exp(2 * codes[:, LOG_RADIUS])
        half = abs(stretch) / 2
        long = half + np.sqrt(half**2 + product)
        return cls(vectors(codes, CENTRE), np.exp(0.5j * np.angle(stretch)), long, product / long)


def vectors(codes: NDArray, column: int) -> NDArray:
    return codes[:, column] + 1j * codes[:, column + 1]


def scale(codes: NDArray, factor: float) -> None:
    """Enlarges the outlines in place, about the origin."""
    codes[:, :LENGTHS] *= factor
    codes[:, LOG_RADIUS] += np.log(factor)


def spines(codes: NDArray, direction: NDArray) -> NDArray:
    """Returns (n, 5) coefficients of powers of x / semi-axis, which sum to a sideways distance."""
    bend, more = ((vectors(codes, BENDS + at) * direction.conj()).imag for at in (0, 2))
    return np.stack([codes[:, WAVES], bend, codes[:, WAVES + 1], more], 1) @ SPINE_TERMS[1:]


def along(spine: NDArray, shares: NDArray) -> tuple[NDArray, NDArray]:
    """Returns each polynomial's values and derivatives at its row of `shares`."""
    value, slope = spine[:, -1:], np.zeros_like(spine[:, -1:])
    for coefficient in spine.T[-2::-1]:
        value, slope = value * shares + coefficient[:, None], slope * shares + value
    return value, slope


def corners(codes: NDArray) -> NDArray:
    """Returns (n, CORNERS, 2) outlines, which run clockwise as seen on screen."""
    centre, direction, long, short = (column[:, None] for column in Axes.of(codes))
    ripples = np.ascontiguousarray(codes[:, RIPPLES:], np.float32).view(np.complex64)
    ripples = ripples * direction.repeat(HARMONICS, 1).cumprod(1, np.complex64)
    ripples /= 1 + np.square(np.square(long / short * _FADING))
    squared = 1 + ripples.view(np.float32) @ _HARMONICS + codes[:, SQUARENESS, None] * _SQUARE
    radii = np.sqrt(np.maximum(squared, _LEAST_RADIUS_SQUARED))
    # Straight edges between the corners must not cost any area.
    area = (radii * np.roll(radii, 1, 1)).sum(1, keepdims=True) * (_SIN[1] / 2)
    radii *= np.sqrt(np.pi / area)
    shares = radii * _COS
    sideways, slope = along(spines(codes, direction[:, 0]), shares)
    slope = slope / long
    across = radii * _SIN * short / np.sqrt(1 + slope**2)
    points = np.stack([shares * long - across * slope, sideways + across], -1, dtype=np.float32)
    placed = points.view(np.complex64)[..., 0] * direction + centre
    return placed.astype(np.complex64)[..., None].view(np.float32)


def overlap(codes: NDArray, first: NDArray, second: NDArray) -> NDArray:
    """Estimates the IoU of these pairs of rows, from their Gaussians' Bhattacharyya distance."""
    centre, direction, long, short = Axes.of(codes)
    wide, narrow = long**2, short**2 + (_SLACK * (long - short)) ** 2
    # A covariance is its mean variance, and half of their difference at twice its angle.
    means, halves, roots = (wide + narrow) / 2, (wide - narrow) / 2 * direction**2, wide * narrow
    mean, half = (means[first] + means[second]) / 2, (halves[first] + halves[second]) / 2
    determinant, apart = mean**2 - abs(half) ** 2, centre[first] - centre[second]
    spread = (mean * abs(apart) ** 2 - (half.conj() * apart**2).real) / determinant
    unlike = determinant / np.sqrt(roots[first]) / np.sqrt(roots[second])
    # With this power, two equal discs get 0.5 where their IoU is 0.5.
    return (np.exp(-spread) / unlike) ** 2.5
