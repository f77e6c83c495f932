"""Where a page is served. Reading this needs none of the libraries that serve it."""

from typing import Self

from pydantic import Field, model_validator

from specks.addresses import WrittenAddress, is_loopback
from specks.settings import StrictModel


class PageSettings(StrictModel):
    listen: WrittenAddress | None = None
    token: str | None = Field(default=None, min_length=16, repr=False)

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if self.listen and not is_loopback(self.listen.host) and not self.token:
            raise ValueError(f"a page on {self.listen} needs a `token` of 16 characters or more")
        return self
