"""A folder of images that stands in for a camera."""

import os
from contextlib import suppress

from specks.errors import FileError
from specks.sources.camera import Camera, CameraLost, CameraSettings, GrabFailed
from specks.sources.folders import list_folder
from specks.sources.frame import Frame
from specks.sources.reader import is_image, read_image


def _identity(path: str) -> tuple[str, int, int, int]:
    status = os.stat(path)
    return path, status.st_ino, status.st_size, status.st_mtime_ns


class FolderCamera(Camera):
    """Each grab reads the next file in name order. After the last, it starts again."""

    is_live = False

    def __init__(self, source: str, settings: CameraSettings) -> None:
        super().__init__(source, settings)
        self._waiting: list[str] = []  # last first
        self._last = ""
        self._ahead: tuple[object, Frame] | None = None

    def _upcoming(self) -> list[str]:
        if not os.path.isdir(self.source):
            raise CameraLost(self.source, "no such folder")
        if self._waiting:
            return self._waiting
        files = list_folder(self.source, is_image, quiet=bool(self._last))
        if not files:
            raise CameraLost(self.source, "holds no images")
        added = files[files.index(self._last) + 1 :] if self._last in files else []
        return (added or files)[::-1]

    def _read(self, path: str) -> Frame:
        identity = _identity(path)
        if self._ahead is None or self._ahead[0] != identity:
            self._ahead = identity, self._with_stated_bits(read_image(path))
        return self._ahead[1]

    def open(self, *, on_request: bool) -> None:
        self._upcoming()

    def check(self) -> None:
        """This also decodes the next file ahead of time, since a camera has no such delay."""
        path = self._upcoming()[-1]
        with suppress(FileError, OSError):
            self._read(path)

    def grab(self, timeout_s: float) -> Frame:
        self._waiting = self._upcoming()
        self._last = self._waiting.pop()
        try:
            return self._read(self._last)
        except (FileError, OSError) as error:
            raise GrabFailed(self._last, getattr(error, "cause", "is gone")) from error

    def close(self) -> None:
        self._ahead = None
