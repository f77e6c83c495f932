"""Small scenes with known boxes, and ways to run the product as a user does."""

import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from specks.datasets.dataset import Sample
from specks.detections import Detections

NAMES = ("disc", "square")
STORED = Path(__file__).with_name("stored")
_REAL = Path(__file__).parents[2] / "shared" / "data"


def real(name):
    if not (_REAL / name).exists():
        pytest.skip(f"the {name} images are not here")
    return _REAL / name


def scene(seed, width=128, height=96, count=4, radii=(6, 10)):
    """Bright discs and squares that do not touch, on noise."""
    rng = np.random.default_rng(seed)
    pixels = rng.normal(70, 6, (height, width)).astype(np.uint8)
    pitch = 2 * radii[1] + 12
    columns = width // pitch
    rows = []
    for cell in rng.permutation(columns * (height // pitch))[:count].tolist():
        x, y = (int((n + 0.5) * pitch + rng.integers(-4, 5)) for n in divmod(cell, columns)[::-1])
        radius, class_id = int(rng.integers(radii[0], radii[1] + 1)), int(rng.integers(2))
        if class_id:
            pixels[y - radius : y + radius + 1, x - radius : x + radius + 1] = 200
        else:
            cv2.circle(pixels, (x, y), radius, 200, -1)
        rows.append((x - radius, y - radius, x + radius + 1, y + radius + 1, class_id))
    table = np.array(rows, float).reshape(-1, 5)
    return pixels, table[:, :4], table[:, 4].astype(int)


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def yolo_rows(xyxy, class_id, width, height):
    return "".join(
        f"{c} {(x1 + x2) / 2 / width} {(y1 + y2) / 2 / height} {(x2 - x1) / width} {(y2 - y1) / height}\n"
        for c, (x1, y1, x2, y2) in zip(class_id.tolist(), xyxy.tolist(), strict=True)
    )


def write_set(root, splits, make=scene, names=NAMES):
    """A YOLO set with this many images in each split."""
    seed = 0
    for split, count in splits.items():
        for _ in range(count):
            pixels, xyxy, class_id = make(seed := seed + 1)
            write(root / "images" / split / f"s{seed}.png", pixels)
            rows = yolo_rows(xyxy, class_id, *pixels.shape[1::-1])
            write(root / "labels" / split / f"s{seed}.txt", rows)
    places = "".join(f"{split}: images/{split}\n" for split in splits)
    write(root / "data.yaml", f"{places}names: {json.dumps(list(names), ensure_ascii=False)}\n")
    return root


def sample(xyxy, class_id=None, size=(1000, 1000), name="a.png", **more):
    xyxy = np.array(xyxy, float).reshape(-1, 4)
    class_id = np.zeros(len(xyxy), int) if class_id is None else np.array(class_id, int)
    return Sample(Path(name), name, *size, xyxy, class_id, **more)


def found(xyxy, confidence, class_id, names=NAMES):
    xyxy = np.array(xyxy, float).reshape(-1, 4)
    return Detections(xyxy, np.array(confidence, float), np.array(class_id, int), names)


def write_video(path, frames, rate=25, codec="libx264", pix_fmt="yuv420p"):
    import av

    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate)
        for index, pixels in enumerate(frames):
            if index == 0:
                context = stream.codec_context
                (context.height, context.width), context.pix_fmt = pixels.shape, pix_fmt
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray")))
        container.mux(stream.encode())
    return path


def command(*arguments):
    return [sys.executable, "-m", "specks", *map(str, arguments)]


def specks(*arguments, code=0, **more):
    result = subprocess.run(command(*arguments), capture_output=True, encoding="utf-8", **more)
    assert result.returncode == code, result.stderr
    assert "Traceback" not in result.stderr
    return result


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def eventually(condition, seconds=10):
    limit = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < limit, "it never happened"
        time.sleep(0.01)
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def interrupt(monkeypatch, at, how=None):
    """Keep a checkpoint at every step, and break the training at one of them."""
    from specks.training.engine import loop
    from specks.training.engine.learner import Learner

    step = Learner.step

    def breaking(learner, number, progress):
        if number == at and how is None:
            raise KeyboardInterrupt
        if number == at:
            how(learner)
        return step(learner, number, progress)

    monkeypatch.setattr(loop, "CHECKPOINT_EVERY_S", 0)
    monkeypatch.setattr(Learner, "step", breaking)
