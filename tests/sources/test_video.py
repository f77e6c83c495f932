import socket
import time
import tracemalloc

import numpy as np
import pytest
from support import scene, write, write_video

from specks import read_frames
from specks.errors import FileError
from specks.sources import live
from specks.sources.frame import Frame


def test_frames_come_exactly_with_their_times(tmp_path):
    pictures = [scene(seed)[0] for seed in range(5)]
    frames = list(read_frames(write_video(tmp_path / "a.mkv", pictures, 10, "ffv1", "gray")))
    assert np.array_equal([frame.pixels for frame in frames], pictures)
    assert [frame.time_s for frame in frames] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])


@pytest.mark.parametrize("suffix", [".mp4", ".avi", ".mkv"])
def test_a_cut_video_is_an_error_and_a_whole_one_is_not(tmp_path, suffix):
    path = write_video(tmp_path / f"a{suffix}", (scene(seed)[0] for seed in range(60)))
    assert len(list(read_frames(path))) == 60
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(FileError, match=f"a{suffix}"):
        list(read_frames(path))


def test_a_long_video_takes_the_memory_of_a_few_frames(tmp_path):
    picture = scene(0)[0]
    frames = read_frames(write_video(tmp_path / "a.mp4", [picture] * 2000))
    next(frames)
    tracemalloc.start()
    count = sum(1 for _ in frames)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 1999
    assert peak < 30 * 3 * picture.size


def test_a_playlist_posing_as_a_video_opens_no_connection(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n"
        with pytest.raises(FileError):
            list(read_frames(write(tmp_path / "a.mp4", playlist)))
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_a_stream_password_stays_out_of_messages():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}/line"
        with pytest.raises(FileError) as caught:
            list(read_frames(f"rtsp://admin:hunter2@{place}?key=hunter2"))
    assert place in str(caught.value)
    assert "hunter2" not in str(caught.value)


def camera(pictures):
    for index, pixels in enumerate(pictures):
        yield Frame(pixels, "camera", index)


def test_a_slow_consumer_gets_the_newest_frames_and_a_count_of_the_lost():
    taken = []
    with pytest.raises(FileError, match="stopped sending"):
        for frame in live.keep_up(camera([scene(0)[0]] * 200), "camera"):
            taken.append(frame)
            time.sleep(0.1)
    assert taken[-1].index == 199
    assert len(taken) < 100
    assert len(taken) + taken[-1].dropped == 200


def test_black_frames_are_a_fault_never_a_result(monkeypatch):
    monkeypatch.setattr(live, "BLANK_LIMIT_S", 0.05)
    black = iter(lambda: None, 0)
    with pytest.raises(FileError, match="blank"):
        next(live.keep_up(camera(np.zeros((8, 8), np.uint8) for _ in black), "camera"))
