"""RTSP from a real server, which the test starts on loopback."""

import itertools
import shutil
import subprocess
import threading
from contextlib import closing, contextmanager

import av
import numpy as np
import pytest
import yaml
from support import free_port, write

from specks import read_frames
from specks.errors import FileError
from specks.line.cameras import supervised_frames
from specks.sources.camera import CameraSettings

pytestmark = pytest.mark.skipif(not shutil.which("mediamtx"), reason="needs mediamtx")
LOGIN = "line:hunter2"


@pytest.fixture
def server(tmp_path):
    place, (user, password) = f"127.0.0.1:{free_port()}", LOGIN.split(":")
    rights = [{"action": "publish"}, {"action": "read"}]
    settings = dict.fromkeys(["rtmp", "hls", "webrtc", "srt"], False) | {
        "rtspAddress": place,
        "rtspTransports": ["tcp"],
        "authInternalUsers": [{"user": user, "pass": password, "permissions": rights}],
        "paths": {"camera": {}},
    }
    command = ["mediamtx", write(tmp_path / "mediamtx.yml", yaml.safe_dump(settings))]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any(place in line for line in process.stdout)
            yield f"rtsp://{LOGIN}@{place}/camera"
        finally:
            process.kill()


@contextmanager
def publishing(url):
    """Each frame has a white bar, one step further to the right than the last."""
    stop, is_live = threading.Event(), threading.Event()

    def publish():
        with av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as container:
            stream = container.add_stream("libx264", 50, {"tune": "zerolatency", "g": "5"})
            stream.codec_context.width, stream.codec_context.height = 128, 96
            for index in itertools.takewhile(lambda _: not stop.wait(0.02), itertools.count()):
                pixels = np.full((96, 128), 60, np.uint8)
                pixels[:, index % 16 * 8 :][:, :8] = 220
                container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels, "gray")))
                is_live.set()

    (thread := threading.Thread(target=publish)).start()
    try:
        assert is_live.wait(20)
        yield
    finally:
        stop.set()
        thread.join()


def test_frames_come_whole_and_in_order_and_no_password_shows(server):
    with publishing(server):
        with closing(read_frames(server)) as stream:
            frames = list(itertools.islice(stream, 12))
        with pytest.raises(FileError, match="nauthorized") as refusal:
            next(read_frames(server.replace("hunter2", "hunter3")))
    bars = [frame.pixels.reshape(96, 16, -1).mean((0, 2)) for frame in frames]
    assert all(sorted(bar) == pytest.approx([60] * 15 + [220], abs=8) for bar in bars)
    assert (
        len({(bar.argmax() - each.index) % 16 for bar, each in zip(bars, frames, strict=True)}) == 1
    )
    assert "hunter" not in frames[0].source + str(refusal.value)


def test_a_stream_that_ends_is_an_error_and_is_taken_up_again(server):
    with closing(supervised_frames(server, CameraSettings())) as items:
        for _ in range(2):
            with publishing(server):
                frame = next(item for item in items if not isinstance(item, FileError))
                assert frame.pixels.shape[:2] == (96, 128)
            error = next(item for item in items if isinstance(item, FileError))
            assert "/camera" in str(error)
