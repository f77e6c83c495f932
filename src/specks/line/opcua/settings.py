"""The `[opcua]` table of a settings file."""

from typing import Self

from pydantic import model_validator

from specks.addresses import Address, WrittenAddress, is_loopback
from specks.settings import LocalPath, StrictModel


class OpcUaSettings(StrictModel):
    listen: WrittenAddress = Address("127.0.0.1", 4840)
    # With this folder, every session is signed and encrypted, and only trusted clients get one.
    certificates: LocalPath | None = None

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if not (self.certificates or is_loopback(self.listen.host)):
            raise ValueError(
                f"to listen on {self.listen}, name a folder for the trusted clients: "
                'certificates = "certificates"'
            )
        return self

    @property
    def address(self) -> Address:
        return self.listen
