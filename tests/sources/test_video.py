import socket
import time
import tracemalloc

import av
import numpy as np
import pytest
from support import scene, write, write_video

from specks import read_frames
from specks.errors import FileError
from specks.sources import live, video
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


def remuxed(source, target, shift_s=0.0, spoil=None, sound_s=0):
    """A copy of a video's packets, as a lossless trim or a recorder makes it."""
    options = {} if target.suffix == ".mkv" else {"movflags": "faststart"}
    with av.open(str(source)) as old, av.open(str(target), "w", options=options) as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        if sound_s:
            sound = new.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(
                np.zeros((1, 8000 * sound_s), "f4"), "fltp", "mono"
            )
            silence.sample_rate, silence.pts = 8000, 0
            new.mux(sound.encode(silence) + sound.encode())
        for number, packet in enumerate(p for p in old.demux() if p.size):
            copy = av.Packet(bytes(packet.size) if number == spoil else bytes(packet))
            shift = round(shift_s / packet.time_base)
            copy.pts, copy.dts, copy.duration = (
                packet.pts + shift,
                packet.dts + shift,
                packet.duration,
            )
            copy.time_base, copy.is_keyframe, copy.stream = (
                packet.time_base,
                packet.is_keyframe,
                stream,
            )
            new.mux(copy)
    return target


@pytest.mark.parametrize("sound_s", [0, 9])
@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv"])
@pytest.mark.parametrize("shift_s", [-3, 0, 5])
def test_a_video_need_not_start_at_zero(tmp_path, suffix, shift_s, sound_s):
    whole = write_video(tmp_path / "whole.mp4", (scene(seed, 64, 32)[0] for seed in range(40)), 10)
    path = remuxed(whole, tmp_path / f"a{suffix}", shift_s, sound_s=sound_s)
    count = 10 if shift_s < 0 and suffix != ".mkv" else 40  # an edit list hides negative times
    assert [frame.time_s for frame in read_frames(path)] == pytest.approx(np.arange(count) / 10)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(FileError, match="truncated"):
        list(read_frames(path))


def test_b_frames_in_avi_have_rising_times(tmp_path):
    pictures = [np.roll(scene(0)[0], step, 1) for step in range(20)]
    frames = list(read_frames(write_video(tmp_path / "a.avi", pictures, 10)))
    assert [frame.time_s for frame in frames] == pytest.approx(np.arange(20) / 10)


def test_a_stream_skips_and_counts_a_packet_that_ends_a_file(tmp_path):
    pictures = [scene(seed)[0] for seed in range(6)]
    whole = write_video(tmp_path / "whole.mov", pictures, 10, "png", "gray")
    path = remuxed(whole, tmp_path / "a.mov", spoil=2)
    frames = list(video.read_stream(str(path), "camera"))
    assert np.array_equal([frame.pixels for frame in frames], np.delete(pictures, 2, 0))
    assert next(live.keep_up((frame for frame in frames[-1:]), "camera")).dropped == 1
    with pytest.raises(FileError, match="damaged at frame 2"):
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
