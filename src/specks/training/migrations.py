"""Brings stored weights and checkpoints to the current format. No other code knows old ones."""

from pathlib import Path
from typing import Any

from torch import Tensor, tensor
from torch.nn import functional

from specks.runtime.detector import Detector
from specks.runtime.session import MODEL_FILE
from specks.training.catalogue import named_models, named_recipes, restored

FORMAT_VERSION = 3


def _to_version_2(content: dict[str, Any], tensors: dict[str, Tensor], path: Path) -> None:
    plan = content["plan"]
    plan |= {"int8": False, "pruned": False}
    if plan["options"]["kind"] == "speck":
        plan["options"] |= {"stem": "narrow", "depth": 1}


def _nearest_recipe(stored: dict[str, Any]) -> str:
    recipes = {name: recipe.model_dump() for name, recipe in named_recipes().items()}
    return max(
        recipes, key=lambda name: sum(item in recipes[name].items() for item in stored.items())
    )


def _to_version_3(content: dict[str, Any], tensors: dict[str, Tensor], path: Path) -> None:
    """Version 3 sets the model's description apart from the plan of its training."""
    plan = content["plan"]
    plan["recipe_name"] = _nearest_recipe(plan["recipe"])
    plan["recipe"]["pretrained_share"] = 1.0  # The optimisers' state has no part for them.
    if plan["recipe"]["kind"] == "crops":  # No object was cut on purpose, and any crop overhung.
        plan["recipe"] |= {"min_visible": 0.7, "cut_share": 0.0, "overhang_share": 1.0}
    recipe = restored(named_recipes(), plan["recipe"])
    multiple = restored(named_models(), plan["options"]).multiple
    moved = "class_names", "preparation", "levels", "appearance", "pruned"
    plan["spec"] = {key: plan.pop(key) for key in moved} | {
        "name": plan.pop("architecture"),
        "architecture": plan.pop("options"),
        "training_window": recipe.window(plan["input_wh"], plan["large_px"], multiple),
        "nms_iou": recipe.nms_iou,
    }
    content.setdefault("labels_digest", "")
    if "progress" in content:
        content["state"] = content.pop("progress")
        # Today's hold-out would take images that the run has trained on.
        tuned_on, trained_on = (set(content.get(key, ())) for key in ("tuned_on", "trained_on"))
        content["held_out"] = sorted(tuned_on - trained_on)
        for key in [key for key in tensors if key.startswith("averaged/")]:
            tensors[key.replace("averaged/", "average/module.")] = tensors.pop(key)
        tensors["memory"] = functional.pad(tensors["memory"], (0, 1))  # All were at level 0.
        tensors["average/n_averaged"] = tensor(content["state"]["step"])
    elif path.with_name(MODEL_FILE).is_file():  # Only the model file held the thresholds.
        card = Detector.load(path.with_name(MODEL_FILE)).card
        if list(card.class_names) == plan["spec"]["class_names"]:
            content["thresholds"] = {"by_class": card.thresholds, "stop": card.stop_threshold}


def migrate(content: dict[str, Any], tensors: dict[str, Tensor], path: Path) -> None:
    """Changes a file's record and tensors in place."""
    for step in (_to_version_2, _to_version_3)[content["format_version"] - 1 :]:
        step(content, tensors, path)
    content["format_version"] = FORMAT_VERSION
