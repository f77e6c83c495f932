"""The station as a Modbus TCP server.

pymodbus's server does not tell its data store who is writing, and cannot drop one connection to
make room for another. So the five function codes that PLCs use for registers are decoded here.
"""

import asyncio
import ipaddress
import struct
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from specks.addresses import Address
from specks.connections import BACKLOG, Connections, LimitedProtocol, listening_socket, server_loop
from specks.line.modbus.registers import (
    COMMAND_COUNT,
    LONG_COMMAND_REGISTER,
    STATUS_REGISTER,
    from_registers,
    to_registers,
)
from specks.line.modbus.settings import ModbusSettings
from specks.line.tags import Commands, Endpoint
from specks.progress import log

_HEADER = struct.Struct(">HHHB")  # transaction, protocol, length from the unit on, unit
_MAX_LENGTH, _MAX_READ = 254, 125
_READ_HOLDING, _READ_INPUTS, _WRITE_ONE, _WRITE_MANY, _WRITE_AND_READ = 3, 4, 6, 16, 23
_ILLEGAL_FUNCTION, _ILLEGAL_ADDRESS, _ILLEGAL_VALUE = 1, 2, 3
_COMMANDS_AT_0 = 3  # The part id does not fit below the status.
_RECONNECT_S = 2.0  # This is longer than a PLC's write cycle, and shorter than its restart.


class _Refused(Exception):
    """The argument is the Modbus exception code."""


def _require(condition: bool, code: int) -> None:
    if not condition:
        raise _Refused(code)


def _counted_words(data: bytes) -> tuple[int, Sequence[int]]:
    """Returns the address and the values of a write of several registers."""
    address, count, size = struct.unpack_from(">HHB", data)
    _require(count > 0 and size == 2 * count, _ILLEGAL_VALUE)
    return address, struct.unpack(f">{count}H", data[5:])


class _Server:
    def __init__(self, settings: ModbusSettings, endpoint: Endpoint, is_read_only: bool) -> None:
        self._allowed, self._text, self._endpoint = settings.allow, settings.text, endpoint
        self._commands, self._is_read_only = [0] * COMMAND_COUNT, is_read_only
        self._last_refused = ""
        self._writers: dict[str, _Connection] = {}  # the last to write each host's request
        self.connections = Connections()

    def admits(self, host: str) -> bool:
        peer = ipaddress.ip_address(host)
        if not self._allowed or any(peer in network for network in self._allowed):
            return True
        if host != self._last_refused:
            log.warning("refused Modbus from %s, which is not in `allow`", host)
        self._last_refused = host
        return False

    def _block(self, function: int, address: int, count: int) -> list[int]:
        block = to_registers(self._endpoint.status(), self._text)
        if function != _READ_INPUTS:
            gap = [0] * (STATUS_REGISTER - _COMMANDS_AT_0)
            block = self._commands[:_COMMANDS_AT_0] + gap + block
            if address >= max(len(block), LONG_COMMAND_REGISTER):
                block, address = self._commands, address - LONG_COMMAND_REGISTER
        _require(0 < count <= _MAX_READ, _ILLEGAL_VALUE)
        _require(address + count <= len(block), _ILLEGAL_ADDRESS)
        return block[address : address + count]

    def _follow_sender(self, connection: _Connection) -> None:
        """Some PLCs connect anew for each cyclic write. That is no break in the link."""
        now, last = time.monotonic(), self._writers.get(connection.host)
        is_continued = last and last.transport.is_closing() and now - last.wrote_at < _RECONNECT_S
        if last and is_continued and not connection.wrote_at:
            connection.sender = last.sender
        self._writers[connection.host], connection.wrote_at = connection, now

    def _write(self, connection: _Connection, address: int, words: Sequence[int]) -> None:
        _require(not self._is_read_only, _ILLEGAL_FUNCTION)
        is_long = address >= LONG_COMMAND_REGISTER
        start = address - LONG_COMMAND_REGISTER if is_long else address
        written = range(start, start + len(words))
        _require(written.stop <= (COMMAND_COUNT if is_long else _COMMANDS_AT_0), _ILLEGAL_ADDRESS)
        self._commands[start : written.stop] = words
        commands = Commands(**from_registers(Commands, self._commands, self._text, written))
        if commands.request is not None:  # Other tags may come over connections of their own.
            self._follow_sender(connection)
        self._endpoint.command(commands, connection.sender)

    def _execute(self, connection: _Connection, function: int, data: bytes) -> bytes:
        if function == _WRITE_ONE:
            address, word = struct.unpack(">HH", data)
            self._write(connection, address, [word])
            return data
        if function == _WRITE_MANY:
            self._write(connection, *_counted_words(data))
            return data[:4]
        _require(function in (_READ_HOLDING, _READ_INPUTS, _WRITE_AND_READ), _ILLEGAL_FUNCTION)
        span = struct.unpack_from(">HH", data)
        words = self._block(function, *span)  # A read that is refused must not write either.
        if function == _WRITE_AND_READ:
            self._write(connection, *_counted_words(data[4:]))
            words = self._block(function, *span)
        return struct.pack(f">B{len(words)}H", 2 * len(words), *words)

    def answer(self, connection: _Connection, function: int, data: bytes) -> bytes:
        try:
            return bytes([function]) + self._execute(connection, function, data)
        except _Refused as refusal:
            return bytes([function | 0x80, refusal.args[0]])
        except struct.error:
            return bytes([function | 0x80, _ILLEGAL_VALUE])


class _Connection(LimitedProtocol):
    def __init__(self, server: _Server) -> None:
        self._server, self.pool, self._received = server, server.connections, bytearray()
        self.sender, self.wrote_at = object(), 0.0

    def connection_made(self, transport: Any) -> None:
        self.transport = transport
        peer = transport.get_extra_info("peername")
        if peer and self._server.admits(peer[0]):
            self.host: str = peer[0]
            super().connection_made(transport)
        else:
            transport.abort()

    def pause_writing(self) -> None:
        self.transport.abort()  # Answers that the peer never reads would fill the memory.

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        self._received += data
        while len(self._received) >= _HEADER.size and not self.transport.is_closing():
            transaction, protocol, length, unit = _HEADER.unpack_from(self._received)
            if protocol or not 2 <= length <= _MAX_LENGTH:
                self.transport.abort()
                return
            if len(self._received) < (end := _HEADER.size - 1 + length):
                return
            request = bytes(self._received[_HEADER.size : end])
            del self._received[:end]
            reply = self._server.answer(self, request[0], request[1:])
            self.transport.write(_HEADER.pack(transaction, 0, len(reply) + 1, unit) + reply)


@contextmanager
def serving(
    settings: ModbusSettings, endpoint: Endpoint, is_read_only: bool = False
) -> Iterator[Address]:
    listener = listening_socket(settings.address, "Modbus")
    server = _Server(settings, endpoint, is_read_only)
    loop = server_loop()
    accepting = loop.run_until_complete(
        loop.create_server(lambda: _Connection(server), sock=listener, backlog=BACKLOG)
    )
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield Address(*listener.getsockname()[:2])
    finally:
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        accepting.close()
        server.connections.abort_all()
        loop.run_until_complete(asyncio.sleep(0))  # This lets the connections close.
        loop.close()
