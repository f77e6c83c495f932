"""The settings of a PLC link, and what an application offers over it."""

import logging
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Protocol, Self

from pydantic import Field, IPvAnyNetwork, model_validator

from specks.addresses import Address, WrittenAddress, is_loopback
from specks.settings import StrictModel

COMMANDS = 2  # the registers that a PLC writes
REQUEST, CONFIRM = range(COMMANDS)
STATUSES = 9  # the registers that it reads, in every application

logging.getLogger("pymodbus").addHandler(logging.NullHandler())


class Registers(Protocol):
    def status(self) -> Sequence[int]:
        """The registers that a PLC reads, all from one instant."""

    def command(self, register: int, value: int, sender: object) -> None:
        """A PLC wrote this. `sender` is the same for as long as one connection lasts."""

    def link_lost(self) -> None:
        """A client cannot reach its PLC, and will not know what it did meanwhile."""


class LinkSettings(StrictModel):
    listen: WrittenAddress | None = None
    allow: tuple[IPvAnyNetwork, ...] = ()
    connect: WrittenAddress | None = None
    unit: int = Field(default=1, ge=0, le=255)
    # Where a client finds the two blocks among the PLC's holding registers.
    command_register: int = Field(default=0, ge=0, le=65534)
    status_register: int = Field(default=10, ge=0, le=65520)
    poll_ms: float = Field(default=10, ge=1, le=1000)

    @model_validator(mode="after")
    def _safe(self) -> Self:
        if self.listen and self.connect:
            raise ValueError("give `listen` or `connect`, not both")
        if not (self.connect or self.allow or is_loopback(self.address.host)):
            raise ValueError(
                f'to listen on {self.address}, name the PLCs: allow = ["192.168.0.10"]'
            )
        if -COMMANDS < self.command_register - self.status_register < STATUSES:
            raise ValueError("the command and status registers overlap")
        return self

    @property
    def address(self) -> Address:
        return self.connect or self.listen or Address("127.0.0.1", 5020)


def open_link(settings: LinkSettings, registers: Registers) -> AbstractContextManager[Address]:
    """Runs on a thread of its own until the context ends. Gives the address in use."""
    from specks.line.modbus import client, server

    return (client.polling if settings.connect else server.serving)(settings, registers)
