"""Instance masks: pictures with 0 for the background and a value for each object."""

import os
import re
from collections import defaultdict

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from specks.datasets.dataset import Problem
from specks.datasets.description import Description, listed_classes
from specks.datasets.folder import MASK_FOLDERS, ROLES, Folder, stem
from specks.datasets.labels import ONLY_CLASS, Box, ImageLabels, Labels
from specks.datasets.shapes import Mask
from specks.errors import FileError, wrap_file_errors
from specks.progress import reported
from specks.sources.reader import image_size

_FOLDERS = MASK_FOLDERS | {"mask", "labels", "label", "annotations", "segmaps", "ground_truth"}
_SUFFIX = re.compile(r"[_.-](?:masks?|labels?|seg|gt)$")


def _pair(folder: Folder) -> tuple[dict[str, list[str]], list[str]]:
    """Return the masks of each image, and the masks that have no image."""
    images, masks = defaultdict(list), {}
    for file in (*folder.images, *folder.masks):
        parts, name = [p.lower() for p in folder.parts(os.path.dirname(file))], stem(file).lower()
        place = tuple(part for part in parts if part not in _FOLDERS and part not in ROLES)
        if _SUFFIX.search(name) or not _FOLDERS.isdisjoint(parts):
            masks[file] = place, _SUFFIX.sub("", name)
        else:
            images[place, name].append(file)
    pairs, orphans = defaultdict(list), []
    for file, (place, name) in masks.items():
        # An image with a folder of its own name may have a mask for each of its objects.
        fits = images.get((place, name)) or images.get((place, "".join(place[-1:])), [])
        if len(fits) == 1:
            pairs[fits[0]].append(file)
        else:
            orphans.append(file)
    return pairs, orphans


def _values(file: str) -> NDArray:
    """Read a mask's numbers. The frame readers would apply its palette and refuse 32 bits."""
    with wrap_file_errors(file, "cannot be read", ValueError, Image.DecompressionBombError):
        if file.lower().endswith((".tif", ".tiff")):
            import tifffile

            image_size(file)  # This refuses a picture that is too large.
            values = tifffile.imread(file)
        else:
            with Image.open(file) as picture:
                if picture.format == "JPEG":
                    raise FileError(file, "is a JPEG, which blurs a mask's values; save it as PNG")
                values = np.asarray(picture)
    if values.ndim == 3 and values.shape[2] in (3, 4) and values.dtype == np.uint8:
        return values[..., :3] @ np.array([1 << 16, 1 << 8, 1])
    if values.ndim != 2 or (values.dtype.kind == "f" and (values % 1).any()):
        raise FileError(file, "is no instance mask: it must be one plane of whole numbers")
    return values


def _objects(values: NDArray, x: int = 0, y: int = 0) -> list[Mask]:
    from scipy.ndimage import find_objects

    numbered, is_object = np.zeros(values.shape, np.int32), values != 0
    numbered[is_object] = np.unique(values[is_object], return_inverse=True)[1] + 1
    return [
        Mask.of(numbered[rows, columns] == number, x + columns.start, y + rows.start)
        for number, (rows, columns) in enumerate(find_objects(numbered), 1)
    ]


def _pieces(mask: Mask) -> NDArray:
    return cv2.connectedComponents(mask.pixels.view(np.uint8))[1]


def read(folder: Folder, description: Description | None) -> Labels:
    """Read the masks, and take those that lie among the folder's images out of them."""
    pairs, orphans = _pair(folder)
    if not pairs:
        return Labels()
    taken = {*orphans, *(file for files in pairs.values() for file in files)}
    folder.images = [image for image in folder.images if image not in taken]
    labels = Labels(listed_classes(folder, description) or (ONLY_CLASS,))
    for file in orphans:
        labels.add_orphan(file)
    objects: dict[str, list[Mask]] = {}
    for image, files in reported(pairs.items(), len(pairs), "reading masks"):
        with labels.noting_errors():
            found, (width, height) = [], image_size(image)
            for file in files:
                if (values := _values(file)).shape != (height, width):
                    own = "{}×{}".format(*values.shape[::-1])
                    raise FileError(file, f"is {own}, but its image {image} is {width}×{height}")
                found += _objects(values)
            objects[image] = found

    example = next(iter(pairs.values()))[0]
    in_pieces = [_pieces(mask).max() > 1 for found in objects.values() for mask in found]
    is_binary = all(len(found) <= 1 for found in objects.values())
    if len(labels.class_names) > 1 or (not is_binary and 2 * sum(in_pieces) > len(in_pieces)):
        cause = "and the other masks seem to have a value for each class, or soft edges"
        needed = "Specks needs one class with a value for each object, or else COCO"
        labels.problems.append(Problem(example, f"{cause}; {needed}"))
    elif is_binary and any(in_pieces):
        cause = "and the other masks are black and white, so each patch counts as an object"
        labels.problems.append(Problem.warning(example, f"{cause}, and touching objects as one"))
        objects = {
            image: [piece for mask in found for piece in _objects(_pieces(mask), *mask.bounds[:2])]
            for image, found in objects.items()
        }
    for image, files in pairs.items():
        boxes = [Box.around(0, mask) for mask in objects.get(image, ())]
        labels.by_image[image] = ImageLabels(files[0], boxes)
    return labels
