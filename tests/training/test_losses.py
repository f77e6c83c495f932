import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from specks.training.engine.optimizers import Muon, orthogonalised
from specks.training.losses.assignment import (
    Targets,
    assign_by_centre,
    grid_for,
)
from specks.training.losses.box_losses import BoxCriterion, Overlap
from specks.training.losses.task_alignment import assign_task_aligned
from specks.training.losses.yolo import distribution_focal_loss

# 4×4 against 6×4: they share 6 of 34, the hull is 7×6, and the centres are 2 apart each way.
FOUND, TRUE = torch.tensor([[0.0, 0, 4, 4]]), torch.tensor([[1.0, 2, 7, 6]])
IOU_LOSS, DISTANCE = 28 / 34, 8 / 85
WISE = math.exp(DISTANCE) * IOU_LOSS
ASPECT = 4 / math.pi**2 * (math.atan(1.5) - math.atan(1)) ** 2
EXPECTED = {
    "ciou": IOU_LOSS + DISTANCE + ASPECT**2 / (IOU_LOSS + ASPECT),
    "eiou": IOU_LOSS + DISTANCE + 4 / 49,
    "mpdiou": IOU_LOSS + (5 + 13) / (30**2 + 40**2),
    "shape-iou": IOU_LOSS + (0.8 * 4 + 1.2 * 4) / 85 + 0.5 * (1 - math.exp(-0.8 * 2 / 6)) ** 4,
    "wiou-v1": WISE,
    "wiou-v2": (IOU_LOSS / 0.5) ** 0.5 * WISE,
    "wiou-v3": IOU_LOSS / 0.5 / (3 * 1.9 ** (IOU_LOSS / 0.5 - 3)) * WISE,
}
GRID = grid_for((128, 96), (8, 16, 32), torch.device("cpu"))


@pytest.mark.parametrize("kind", EXPECTED)
def test_box_losses_against_a_worked_case(kind):
    criterion = BoxCriterion(kind, (30, 40))
    criterion.mean_iou_loss.fill_(0.5)
    assert criterion(FOUND, TRUE, torch.ones(1)).item() == pytest.approx(EXPECTED[kind], rel=1e-5)
    assert criterion(TRUE, TRUE, torch.ones(1)).item() == pytest.approx(0, abs=1e-5)


def random_boxes(seed, count, sides=(1, 40)):
    generator = torch.Generator().manual_seed(seed)
    low = torch.rand(count, 2, generator=generator) * 50
    return torch.cat([low, low + torch.empty(count, 2).uniform_(*sides, generator=generator)], 1)


@given(st.integers(0, 10**6))
def test_iou_losses_equal_torchvisions(seed):
    found, true = random_boxes(seed, 40).chunk(2)
    overlap = Overlap(found, true)
    assert torch.allclose(overlap.giou_loss(), ops.generalized_box_iou_loss(found, true), atol=1e-5)
    assert torch.allclose(overlap.ciou_loss(), ops.complete_box_iou_loss(found, true), atol=1e-5)


def test_distribution_focal_loss():
    bins = torch.linspace(-1, 2, 16).expand(1, 4, 16)
    chances = bins[0, 0].softmax(0)
    expected = -(0.75 * chances[3].log() + 0.25 * chances[4].log())
    assert distribution_focal_loss(bins, torch.full((1, 4), 3.25)).item() == pytest.approx(expected)


def targets(xyxy, image):
    certain = torch.ones(len(xyxy))
    return Targets(image, xyxy, torch.zeros_like(image), certain == 0, certain)


@given(st.integers(0, 10**6), st.sampled_from([(0.5, 3), (2, 8), (1, 45)]))
def test_every_box_gets_a_positive_however_small(seed, sides):
    alone = targets(random_boxes(seed, 20, sides), torch.arange(20))
    cells = len(GRID.strides)
    aligned = assign_task_aligned(GRID, alone, torch.zeros(20, cells, 1), torch.ones(20, 4, cells))
    for box in (assign_by_centre(GRID, alone)[0], aligned[0][aligned[2] > 0]):
        assert set(box.tolist()) == set(range(20))


def test_task_alignment_takes_the_ten_best_cells_and_scales_by_the_best_iou():
    box, cells = torch.tensor([[16.0, 16, 80, 80]]), torch.arange(len(GRID.strides))
    logits = torch.randn(1, len(cells), 1, generator=torch.Generator().manual_seed(0))
    distances = GRID.distances(cells, box) * 0.9  # an IoU of 0.81 from every cell inside
    _, cell, quality = assign_task_aligned(
        GRID, targets(box, torch.zeros(1).long()), logits, distances.T[None]
    )
    best = (logits.flatten().sigmoid() * (distances.amin(1) >= 0)).topk(10)
    assert sorted(cell.tolist()) == sorted(best.indices.tolist())
    expected = 0.81 * (best.values / best.values[0]) ** 0.5
    assert torch.allclose(quality.sort(descending=True).values, expected, atol=1e-4)


@given(st.integers(0, 10**6))
def test_a_cell_that_boxes_share_goes_to_the_one_that_it_overlaps_most(seed):
    xyxy, cells = random_boxes(seed, 8, (20, 45)), len(GRID.strides)
    xyxy[1] = xyxy[0]
    random = torch.Generator().manual_seed(seed)
    logits = torch.randn(1, cells, 1, generator=random)
    distances = 1 + torch.rand(1, 4, cells, generator=random)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("specks.training.losses.task_alignment._PAIRS_AT_ONCE", 3 * cells)
        box, cell, quality = assign_task_aligned(
            GRID, targets(xyxy, torch.zeros(8).long()), logits, distances
        )
    iou = ops.box_iou(xyxy, GRID.boxes(torch.arange(cells), distances[0].T))
    is_claim = GRID.inside(xyxy)[box, cell]
    for own in cell[is_claim].unique():
        (winner,) = box[(cell == own) & (quality > 0)]
        assert iou[winner, own] >= iou[box[is_claim & (cell == own)], own].max() - 1e-6
    assert not quality[~is_claim].any()


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (256, 64, 3, 3), (256, 128, 1, 1)])
def test_a_muon_step_goes_downhill_and_is_as_long_as_an_orthogonal_matrix(shape):
    weights = torch.nn.Parameter(torch.zeros(shape).to(memory_format=torch.channels_last))
    weights.grad = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    Muon([weights], lr=1, momentum=0, weight_decay=0).step()
    assert weights.norm().item() == pytest.approx(min(weights.flatten(1).shape) ** 0.5, rel=0.2)
    assert torch.cosine_similarity(weights.flatten(), weights.grad.flatten(), 0) < -0.85


def test_muon_keeps_the_singular_vectors_and_evens_the_values():
    matrix = (
        torch.randn(16, 60, generator=torch.Generator().manual_seed(0))
        * torch.logspace(-1, 0, 16)[:, None]
    )
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalised([matrix])[0] @ right.T
    assert torch.allclose(core, torch.eye(16), atol=0.35)
    assert torch.allclose(core, core.diag().diag(), atol=0.01)
