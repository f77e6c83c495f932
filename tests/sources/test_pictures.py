import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import write

from specks import read_frames
from specks.errors import FileError
from specks.evaluation.evaluate import unlabelled_samples
from specks.sources.reader import image_size, read_image

RGB = np.random.default_rng(0).integers(256, size=(40, 60, 3), dtype=np.uint8)


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".tif", ".PNG"])
@pytest.mark.parametrize("pixels", [RGB, RGB[..., 0]], ids=["colour", "grey"])
def test_lossless_files_read_exactly_under_any_name(tmp_path, suffix, pixels):
    frame = read_image(write(tmp_path / "größe 样本" / f"é{suffix}", pixels))
    assert np.array_equal(frame.pixels, pixels)
    assert frame.um_per_px is None


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_depth_is_kept(tmp_path, suffix):
    deep = RGB[..., 0].astype(np.uint16) * 16
    assert np.array_equal(read_image(write(tmp_path / f"a{suffix}", deep)).pixels, deep)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("mode", ["RGBA", "LA", "P", "1"])
def test_other_modes_read_as_pillow_shows_them(tmp_path, mode, suffix):
    image = Image.fromarray(RGB).convert(mode)
    image.save(tmp_path / f"a{suffix}")
    shown = np.array(image.convert("L" if mode in ("LA", "1") else "RGB"))
    assert np.array_equal(read_image(tmp_path / f"a{suffix}").pixels, shown)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied_as_pillow_applies_it(tmp_path, orientation, suffix):
    exif, path = Image.Exif(), tmp_path / f"a{suffix}"
    exif[0x0112] = orientation
    image = Image.fromarray(RGB[..., 0])
    image.save(path, exif=exif, quality=100)
    image.info["exif"] = exif.tobytes()
    shown = ImageOps.exif_transpose(image)
    assert image_size(path) == shown.size
    assert np.abs(read_image(path).pixels.astype(int) - np.array(shown)).max() <= 2


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".bmp", ".tif"])
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_truncated_image_is_an_error(tmp_path, suffix, share):
    path = write(tmp_path / f"cut{suffix}", RGB)
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])
    with pytest.raises(FileError, match="cut"):
        read_image(path)


def test_an_image_past_the_limit_is_refused_by_its_header(tmp_path):
    content = bytearray(write(tmp_path / "a.png", RGB).read_bytes())
    content[16:24] = struct.pack(">II", 50_000, 50_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    with pytest.raises(FileError, match="50000×50000 pixels; the limit"):
        read_image(write(tmp_path / "a.png", bytes(content)))


def test_a_folder_reads_in_name_order_without_clutter(tmp_path):
    for name in ("f10.png", "f2.png", "sub/f1.png"):
        write(tmp_path / name, RGB)
    for name in ("._f2.png", ".DS_Store", "Thumbs.db", "__MACOSX/f3.png", "notes.txt"):
        write(tmp_path / name, b"clutter")
    names = [frame.stem for frame in read_frames(tmp_path)]
    assert names == ["f2", "f10", "f1"]


def test_files_that_may_be_pictures_are_named_when_skipped(tmp_path, caplog):
    write(tmp_path / "a.png", RGB)
    for name in ("b.avif", "sub/c.HEIC", "scan", "a.txt", "a.json", "README"):
        write(tmp_path / name, b"other")
    assert len(list(read_frames(tmp_path))) == len(unlabelled_samples(tmp_path)) == 1
    assert len(caplog.messages) == 2
    assert all(text.endswith(f"b.avif, scan, {Path('sub/c.HEIC')}") for text in caplog.messages)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp"])
@pytest.mark.parametrize("block", [b"", b"II*\0", b"junk" * 9, b"MM\0*\0\0\0\x08\0\x09", b"II*\0\xff\xff\0\0"])  # fmt: skip
@pytest.mark.filterwarnings("ignore:Corrupt EXIF")  # pytest takes away the filter of the reader
def test_an_odd_exif_block_counts_as_none(tmp_path, suffix, block):
    Image.fromarray(RGB).save(path := tmp_path / f"a{suffix}", exif=b"Exif\0\0" + block)
    assert read_image(path).pixels.shape[1::-1] == image_size(path) == (60, 40)


def test_a_bad_colour_profile_prints_nothing(tmp_path, capfd):
    Image.fromarray(RGB).save(tmp_path / "a.png", icc_profile=b"junk" * 50)
    assert np.array_equal(read_image(tmp_path / "a.png").pixels, RGB)
    assert not capfd.readouterr().err


def test_a_bad_file_is_handed_over_and_the_rest_go_on(tmp_path):
    write(tmp_path / "a.png", b"junk"), write(tmp_path / "b.png", RGB)
    errors = []
    assert len(list(read_frames(tmp_path, tmp_path / "gone", on_error=errors.append))) == 1
    assert [error.file for error in errors] == [str(tmp_path / "a.png"), str(tmp_path / "gone")]
