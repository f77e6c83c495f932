"""How reading and checking grow with the size of a set, and detecting with a video's length.

Uses the jet model that training.py leaves. REAL is a folder with deeppcb.
"""

import sys
from pathlib import Path

import av
import numpy as np
from common import WORK, measure, print_markdown, specks_command

from specks import images


def labelled(count: int) -> Path:
    """Tiny distinct images with five boxes each."""
    out, rng = WORK / "data" / f"{count}-images", np.random.default_rng(0)
    if not out.exists():
        (out / "labels").mkdir(parents=True)
        for index in range(count):
            images.save(
                rng.integers(256, size=(32, 32), dtype=np.uint8), out / "images" / f"{index}.png"
            )
            rows = (
                f"0 {x:.6f} {y:.6f} 0.1 0.1\n"
                for x, y in np.c_[np.linspace(0.1, 0.9, 5), rng.uniform(0.1, 0.9, 5)]
            )
            (out / "labels" / f"{index}.txt").write_text("".join(rows))
    return out


def video(count: int) -> Path:
    path, rng = WORK / "data" / f"{count}-frames.mp4", np.random.default_rng(0)
    if not path.exists():
        with av.open(str(path), "w") as container:
            stream = container.add_stream("h264", 65, {"preset": "ultrafast"}, width=64, height=64)
            for _ in range(count):
                pixels = rng.integers(190, 200, (64, 64), np.uint8)
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray")))
            container.mux(stream.encode())
    return path


def main() -> None:
    load = "import sys; from specks.datasets.load import load_dataset; load_dataset(sys.argv[1])"
    jobs = {"`data check`, deeppcb": specks_command("data", "check", Path(sys.argv[1], "deeppcb"))}
    for count in (10_000, 100_000):
        jobs[f"read {count:,} label files and image headers"] = [
            sys.executable,
            "-c",
            load,
            str(labelled(count)),
        ]
        jobs[f"`data check`, {count:,} images"] = specks_command("data", "check", labelled(count))
        jobs[f"`detect`, video of {count:,} frames"] = specks_command(
            "detect", WORK / "runs/jet", video(count), "--json"
        )
    rows = ([name, *"{:.1f} {:.0f}".format(*measure(jobs[name])).split()] for name in sorted(jobs))
    print_markdown(["job", "seconds", "peak MB"], rows)


if __name__ == "__main__":
    main()
