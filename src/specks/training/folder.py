"""A run folder. It has one owner at a time, and never mixes the files of two runs."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from specks.errors import FileError, SpecksError, wrap_file_errors
from specks.reports.page import REPORT_FILE
from specks.runtime.session import MODEL_FILE

WEIGHTS_FILE = "weights.safetensors"


@dataclass(frozen=True)
class RunFolder:
    """It can be given wherever a model is expected."""

    path: Path

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def model(self) -> Path:
        return self.path / MODEL_FILE

    @property
    def weights(self) -> Path:
        return self.path / WEIGHTS_FILE

    @property
    def report(self) -> Path:
        return self.path / REPORT_FILE

    @property
    def checkpoint(self) -> Path:
        """This file exists only while the training is unfinished."""
        return self.path / "checkpoint.safetensors"

    @property
    def _outdated_mark(self) -> Path:
        return self.path / ".outdated"

    @property
    def is_outdated(self) -> bool:
        """Whether the run here is to be overwritten by one that has no checkpoint yet."""
        return self._outdated_mark.exists()

    def mark_current(self) -> None:
        self._outdated_mark.unlink(missing_ok=True)

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """The system frees the lock of a killed process. A new folder that stays empty goes."""
        is_new, lock = not self.path.exists(), FileLock(self.path / ".lock", timeout=0)
        with wrap_file_errors(self.path, "cannot be written"):
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except Timeout:
                raise FileError(self.path, "is in use by another training") from None
        try:
            yield
        finally:
            with suppress(OSError):  # On Windows, releasing the lock removes its file.
                os.unlink(lock.lock_file)
            lock.release()
            if is_new:
                with suppress(OSError):
                    self.path.rmdir()

    def _require_unused(self) -> None:
        if self.checkpoint.exists():
            cause = "holds an unfinished run; go on with --resume, or --overwrite it"
            raise FileError(self.path, cause)
        if self.model.exists() or self.weights.exists() or self.report.exists():
            cause = "holds a run already; choose another folder, or --overwrite it"
            raise FileError(self.path, cause)

    @contextmanager
    def claimed(self, *, resume: bool, overwrite: bool) -> Iterator[None]:
        """Makes this training the folder's owner. Under torchrun, the main process does that."""
        if self.path.is_file():
            raise FileError(self.path, "is a file, not a folder")
        is_main = os.environ.get("RANK", "0") == "0"
        with self._locked() if is_main else nullcontext():
            if not (resume or overwrite):
                self._require_unused()
            if marks := is_main and overwrite and not resume and not self.is_outdated:
                self._outdated_mark.touch()
            try:
                yield
            except SpecksError:  # A training that was refused leaves the old run as it was.
                if marks:
                    self.mark_current()
                raise

    @contextmanager
    def publishing(self) -> Iterator[RunFolder]:
        """Gives a folder for the finished files, which then replace the earlier run's.

        The model file changes in one step, and the old run's other files go before it does. The
        checkpoint goes last, so after a kill at any point, resuming does all of this again.
        """
        new = RunFolder(self.path / ".new")
        new.path.mkdir(exist_ok=True)
        yield new
        with wrap_file_errors(self.path, "cannot be written"):
            self.report.unlink(missing_ok=True)
            self.weights.unlink(missing_ok=True)
            for file in (new.model, new.weights, new.report):
                file.replace(self.path / file.name)
            shutil.rmtree(new.path)
            self.checkpoint.unlink()
