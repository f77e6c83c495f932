"""One whole Detector call against the fastest peer's network alone; then start-up and memory.

Uses the models that training.py leaves. REAL is a folder with deeppcb and whitefly.
"""

import itertools
import json
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
from common import ANSWER, WORK, measure, median_ms, print_markdown, specks_command, start_peer

import specks
from specks import images

TURNS = 9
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


def side_by_side(
    detector: specks.Detector, frames: list[np.ndarray], peers: subprocess.Popen, size: str
) -> tuple[float, str, float]:
    """Our median, the fastest peer, and its median. In turns, as a machine's pace drifts."""
    turns, ours, theirs = itertools.cycle(frames), [], []
    for _ in range(TURNS):
        print(size, file=peers.stdin, flush=True)
        answer = next(line for line in peers.stdout if line.startswith(ANSWER))
        theirs.append(json.loads(answer.removeprefix(ANSWER)))
        ours.append(median_ms(lambda: detector(next(turns)), 0.3))
    medians = {peer: statistics.median(turn[peer] for turn in theirs) for peer in theirs[0]}
    return statistics.median(ours), *min(medians.items(), key=lambda pair: pair[1])


def main() -> None:
    peers, calls = start_peer("speed.py", stdin=subprocess.PIPE, stdout=subprocess.PIPE), []
    commands = {"`specks --help`": specks_command("--help")}
    for name, (width, height, size) in CASES.items():
        frames = unseen_frames(name, Path(sys.argv[1]))
        detector = specks.Detector.load(WORK / "runs" / name)
        ours, peer, theirs = side_by_side(detector, frames, peers, size)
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
    peers.communicate()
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
