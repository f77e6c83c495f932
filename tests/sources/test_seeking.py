import numpy as np
import pytest
import tifffile
from support import real, scene, write_video

from specks.errors import FileError
from specks.sources.reader import count_frames, read_frame_at, read_frames


def assert_as_in_order(path, indices):
    frames = list(read_frames(path))
    assert count_frames(path) == len(frames)
    for index in indices:
        assert (read_frame_at(path, index % len(frames)).pixels == frames[index].pixels).all()
    with pytest.raises(FileError, match="has no frame"):
        read_frame_at(path, len(frames))


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.mp4", "libx264"),
        ("a.mkv", "libx264"),
        ("a.avi", "libx264"),
        ("a.avi", "mpeg4"),
        ("a.mpg", "mpeg2video"),
    ],
)
def test_a_videos_frames_are_those_of_reading_it_through(tmp_path, name, codec):
    frames = [np.roll(scene(0)[0], shift, 1) for shift in range(40)]
    write_video(tmp_path / name, frames, codec=codec)
    assert_as_in_order(tmp_path / name, [30, 0, 13, -1, 1])


def test_a_stacks_frames_are_those_of_reading_it_through(tmp_path):
    stack = np.random.default_rng(0).integers(0, 4096, (5, 2, 20, 30), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    assert_as_in_order(tmp_path / "a.tif", [7, 0, -1])


def test_an_nd2_files_frames_are_those_of_reading_it_through():
    for path in real("nd2").glob("*.nd2"):
        assert_as_in_order(path, [-1, 0])
