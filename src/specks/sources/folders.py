"""Listing the frames' files in a folder, and saying what is left out."""

import os
from collections import Counter
from collections.abc import Callable, Iterable

from specks.files import StrPath, walk
from specks.progress import log

RESULT_FILES = "detections.csv", "detections.jsonl"  # together they mark `detect --out`'s folder
JET_RESULT_FILES = "jets.csv", "drops.csv"
_RESULTS = {"detect": RESULT_FILES, "jet watch": JET_RESULT_FILES}

# These kinds lie beside pictures and hold none. Any other file may be a picture.
_OTHER_ENDINGS = """bak bat cache cfg css csv data db doc docx htm html ini ipynb js json jsonl
    license list lnk log lst md names ods odt ome onnx pdf pt py readme roi rst safetensors sh
    sqlite sqlite-journal sqlite-shm sqlite-wal toml tsv txt url xls xlsx xml xmp yaml yml"""
_NO_PICTURES = frozenset(_OTHER_ENDINGS.split())
_MOST_NAMED = 10


def may_be_picture(path: str) -> bool:
    """Tell whether a file may hold a picture, even of a kind that Specks cannot read."""
    return os.path.basename(path).rpartition(".")[2].lower() not in _NO_PICTURES


def warn_of_skipped(folder: StrPath, unread: Iterable[str]) -> None:
    """Name those of the `unread` files that may hold pictures."""
    if not (skipped := list(filter(may_be_picture, unread))):
        return
    names = [os.path.relpath(path, folder) for path in skipped[:_MOST_NAMED]]
    kinds = Counter(os.path.splitext(path)[1].lower() for path in skipped[_MOST_NAMED:])
    names += [f"{count:,} more {kind or 'with no suffix'}" for kind, count in kinds.most_common(20)]
    log.warning("%s: skipped, as their kind is not read here: %s", folder, ", ".join(names))


def list_folder(
    folder: StrPath,
    is_wanted: Callable[[str], object],
    skip: StrPath | None = None,
    *,
    quiet: bool = False,
) -> list[str]:
    """The wanted files below `folder`, but not below `skip` or in a folder of earlier results.

    What is left out is named in the log, unless `quiet`.
    """
    skipped = skip and os.path.realpath(skip)

    def enters(inner: str) -> bool:
        if skipped and os.path.realpath(inner) == skipped:
            return False
        for command, names in _RESULTS.items():
            if all(os.path.exists(os.path.join(inner, name)) for name in names):
                if not quiet:
                    log.info("%s is left out, as it holds results of `specks %s`", inner, command)
                return False
        return True

    wanted: list[str] = []
    unread: list[str] = []
    for path in walk(folder, enters):
        (wanted if is_wanted(path) else unread).append(path)
    if not quiet:
        warn_of_skipped(folder, unread)
    return wanted
