import math
import re

import numpy as np
import pytest
import tifffile
from read_roi import read_roi_zip
from screens import MODEL, rows
from support import NAMES, scene, specks, write

from specks import SpecksError, measure


def polygon_area(roi):
    x, y = np.array([roi["x"], roi["y"]])
    return abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2


def test_the_tables_outlines_and_report_agree_with_the_scenes(tmp_path):
    scenes = {
        f"{name}.png": scene(n, 256, 192, 12 * n) for n, name in enumerate(["a", "b", "c/=b"])
    }
    for name, (pixels, _, _) in scenes.items():
        write(tmp_path / "in" / name, pixels)
    write(tmp_path / "in/<b>.png", b"junk")
    result = specks("measure", MODEL, "in", "--out=out", "--um-per-px=0.5", code=1, cwd=tmp_path)
    assert "<b>.png" in result.stderr
    assert result.stdout.splitlines()[2].split()[:3] == ["all", "classes", "36"]

    out = tmp_path / "out"
    objects, frames = rows(out / "objects.csv"), rows(out / "images.csv")
    assert ",".join(objects[0]).startswith(
        "source,frame,label,length_px,width_px,area_px,diameter_px,flag,length_um,width_um,"
    )
    for frame, (name, (_, xyxy, classes)) in zip(frames, scenes.items(), strict=True):
        counts = [int(frame[key]) for key in ("count", "disc_count", "square_count")]
        assert counts == [len(classes), (classes == 0).sum(), classes.sum()]
        own = [row for row in objects if row["source"] == frame["source"]]
        path = (out / "outlines" / name).with_suffix(".zip")
        rois = list(read_roi_zip(path).values()) if own else []
        assert path.exists() == bool(own)
        for row, roi in zip(own, rois, strict=True):
            nearest = abs(xyxy[:, :2] - [float(row["x1"]), float(row["y1"])]).sum(1).argmin()
            side = xyxy[nearest, 2] - xyxy[nearest, 0]
            assert row["label"] == NAMES[classes[nearest]]
            assert float(row["width_um"]) == pytest.approx(side / 2, abs=0.8)
            assert float(row["area_um2"]) == pytest.approx(float(row["area_px"]) / 4, rel=1e-3)
            assert (roi["type"], roi["name"].split()[:2]) == (
                "polygon",
                [f"0-{row['object']}", row["label"]],
            )
            assert polygon_area(roi) == pytest.approx(float(row["area_px"]), rel=0.02)
            assert [min(roi["x"]), min(roi["y"])] == pytest.approx(xyxy[nearest, :2], abs=1)

    summary = {(row["folder"], row["label"]): row for row in rows(out / "summary.csv")}
    diameters = [float(row["diameter_um"]) for row in objects if not row["flag"]]
    assert float(summary["", ""]["diameter_d50"]) == pytest.approx(np.median(diameters), rel=0.02)
    assert summary["in", ""]["count"] == "12"
    page = (out / "report.html").read_text("utf-8")
    assert "&lt;b&gt;.png" in page
    assert "<b>.png" not in page
    assert page.count('src="') == page.count('src="data:')
    assert page.count("image/jpeg") == 3
    assert len(re.findall('alt="Diameter by (number|volume)"', page)) == 6


def test_a_second_run_does_only_what_changed_and_leaves_nothing_stale(tmp_path, caplog):
    files = [write(tmp_path / f"in/{n}.png", scene(n)[0]) for n in range(3)]
    out = tmp_path / "in/out"
    measure(MODEL, tmp_path / "in", out=out)
    files[0].unlink()
    write(files[1], scene(1, count=0)[0])
    caplog.set_level("INFO", "specks")
    result = measure(MODEL, tmp_path / "in", out=out, um_per_px=2)
    assert "1 frames were done already" in caplog.text
    assert (result.frames, result.summaries[0].count, result.summaries[0].unit) == (2, 4, "um")
    assert [path.name for path in (out / "outlines").iterdir()] == ["2.zip"]
    with pytest.raises(SpecksError, match="another --ignore"):
        measure(MODEL, tmp_path / "in", out=out, ignore="disc")


def test_an_ignored_class_is_in_no_table(tmp_path):
    pixels, _, classes = scene(1, 256, 192, 12)
    result = measure(
        MODEL, write(tmp_path / "a.png", pixels), out=tmp_path / "out", ignore=["disc"]
    )
    assert [(own.label, own.count) for own in result.summaries] == [("square", classes.sum())]
    assert {row["label"] for row in rows(tmp_path / "out/objects.csv")} == {"square"}
    assert "disc_count" not in rows(tmp_path / "out/images.csv")[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"ignore": "dust"}, "disc, square"),
        ({"ignore": NAMES}, "every class"),
        ({"um_per_px": math.nan}, "above 0"),
        ({"min_confidence": 2}, "from 0 to 1"),
        ({"bits": 7}, "8 to 16"),
    ],
)
def test_wrong_options_are_refused_before_any_work(tmp_path, options, cause):
    with pytest.raises(SpecksError, match=cause):
        measure(MODEL, write(tmp_path / "a.png", scene(0)[0]), out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_a_stack_keeps_its_pixel_size_and_its_outlines_their_slices(tmp_path):
    write(tmp_path / "in/plain.png", scene(0)[0])
    stack = np.array([scene(n, count=n)[0] for n in range(3)])
    metadata = {"axes": "TYX", "PhysicalSizeX": 0.25, "PhysicalSizeY": 0.25}
    tifffile.imwrite(tmp_path / "in/stack.ome.tif", stack, metadata=metadata)
    result = measure(MODEL, tmp_path / "in", out=tmp_path / "out")
    totals = [(own.unit, own.count) for own in result.summaries if own.label is None]
    assert totals == [("um", 3), ("px", 4)]
    assert "no pixel size" in " ".join(result.warnings)
    (path,) = (tmp_path / "out/outlines").glob("stack*")
    assert [roi["position"] for roi in read_roi_zip(path).values()] == [2, 3, 3]


@pytest.mark.parametrize("command", [["measure"], ["crystals", "screen"]])
def test_an_unfamiliar_frame_is_named_everywhere(tmp_path, command):
    write(tmp_path / "in/a.png", scene(0, 160, 96, 5)[0])
    write(tmp_path / "in/b.png", 255 - scene(1)[0])
    result = specks(*command, MODEL, tmp_path / "in", "--out", out := tmp_path / "out")
    assert [row["unfamiliar"] for row in rows(out / "images.csv")] == ["0", "1"]
    assert "1 of 2 frames are unlike" in result.stderr
    assert "1 of 2 frames are unlike" in (out / "report.html").read_text("utf-8")
