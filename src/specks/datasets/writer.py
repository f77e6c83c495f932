"""Writing a data set in another format."""

import re
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path, PurePosixPath

from numpy.typing import NDArray

from specks import images
from specks.datasets.dataset import Dataset, Format, Sample
from specks.datasets.load import FORMATS
from specks.datasets.regions import cut_out
from specks.errors import FileError
from specks.files import UniqueNames, new_folder
from specks.progress import log, reported
from specks.sources.reader import read_image

# Bytes of a file name that are not UTF-8 come as surrogates, which no label file can hold.
_UNWRITABLE = re.compile("[\\x00-\\x1f\\udc80-\\udcff]")


def _writable(match: re.Match[str]) -> str:
    """Read a stray byte as Latin-1."""
    character = chr(ord(match[0]) & 0xFF)
    return character if character.isprintable() else "_"


class DatasetWriter:
    """Images go to disk as they are added; `close` writes the labels."""

    def __init__(self, out: Path, label_format: Format, class_names: tuple[str, ...]) -> None:
        self._out, self._format, self._class_names = out, FORMATS[label_format], class_names
        self._samples: list[Sample] = []
        self._names = UniqueNames("classes")

    def add(self, sample: Sample, pixels: NDArray | None = None) -> None:
        """Copy the sample's image byte for byte, or save `pixels` in its place."""
        name = PurePosixPath(_UNWRITABLE.sub(_writable, sample.name))
        if _UNWRITABLE.search(sample.name):
            log.warning("%a is not plain UTF-8 text, so its copy is called %s", sample.name, name)
        place = self._format.image_path(str(name.with_suffix("")), sample.split)
        name = name.with_name(self._names.claim(place).name + name.suffix)
        target = self._out / self._format.image_path(str(name), sample.split)
        if pixels is None:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(sample.image, target)
        else:
            images.save(pixels, target)
        self._samples.append(replace(sample, image=target, name=str(name)))

    def close(self) -> None:
        self._format.write(self._out, self._class_names, self._samples)


def own_format(dataset: Dataset) -> Format:
    """Choose the set's format for a copy, or COCO if Specks cannot write all of the set in it."""
    name = dataset.format
    if name == "via" or name == "masks" or FORMATS[name].losses(dataset.samples):
        log.info("the copy is in COCO format, which holds all of these labels")
        return "coco"
    return name


def write_dataset(
    dataset: Dataset, out: Path, label_format: Format, samples: Iterable[Sample] | None = None
) -> None:
    """Write a copy of `dataset`, or of other `samples` of it, into a new or empty folder."""
    if dataset.path.is_dir() and out.resolve().is_relative_to(dataset.path.resolve()):
        raise FileError(out, f"lies inside {dataset.path}, whose images it would double")
    chosen = list(dataset.samples if samples is None else samples)
    if any(sample.split for sample in chosen):
        chosen = [replace(sample, split=sample.split or "train") for sample in chosen]
    if lost := FORMATS[label_format].losses(chosen):
        log.warning("%s", lost)
    lacks_crowds = label_format in ("yolo", "voc")
    if lacks_crowds and any(sample.crowd and sample.finished is None for sample in chosen):
        log.warning("%s has no crowd regions; they become ordinary boxes", label_format)
    if lacks_crowds and any(sample.finished is not None for sample in chosen):
        fate = "each finished region with objects becomes an image of its own"
        log.warning("%s has no partly done frames; %s", label_format, fate)
    with new_folder(out) as staging:
        writer = DatasetWriter(staging, label_format, dataset.class_names)
        for sample in reported(chosen, len(chosen), "copying images"):
            if lacks_crowds and sample.finished is not None:
                for part in cut_out(sample, read_image(sample.image).pixels):
                    writer.add(*part)
            else:
                writer.add(sample)
        writer.close()
