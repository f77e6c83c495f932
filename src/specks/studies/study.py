"""A study file: which models to compare, on what, and for how long."""

from pathlib import Path
from typing import Any, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from specks.errors import FileError, SpecksError
from specks.settings import LocalPath, StrictModel, read_settings
from specks.training.planning import choose_architecture, choose_recipe
from specks.training.request import TrainingRequest


class StudyRow(StrictModel):
    """A row of the table: a model to train, or another detector's COCO results, a file a seed."""

    name: str = ""
    model: str | None = None
    options: dict[str, Any] = {}
    recipe: str | None = None
    recipe_options: dict[str, Any] = {}
    int8: bool = False  # unlike `train`, so that all rows are in float unless one asks
    results: LocalPath | list[LocalPath] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.model is None) == (not self.results):
            raise ValueError("give either `model` or `results`")
        return self

    @property
    def result_files(self) -> list[Path]:
        return [self.results] if isinstance(self.results, Path) else self.results or []

    @property
    def title(self) -> str:
        changes = [f"{key}={value}" for key, value in self.options.items()] + ["int8"] * self.int8
        return self.name or " ".join([self.model or self.result_files[0].stem, *changes])


class Study(StrictModel):
    title: str = "Comparison"
    data: LocalPath | None = None
    minutes: PositiveFloat | None = None
    epochs: PositiveInt | None = None
    seeds: list[NonNegativeInt] = Field(default=[0], min_length=1)
    recipe: str = "fast"
    recipe_options: dict[str, Any] = {}
    models: list[StudyRow] = Field(min_length=1)

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        titles = [row.title.casefold() for row in self.models]
        if len(set(titles)) < len(titles) or len(set(self.seeds)) < len(self.seeds):
            raise ValueError("no two models may have one name, and no seed may be given twice")
        return self

    def request(self, row: StudyRow, seed: int) -> TrainingRequest:
        shared = self.recipe_options if row.recipe in (None, self.recipe) else {}
        recipe, changes = row.recipe or self.recipe, shared | row.recipe_options
        budget = self.minutes, self.epochs
        return TrainingRequest(
            row.model, row.options, recipe, changes, *budget, seed, int8=row.int8
        )


def read_study(
    file: Path,
    *,
    data: Path | None = None,
    recipe: str | None = None,
    minutes: float | None = None,
    epochs: int | None = None,
    seeds: list[int] | None = None,
) -> Study:
    """Every row is checked now, not hours into the study. The arguments replace the file's."""
    changes: dict[str, object] = {"minutes": minutes, "epochs": epochs} if minutes or epochs else {}
    given = {"data": data and data.absolute(), "recipe": recipe, "seeds": seeds}
    study = read_settings(file, Study, **changes, **{k: v for k, v in given.items() if v})
    if study.data is None:
        raise FileError(file, "names no data; add `data = ...`, or give --data")
    for row in study.models:
        try:
            request = study.request(row, 0)
            choose_architecture(request), choose_recipe(request)
        except SpecksError as error:
            raise FileError(file, f"{row.title}: {error}") from None
    return study
