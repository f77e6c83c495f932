"""Settings files: TOML, checked by a Pydantic model."""

import os
import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo

from specks.errors import validated, wrap_file_errors
from specks.files import read_text

_MAX_FILE_MB = 1


class StrictModel(BaseModel):
    """A misspelt key is an error, never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def beside_the_file(path: Path, info: ValidationInfo) -> Path:
    # `Path.expanduser` would raise for a name such as ~old.
    return info.context["folder"] / os.path.expanduser(path) if info.context else path


LocalPath = Annotated[Path, AfterValidator(beside_the_file)]


def read_settings[R: StrictModel](file: Path, kind: type[R], **changes: object) -> R:
    with wrap_file_errors(file, "is not valid TOML", tomllib.TOMLDecodeError):
        content = tomllib.loads(read_text(file, _MAX_FILE_MB))
    with validated(file):
        return kind.model_validate(content | changes, context={"folder": file.absolute().parent})
