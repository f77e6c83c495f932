"""The final training, which is `specks train` in a process of its own."""

import itertools
import os
import shlex
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from specks.errors import SpecksError, install_line
from specks.labelling.assistant import can_train
from specks.progress import log
from specks.reports.page import REPORT_FILE

_LINES_KEPT = 6


def _typed(*arguments: object) -> str:
    words = ["specks", *map(str, arguments)]
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


class FinalTraining:
    """Each training gets a new folder beside the set. `on_change` hears whether one is running."""

    def __init__(
        self, data: Path, start_from: Path | None, frames: str, on_change: Callable[[bool], None]
    ) -> None:
        self._data, self._start_from, self._frames = data, start_from, frames
        self._on_change, self._lock = on_change, threading.Lock()
        self._process: subprocess.Popen | None = None
        self._lines: deque[str] = deque(maxlen=_LINES_KEPT)
        self._run, self._command, self._state = Path(), "", "idle"

    def start(self, minutes: float) -> None:
        with self._lock:
            if self._state == "running":
                raise SpecksError("a training is running already")
            if not can_train():
                raise SpecksError(f"this needs specks[train]; {install_line('train')}")
            runs = (self._data.with_name(f"{self._data.name}-run{n}") for n in itertools.count(1))
            self._run = next(run for run in runs if not run.exists())
            arguments = ["train", self._data, "--out", self._run, "--minutes", f"{minutes:g}"]
            arguments += ["--from", self._start_from] if self._start_from else []
            self._process = subprocess.Popen(
                [sys.executable, "-X", "utf8", "-P", "-m", "specks", *map(str, arguments)],
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
            )
            self._command, self._state = _typed(*arguments), "running"
            self._lines.clear()
            self._on_change(True)
            log.info("training: %s", self._command)
            threading.Thread(target=self._follow, args=(self._process,), daemon=True).start()

    def _follow(self, process: subprocess.Popen) -> None:
        with process:
            for line in process.stdout or ():
                self._lines.append(line.rstrip())
        self._on_change(False)
        self._state = "failed" if process.returncode else "finished"

    def stop(self) -> None:
        """The run keeps its checkpoint, so `train --resume` can go on from there."""
        if self._process:
            self._process.terminate()
            self._process.wait()

    @property
    def report(self) -> Path:
        if self._state != "finished":
            raise SpecksError("no training has finished")
        return self._run / REPORT_FILE

    def to_json(self) -> dict[str, object]:
        detect = _typed("detect", self._run, self._frames, "--out", f"{self._run}-found")
        commands = {"train": self._command, "detect": detect}
        return {"state": self._state, "lines": list(self._lines), **commands}
