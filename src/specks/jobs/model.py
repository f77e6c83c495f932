"""A reference to a model file, which travels with tasks. Each worker opens the file once."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Self

from specks import __version__
from specks.errors import FileError, SpecksError
from specks.files import StrPath, fingerprint_of
from specks.runtime.detector import Detector
from specks.runtime.session import read_model


@dataclass(frozen=True)
class SharedModel:
    path: Path
    fingerprint: str
    device: str
    threads: int | None
    release: str

    @classmethod
    def of(cls, model: StrPath, device: str = "cpu", threads: int | None = None) -> Self:
        """Opens the model here too, so that a bad one is refused before any work."""
        content, path = read_model(model)
        shared = cls(path.absolute(), fingerprint_of(content), device, threads, __version__)
        _opened(shared)
        return shared

    @property
    def detector(self) -> Detector:
        try:
            return _opened(self)
        except FileError as error:  # no fault of the frame at hand, so it ends the job
            raise SpecksError(f"on a worker, {error}; all must see the same files") from None


@lru_cache(2)
def _opened(model: SharedModel) -> Detector:
    if model.release != __version__:
        raise SpecksError(f"a worker has Specks {__version__}, and this machine {model.release}")
    content, path = read_model(model.path)  # once, so that what is checked is what runs
    if fingerprint_of(content) != model.fingerprint:
        raise FileError(path, "is not the model that the job began with")
    return Detector.of(content, path, device=model.device, threads=model.threads)
