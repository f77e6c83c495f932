"""Settings files: TOML, checked by a Pydantic model."""

import os
import re
import tomllib
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationInfo

from specks.errors import FileError, validated
from specks.files import read_text

_MAX_FILE_MB = 1
_QUOTING = "put a path with backslashes in single quotes"


class StrictModel(BaseModel):
    """A misspelt key is an error, never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


def beside_the_file(path: Path, info: ValidationInfo) -> Path:
    if re.search(r"[\x00-\x1f]", str(path)):  # TOML reads "D:\records" with a carriage return.
        raise ValueError(f"holds a control character; {_QUOTING}")
    # `Path.expanduser` would raise for a name such as ~old.
    return info.context["folder"] / os.path.expanduser(path) if info.context else path


LocalPath = Annotated[Path, AfterValidator(beside_the_file)]


def read_settings[R: StrictModel](file: Path, kind: type[R], **changes: object) -> R:
    try:
        content = tomllib.loads(read_text(file, _MAX_FILE_MB))
    except tomllib.TOMLDecodeError as error:
        advice = f"; {_QUOTING}" if "\\" in error.doc.split("\n")[error.lineno - 1] else ""
        raise FileError(file, f"is not valid TOML ({error}){advice}") from error
    with validated(file):
        return kind.model_validate(content | changes, context={"folder": file.absolute().parent})
