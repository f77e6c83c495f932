"""The watcher on simulated frames."""

from pathlib import Path

IMAGES = 450


def show(out: Path, seconds: float) -> None:
    print(f"The simulated frames are in {out / 'data'}")
