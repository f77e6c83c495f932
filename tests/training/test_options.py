"""Every part trains, exports, and gives the same boxes after export."""

from typing import get_args

import numpy as np
import pytest
from support import scene, write_set

import specks
from specks.boxes import iou
from specks.training.architectures.yolo import MODELS, YoloArchitecture
from specks.training.catalogue import preset
from specks.training.model import Deployed
from specks.training.storage import load_model, load_weights

CASES = [
    ("mbsim", "mbsim", {}),
    ("mey", "mey", {}),
    ("pbesw", "fast", {}),
    ("yolov8n", "yolov8", {}),
    ("yolov8n", "fast", {"backbone": "ghostnetv2", "attention": "ca", "box_loss": "eiou"}),
    ("yolov8n", "fast", {"backbone": "shufflenetv2", "attention": "cbam", "box_loss": "mpdiou"}),
    ("yolov8n", "fast", {"attention": "seam", "box_loss": "shape-iou", "neck": "bifpn"}),
    ("yolov8n", "fast", {"attention": "acmix", "attention_at": "finest", "box_loss": "wiou-v1"}),
    ("mbsim", "fast", {"p2": True, "box_loss": "wiou-v2"}),
]


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    def coloured(seed):
        pixels, xyxy, class_id = scene(seed)
        return np.dstack([pixels, pixels // 2, 255 - pixels]), xyxy, class_id

    return write_set(tmp_path_factory.mktemp("few"), {"train": 8, "val": 1}, coloured)


def test_the_cases_cover_every_option():
    built = [preset(MODELS, "model", name, options) for name, _, options in CASES]
    for name, field in YoloArchitecture.model_fields.items():
        values = {False, True} if field.annotation is bool else set(get_args(field.annotation))
        assert name in ("imagenet", "kind") or values <= {
            getattr(options, name) for options in built
        }


@pytest.mark.parametrize(("name", "recipe", "options"), CASES)
def test_the_export_gives_the_same_boxes(few, tmp_path, monkeypatch, name, recipe, options):
    small = {"batch": 4} | ({} if recipe == "fast" else {"size": 128})
    run = specks.train(
        few, tmp_path, model=name, options=options, recipe=recipe, recipe_options=small, epochs=3
    )
    monkeypatch.setattr("specks.runtime.decode._FAINT_LOGIT", -np.inf)  # compare every cell
    exported, model = specks.Detector.load(run), load_model(run)
    original = specks.Detector(exported.card, Deployed(model).run)
    prepared = exported.prepare(specks.sources.frame.Frame(scene(99, 300, 70)[0], "wide"))
    (boxes, logits, _), (our_boxes, our_logits, _) = (
        d._candidates(prepared, -np.inf) for d in (exported, original)
    )
    assert np.quantile(iou(boxes, our_boxes), 0.02) > 0.99
    assert np.quantile(np.abs(logits - our_logits), 0.98) < 0.01
    if recipe == "fast" and model.spec.architecture.pools_globally:
        tiling = exported.card.tiling
        assert (tiling.exact, tiling.tile_wh) == (True, load_weights(run)[0].plan.input_wh)
