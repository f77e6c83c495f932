"""Listening sockets, and a limit on a server's open connections.

Without a limit, idle sockets use up the process's file descriptors, and then nothing else works. A
server that is full drops an old connection, since refusing the new one could lock the PLC out.
"""

import asyncio
import socket
from typing import Any

from specks.addresses import Address
from specks.errors import wrap_file_errors

BACKLOG = 32  # asyncio accepts so many sockets at once, before any can be dropped.
_MOST_OF_A_KIND = 100


def server_loop() -> asyncio.AbstractEventLoop:
    """Windows's default loop stops listening for good if a client resets before it is accepted.

    This one takes at most 512 sockets there, which the limit on connections keeps it under.
    """
    return asyncio.SelectorEventLoop()


class _Listener(socket.socket):
    def listen(self, backlog: int = 0, /) -> None:
        """The system's queue stays long, so that a burst of connections delays nobody."""
        super().listen(socket.SOMAXCONN)


def listening_socket(address: Address, purpose: str) -> socket.socket:
    with wrap_file_errors(f"{purpose} on {address}", "cannot listen"):
        family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        listener = _Listener(fileno=socket.create_server(address, family=family).detach())
        # Connections inherit this. On Windows asyncio leaves it off, so small answers would wait.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener


class Connections:
    """Connections that never sent a byte are counted apart, so that they displace no others."""

    def __init__(self) -> None:
        # These are ordered sets. The one that has been silent for the longest comes first.
        self._mute: dict[asyncio.Transport, None] = {}
        self._heard: dict[asyncio.Transport, None] = {}

    def touch(self, transport: asyncio.Transport, *, has_spoken: bool) -> None:
        self.discard(transport)
        kind = self._heard if has_spoken else self._mute
        kind[transport] = None
        if len(kind) > _MOST_OF_A_KIND:
            self.discard(oldest := next(iter(kind)))
            oldest.abort()

    def discard(self, transport: asyncio.Transport) -> None:
        self._mute.pop(transport, None)
        self._heard.pop(transport, None)

    def abort_all(self) -> None:
        for transport in self._mute | self._heard:
            transport.abort()


class LimitedProtocol(asyncio.Protocol):
    """List this first among a protocol's bases, and give all of a server's the same `pool`."""

    pool: Connections
    transport: asyncio.Transport

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self.transport = transport
        self.pool.touch(transport, has_spoken=False)

    def data_received(self, data: bytes) -> None:
        self.pool.touch(self.transport, has_spoken=True)
        super().data_received(data)

    def connection_lost(self, exc: Exception | None) -> None:
        self.pool.discard(self.transport)
        super().connection_lost(exc)
