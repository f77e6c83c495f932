"""One whole Detector call against the fastest peer's network alone; then start-up and memory.

Uses the models that training.py leaves. REAL is a folder with deeppcb and whitefly.
"""

import itertools
import json
import statistics
import sys
from pathlib import Path

import numpy as np
from common import WORK, measure, median_ms, print_markdown, run_peer, specks_command

import specks
from specks import images

# The model, its frames' size, and the size that the peers get.
CASES = {
    "jet": (136, 1020, "160x1024"),
    "deeppcb": (640, 640, "640x640"),
    "whitefly": (3840, 2748, "1920x1376"),
}


def unseen_frames(name: str, real: Path) -> list[np.ndarray]:
    """Frames with objects in them, extended by mirroring where they are too small."""
    width, height, _ = CASES[name]
    folder = WORK / "data/jet/images/test" if name == "jet" else real / name / "images/val"
    frames = []
    for frame in itertools.islice(specks.read_frames(folder), 10):
        more = [(0, max(height - frame.height, 0)), (0, max(width - frame.width, 0)), (0, 0)]
        padded = np.pad(frame.pixels, more[: frame.pixels.ndim], "reflect")
        frames.append(np.ascontiguousarray(padded[:height, :width]))
    return frames


def call_ms(name: str, frames: list[np.ndarray]) -> float:
    detector, turns = specks.Detector.load(WORK / "runs" / name), itertools.cycle(frames)
    return median_ms(lambda: detector(next(turns)), 4)


def main() -> None:
    run_peer("speed.py", WORK / "peer-speed.json", *(size for _, _, size in CASES.values()))
    peers, calls = json.loads((WORK / "peer-speed.json").read_text()), []
    commands = {"`specks --help`": specks_command("--help")}
    for name, (width, height, size) in CASES.items():
        frames = unseen_frames(name, Path(sys.argv[1]))
        ours, (peer, theirs) = call_ms(name, frames), min(peers[size].items(), key=lambda p: p[1])
        calls.append(
            [
                f"{width}×{height}",
                name,
                f"{ours:.2f}",
                peer,
                f"{theirs:.1f}",
                f"{theirs / ours:.1f}×",
            ]
        )
        images.save(frames[0], file := WORK / f"{name}.jpg")
        commands[f"`specks detect`, one {width}×{height} JPEG"] = specks_command(
            "detect", WORK / "runs" / name, file
        )
    print_markdown(["frame", "model", "Specks, ms", "fastest peer", "its ms", "ratio"], calls)
    rows = []
    for name, command in commands.items():
        seconds, megabytes = map(
            statistics.median, zip(*(measure(command) for _ in range(5)), strict=True)
        )
        rows.append([name, f"{seconds:.2f}", f"{megabytes:.0f}"])
    print_markdown(["whole command", "seconds", "peak MB"], rows)


if __name__ == "__main__":
    main()
