"""Fit one of anomalib's models on good frames, and print its AUROC and its time for a frame.

Run it in an environment of its own, after `pip install anomalib`. Each model has its default size.
"""

import argparse
import statistics
import time
from pathlib import Path

import torch
from anomalib.models import AnomalyDINO, Patchcore
from sklearn.metrics import roc_auc_score
from torchvision.io import ImageReadMode, decode_image

# A memory of 1% of the patches is PatchCore's fast published setting.
MODELS = {
    "patchcore": lambda: Patchcore(coreset_sampling_ratio=0.01),
    "patchcore-resnet18": lambda: Patchcore("resnet18", coreset_sampling_ratio=0.01),
    "anomaly-dino": AnomalyDINO,
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", choices=MODELS)
for name in ("good", "clean", "defective"):
    parser.add_argument(name, type=Path)
given = parser.parse_args()
module, times = MODELS[given.model](), []


@torch.no_grad()
def run(folder: Path) -> list:
    results = []
    for file in sorted(folder.iterdir()):
        pixels = decode_image(file, ImageReadMode.RGB)[None] / 255
        began = time.perf_counter()
        results.append(module.model(module.pre_processor.transform(pixels)))
        times.append(time.perf_counter() - began)
    return results


module.model.eval()
module.model.training = True  # It stores what it sees, while its backbone stays fixed.
run(given.good)
module.fit()
module.model.eval()
times.clear()
clean, defective = (
    [float(own.pred_score) for own in run(at)] for at in (given.clean, given.defective)
)
auroc = roc_auc_score([0] * len(clean) + [1] * len(defective), clean + defective)
print(f"{given.model}: AUROC {auroc:.3f}, {1000 * statistics.median(times):.0f} ms a frame")
