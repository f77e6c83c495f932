import json

import numpy as np
import onnx
import pytest
from support import scene

from specks import Detector, SpecksError, evaluate
from specks.datasets.load import load_dataset
from specks.runtime.session import Session
from specks.studies import quantize as study
from specks.studies.cost import untrained_model
from specks.training.catalogue import named_models, preset
from specks.training.export.onnx_graph import export
from specks.training.export.quantization import quantized, rewritten


def test_the_int8_file_is_smaller_and_finds_the_same(run, shapes, tmp_path, command_here):
    out = tmp_path / "small.onnx"
    result = json.loads(command_here("quantize", run.path, shapes, "--out", out, "--json").out)
    assert result["int8"]["map50"] == evaluate(out, shapes).overall["map50"] > 0.97
    assert out.stat().st_size / 1e6 == result["int8"]["file_mb"] < 0.6 * result["float"]["file_mb"]
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(out).graph.node}
    assert len(Detector.load(out)(scene(77, 333, 205, count=9)[0])) == 9
    assert "exists" in command_here("quantize", run.path, shapes, "--out", out, code=1).err


def test_nothing_is_written_when_accuracy_falls(run, shapes, tmp_path, monkeypatch):
    monkeypatch.setattr(
        study, "calibration_tiles", lambda *_: [np.full((1, 32, 32, 1), 80, np.uint8)]
    )
    result = study.quantize(run, load_dataset(shapes))
    with pytest.raises(SpecksError, match="was not written: in INT8, mAP50 falls by"):
        result.write(tmp_path / "model.onnx")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "options", "channels"),
    [
        ("speck", {"strides": (4, 8, 32), "detail": True, "stem": stem}, channels)
        for stem, channels in (("narrow", 1), ("wide", 3), ("patches", 3))
    ]
    + [(name, {}, 3) for name in named_models() if name != "speck"],
)
def test_every_detector_keeps_its_outputs(name, options, channels):
    options = preset(named_models(), "model", name, options)
    model = untrained_model(name, options, classes=2, channels=channels, size_wh=(96, 64))
    tile = np.random.default_rng(0).integers(256, size=(1, 64, 96, channels), dtype=np.uint8)
    graph, exact = export(model, tile[0])
    same = Session(rewritten(graph)[0].SerializeToString(), "rewritten")
    rounded = Session(quantized(graph, [tile]), "INT8")
    for expected, equal, near in zip(exact(tile), same(tile), rounded(tile), strict=True):
        assert np.allclose(equal, expected, atol=1e-4)
        assert np.abs(near - expected).mean() < 0.05
