import numpy as np
import pytest
import tifffile
from support import real

from specks import read_frames
from specks.errors import FileError

STACK = np.random.default_rng(0).integers(4096, size=(3, 2, 20, 30), dtype=np.uint16)


def test_ome_gives_pixel_size_times_and_channels(tmp_path):
    metadata = {"axes": "TCYX", "PhysicalSizeX": 650, "PhysicalSizeXUnit": "nm", "TimeIncrement": 2}
    tifffile.imwrite(tmp_path / "a.ome.tif", STACK, metadata=metadata, compression="lzw")
    frames = list(read_frames(tmp_path / "a.ome.tif", channel=1))
    assert np.array_equal([frame.pixels for frame in frames], STACK[:, 1])
    assert [frame.time_s for frame in frames] == [0, 2, 4]
    assert frames[0].um_per_px == pytest.approx(0.65)


@pytest.mark.parametrize("truncate", [False, True])
def test_imagej_gives_pixel_size_and_times(tmp_path, truncate):
    metadata = {"axes": "TCYX", "unit": "micron", "finterval": 0.5}
    options = {"imagej": True, "resolution": (4, 4), "truncate": truncate}
    tifffile.imwrite(tmp_path / "a.tif", STACK, metadata=metadata, **options)
    frames = list(read_frames(tmp_path / "a.tif"))
    assert np.array_equal([frame.pixels for frame in frames], STACK.reshape(6, 20, 30))
    assert (frames[-1].um_per_px, frames[-1].time_s) == (0.25, 1.0)


@pytest.mark.parametrize("kind", [{"ome": True}, {"imagej": True}, {"resolution": (300, 300)}])
def test_an_uncalibrated_file_has_no_pixel_size(tmp_path, kind):
    tifffile.imwrite(tmp_path / "a.tif", STACK[0, 0], **kind)
    assert [frame.um_per_px for frame in read_frames(tmp_path / "a.tif")] == [None]


def test_pages_of_different_sizes_are_all_read(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for rows in (20, 10, 20):
            file.write(STACK[0, 0, :rows], metadata=None)
    assert sorted(frame.height for frame in read_frames(tmp_path / "a.tif")) == [10, 20, 20]


@pytest.mark.parametrize("kind", [{"ome": True}, {"imagej": True}, {"metadata": None}])
def test_a_cut_stack_is_an_error(tmp_path, kind):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, STACK, photometric="minisblack", **kind)
    path.write_bytes(path.read_bytes()[:4000])
    with pytest.raises(FileError, match="truncated"):
        list(read_frames(path))


def test_nd2_files_agree_with_the_library_read_whole():
    import nd2

    paths = sorted(real("nd2").glob("*.nd2"))
    assert paths
    for path in paths:
        frames = list(read_frames(path))
        with nd2.ND2File(path) as file:
            planes = file.asarray().reshape(-1, file.sizes["Y"], file.sizes["X"])
            calibration = file.metadata.channels[0].volume.axesCalibration[0]
        assert np.array_equal([frame.pixels for frame in frames], planes)
        assert frames[0].um_per_px == pytest.approx(calibration)


def test_the_stage_positions_of_an_ome_file_are_told_apart(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for stage in range(2):
            file.write(STACK[:2, stage], metadata={"axes": "TYX"})
    positions = [frame.position for frame in read_frames(tmp_path / "a.ome.tif")]
    assert positions == [{"P": stage, "T": time} for stage in range(2) for time in range(2)]
