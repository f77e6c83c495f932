"""The `[plc]` table of a settings file."""

from typing import Self

from pydantic import Field, IPvAnyNetwork, model_validator

from specks.addresses import Address, WrittenAddress, is_loopback
from specks.line.modbus.registers import COMMAND_COUNT, STATUS_COUNT, STATUS_REGISTER
from specks.settings import StrictModel


class ModbusSettings(StrictModel):
    listen: WrittenAddress | None = None
    allow: tuple[IPvAnyNetwork, ...] = ()
    connect: WrittenAddress | None = None
    # The rest is for a client, which finds both blocks among the PLC's holding registers.
    unit: int = Field(default=1, ge=0, le=255)
    command_register: int = Field(default=0, ge=0, le=65534)
    status_register: int = Field(default=STATUS_REGISTER, ge=0, le=65520)
    poll_ms: float = Field(default=10, ge=1, le=1000)

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if self.listen and self.connect:
            raise ValueError("give `listen` or `connect`, not both")
        if not (self.connect or self.allow or is_loopback(self.address.host)):
            raise ValueError(
                f'to listen on {self.address}, name the PLCs: allow = ["192.168.0.10"]'
            )
        if -COMMAND_COUNT < self.command_register - self.status_register < STATUS_COUNT:
            raise ValueError("the command and status registers overlap")
        return self

    @property
    def address(self) -> Address:
        return self.connect or self.listen or Address("127.0.0.1", 5020)
