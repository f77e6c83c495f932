import numpy as np
import pytest
import tifffile
from support import real

from specks import read_frames
from specks.errors import FileError
from specks.sources.depth import white_of
from specks.sources.reader import holds_one_frame, image_size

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
        # A dark channel of a 16-bit camera needs no --bits, and a deep model takes it as it is.
        assert {white_of(frame, 255) for frame in frames} == {65535}
        assert white_of(min(frames, key=lambda own: own.pixels.mean()), 4095) == 4095


def test_the_stage_positions_of_an_ome_file_are_told_apart(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as file:
        for stage in range(2):
            file.write(STACK[:2, stage], metadata={"axes": "TYX"})
    positions = [frame.position for frame in read_frames(tmp_path / "a.ome.tif")]
    assert positions == [{"P": stage, "T": time} for stage in range(2) for time in range(2)]


def ome_set(folder, planes, record_in=None):
    """Files of one set with 0.5 µm pixels. `planes` gives each file's (stage, time) pairs."""
    images = ""
    for stage in range(2):
        data = "".join(
            f'<TiffData FirstT="{time}" IFD="{page}" PlaneCount="1"><UUID FileName="{name}">urn:{name}</UUID></TiffData>'
            for name, own in planes.items()
            for page, (at, time) in enumerate(own)
            if at == stage
        )
        images += f'<Image><Pixels DimensionOrder="XYCZT" Type="uint16" SizeX="30" SizeY="20" SizeC="1" SizeZ="1" SizeT="3" PhysicalSizeX="0.5" TimeIncrement="5000" TimeIncrementUnit="ms">{data}</Pixels></Image>'
    record = '<?xml version="1.0"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="urn:{}">{}</OME>'.format
    if record_in and record_in not in planes:
        (folder / record_in).write_text(record(record_in, images))
    for name, own in planes.items():
        body = images if record_in in (None, name) else f'<BinaryOnly MetadataFile="{record_in}"/>'
        with tifffile.TiffWriter(folder / name) as file:
            for stage, time in own:
                file.write(STACK[time, stage], description=record(name, body), metadata=None)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("record_in", [None, "a.tif", "set.companion.ome"])
@pytest.mark.parametrize(
    "planes",
    [
        {"a.tif": [(0, 0), (0, 1), (0, 2)], "b.tif": [(1, 0), (1, 1), (1, 2)]},
        {"a.tif": [(0, 0), (1, 0), (0, 1), (1, 1)], "b.tif": [(0, 2), (1, 2)]},
        {"a.tif": [(0, 0)], "b.tif": [(1, 0)], "c.tif": [(0, 1)]},
    ],
    ids=["by position", "by size", "by plane and stopped early"],
)
def test_each_file_of_an_ome_set_gives_its_own_planes(tmp_path, planes, record_in, caplog):
    ome_set(tmp_path, planes, record_in)
    (tmp_path / "b.tif").rename(tmp_path / "renamed.tif")
    planes = {name.replace("b.", "renamed."): own for name, own in planes.items()}
    for name, own in planes.items():
        frames = list(read_frames(tmp_path / name))
        assert [(frame.position["P"], frame.position["T"]) for frame in frames] == own
        assert np.array_equal([f.pixels for f in frames], [STACK[t, stage] for stage, t in own])
        assert [(f.time_s, f.um_per_px) for f in frames] == [(5 * time, 0.5) for _, time in own]
        assert holds_one_frame(tmp_path / name) == (len(own) == 1)
    assert not [record for record in caplog.records if record.name == "specks"]


def test_a_missing_ome_record_is_named(tmp_path, caplog):
    ome_set(tmp_path, {"a.tif": [(0, 0)], "b.tif": [(1, 0)]}, "a.tif")
    (tmp_path / "a.tif").unlink()
    assert [frame.um_per_px for frame in read_frames(tmp_path)] == [None]
    assert "b.tif: its OME record" in caplog.text


@pytest.mark.parametrize(
    ("unit", "options", "um_per_px", "warning"),
    [
        ("um", {"resolution": (20000, 20000), "resolutionunit": "centimeter"}, 0.5, ""),
        ("\\u00B5m", {"resolution": (2, 2)}, 0.5, ""),
        ("Microns", {"resolution": (2, 2)}, 0.5, ""),
        ("inch", {"resolution": (25400, 25400)}, 1, ""),
        ("inch", {"resolution": (300, 300)}, None, ""),
        ("pixel", {"resolution": (2, 1)}, None, ""),
        ("um", {"resolution": (2, 1)}, None, "not square (0.5 by 1 µm)"),
        ("cubit", {"resolution": (2, 2)}, None, "'cubit' is not known"),
    ],
)
def test_imagej_pixel_sizes(tmp_path, caplog, unit, options, um_per_px, warning):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, STACK[0, 0], imagej=True, metadata={"unit": unit}, **options)
    assert next(read_frames(path)).um_per_px == pytest.approx(um_per_px)
    assert warning in caplog.text and bool(warning) == bool(caplog.text)


@pytest.mark.parametrize(("unit", "seconds"), [("hr", 3600), ("Hours", 3600), ("minute", 60), ("ms", 1e-3), ("day", 86400)])  # fmt: skip
def test_imagej_times(tmp_path, unit, seconds):
    metadata = {"axes": "TYX", "finterval": 2, "tunit": unit}
    tifffile.imwrite(tmp_path / "a.tif", STACK[:2, 0], imagej=True, metadata=metadata)
    assert [frame.time_s for frame in read_frames(tmp_path)] == [0, 2 * seconds]


@pytest.mark.parametrize("display", [{"colormap": np.outer([0, 0, 256], range(256)).astype("u2")}, {"photometric": "miniswhite"}])  # fmt: skip
def test_imagej_display_settings_are_not_data(tmp_path, display):
    values = STACK[0, 0].astype(np.uint8)
    tifffile.imwrite(
        tmp_path / "a.tif", values, description="ImageJ=1.54\n", metadata=None, **display
    )
    assert np.array_equal(next(read_frames(tmp_path)).pixels, values)


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("step", [2, 7])
def test_a_thumbnail_is_no_frame(tmp_path, order, step):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        for pixels, kind in [(STACK[0, 0], 0), (STACK[0, 0, ::step, ::step], 1)][::order]:
            file.write(pixels, subfiletype=kind, metadata=None)
    assert np.array_equal([frame.pixels for frame in read_frames(tmp_path)], STACK[0, :1])
    assert image_size(tmp_path / "a.tif") == (30, 20)


def test_packed_twelve_bit_values_state_their_depth(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[0, 0], bitspersample=12)
    (frame,) = read_frames(tmp_path)
    assert frame.bits == 12 and np.array_equal(frame.pixels, STACK[0, 0])
