"""The `[plc]` table of a settings file."""

from typing import Literal, Self

from pydantic import Field, IPvAnyNetwork, model_validator

from specks.addresses import Address, WrittenAddress, is_loopback
from specks.line.modbus.registers import COMMAND_COUNT, STATUS_REGISTER, TextFormat
from specks.settings import StrictModel

_SHORT_COMMAND_COUNT, _SHORT_STATUS_COUNT, _LONG_STATUS_COUNT = 2, 9, 26


class ModbusSettings(StrictModel):
    listen: WrittenAddress | None = None
    allow: tuple[IPvAnyNetwork, ...] = ()
    connect: WrittenAddress | None = None
    encoding: Literal["utf-8", "cp1250", "cp1251", "cp1252", "cp932", "gbk"] = "utf-8"
    swap_bytes: bool = False
    # The rest is for a client, which finds both blocks among the PLC's holding registers.
    unit: int = Field(default=1, ge=0, le=255)
    command_register: int = Field(default=0, ge=0, le=65534)
    status_register: int = Field(default=STATUS_REGISTER, ge=0, le=65520)
    poll_ms: float = Field(default=10, ge=1, le=1000)
    # A PLC may use the registers behind the short blocks for something else, so this is asked for.
    long_blocks: bool = False

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if self.listen and self.connect:
            raise ValueError("give `listen` or `connect`, not both")
        if not (self.connect or self.allow or is_loopback(self.address.host)):
            raise ValueError(
                f'to listen on {self.address}, name the PLCs: allow = ["192.168.0.10"]'
            )
        commands, status = self.command_count, self.status_count
        if self.connect and -commands < self.command_register - self.status_register < status:
            raise ValueError(f"the {commands} command and {status} status registers overlap")
        if max(self.command_register + commands, self.status_register + status) > 2**16:
            raise ValueError("the registers go past 65535")
        return self

    @property
    def command_count(self) -> int:
        return COMMAND_COUNT if self.long_blocks else _SHORT_COMMAND_COUNT

    @property
    def status_count(self) -> int:
        return _LONG_STATUS_COUNT if self.long_blocks else _SHORT_STATUS_COUNT

    @property
    def text(self) -> TextFormat:
        return TextFormat(self.encoding, self.swap_bytes)

    @property
    def address(self) -> Address:
        return self.connect or self.listen or Address("127.0.0.1", 5020)
