import pytest
from support import found, sample

from specks.evaluation.scores import Evaluation

BOX = [10, 10, 110, 110]


def scored(good=0, stopped=0, objects=0, passed=0, **more):
    """The objects that pass are squares, and the others are of both classes in turn."""
    classes = [1 if n < passed else n % 2 for n in range(objects)]
    samples = [sample([])] * good + [sample(BOX, [own]) for own in classes]
    findings = [found(BOX, [0.9 if n < stopped else 0.1], [0]) for n in range(good)]
    findings += [found(BOX, [0.1 if n < passed else 0.9], [own]) for n, own in enumerate(classes)]
    return Evaluation(samples, findings, (0.5, 0.5), "val", stop_threshold=0.5, **more)


@pytest.mark.parametrize(
    ("counts", "fitness", "words"),
    [
        ((400, 0, 100, 0), "fit", "try it on the line"),
        ((75, 0, 100, 0), "unproven", "These 75 support a rate of 4.9%, and at least 381"),
        ((0, 0, 100, 0), "unproven", "not known how many good frames stop"),
        ((400, 0, 0, 0), "unproven", "not known how many objects pass"),
        ((400, 0, 20, 0), "unproven", "at least 73 are needed"),
        ((69, 32, 100, 0), "unfit", "32 of 69 good frames stop (46%"),
        ((400, 0, 100, 30), "unfit", "label more objects of square"),
    ],
)
def test_the_answer_follows_the_intervals(counts, fitness, words):
    answer = scored(*counts).assessment
    assert answer.fitness == fitness
    assert words in " ".join(answer.sentences)


def test_the_users_budget_counts():
    assert scored(400, 8, 100).assessment.fitness != "fit"
    assert scored(400, 8, 100, budget=0.05).assessment.fitness == "fit"


def test_training_images_prove_nothing():
    assert scored(400, 0, 100, trained_on=frozenset(range(500))).assessment.fitness == "unproven"
    partly = scored(400, 0, 100, trained_on=frozenset(range(350))).assessment
    assert partly.fitness == "unproven" and "0 of 50 good frames" in partly.figures[0]


def test_a_view_that_cannot_be_judged_is_a_false_stop_at_every_threshold():
    evaluation = scored(10, 2, faults=("",) * 7 + ("is dark",) * 3)
    table = {
        row["threshold"]: row["false_stops"]["count"] for row in evaluation.station["by_threshold"]
    }
    assert (table[0.1], table[0.5], table[0.95]) == (10, 5, 3)


def test_a_piece_of_a_large_object_stops_the_line():
    piece = found([50, 50, 60, 60], [0.9], [0])
    station = Evaluation([sample(BOX)], [piece], (0.5, 0.5), "val", stop_threshold=0.5).station
    assert station["missed"]["count"] == station["passed_frames"]["count"] == 0
