"""The station as an OPC UA server."""

import asyncio
import gc
import logging
import socket
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from datetime import UTC, datetime
from typing import Any

from asyncua import Server, ua
from asyncua.common.utils import ServiceError
from asyncua.crypto.permission_rules import UserRole
from asyncua.server.binary_server_asyncio import OPCUAProtocol
from cryptography import x509

from specks import __version__
from specks.addresses import Address
from specks.connections import BACKLOG, Connections, LimitedProtocol, listening_socket, server_loop
from specks.line.opcua.certificates import Certificates, Trust
from specks.line.opcua.nodes import NAMESPACE, Client, TagService
from specks.line.opcua.settings import OpcUaSettings
from specks.line.tags import Endpoint

_PUBLISH_EVERY_S = 0.01
_MAX_MESSAGE_BYTES = 2**20
_ENCRYPTED = [
    ua.SecurityPolicyType.Basic256Sha256_SignAndEncrypt,
    ua.SecurityPolicyType.Aes128Sha256RsaOaep_SignAndEncrypt,
    ua.SecurityPolicyType.Aes256Sha256RsaPss_SignAndEncrypt,
]

logging.getLogger("asyncua").addHandler(logging.NullHandler())


class _Doorkeeper:
    """A client is known by the certificate that signs its channel. There are no user names."""

    def __init__(self, certificates: Certificates | None, is_read_only: bool) -> None:
        self._certificates, self._is_read_only = certificates, is_read_only

    async def require_trusted(self, client: x509.Certificate, _: object) -> None:
        """This runs before a session is made, so a stranger costs no memory and learns why."""
        if self._certificates and not self._certificates.trust_in(client):
            self._certificates.reject(client)
            raise ServiceError(ua.StatusCodes.BadCertificateUntrusted)

    def get_user(
        self, iserver: object, username: object, password: object, certificate: bytes | None
    ) -> Client | None:
        trust: Trust | None = Trust.FULL
        if self._certificates:
            client = x509.load_der_x509_certificate(certificate) if certificate else None
            trust = self._certificates.trust_in(client) if client else None
        may_write = trust is Trust.FULL and not self._is_read_only
        return Client(UserRole.User, may_write=may_write) if trust else None


def _refuse(*_: object, **__: object) -> None:
    """asyncua would let any stranger add entries to the list of servers that it hands out."""
    raise ServiceError(ua.StatusCodes.BadServiceUnsupported)


class _Connection(LimitedProtocol, OPCUAProtocol):  # type: ignore[misc]
    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if len(self._buffer) > _MAX_MESSAGE_BYTES:  # asyncua waits for any length that is stated.
            self.transport.abort()


class _Server(Server):
    """asyncua's own listener refuses the PLC once idle sockets fill it, so this has another."""

    async def set_up(self, settings: OpcUaSettings, endpoint: Endpoint, is_read_only: bool) -> None:
        folder, address = settings.certificates, settings.address
        certificates = Certificates(folder, address.host) if folder else None
        self.name = self.manufacturer_name = "Specks"
        self.product_uri, self.application_type = "urn:specks", ua.ApplicationType.Server
        await self.init()
        await self.set_build_info(
            self.product_uri, self.name, self.name, __version__, "", datetime.now(UTC)
        )
        self.set_endpoint(f"opc.tcp://{address}")
        self.set_identity_tokens([ua.AnonymousIdentityToken])
        self.iserver.set_user_manager(doorkeeper := _Doorkeeper(certificates, is_read_only))
        if certificates:
            self.iserver.certificate, self.iserver.private_key = certificates.own, certificates.key
            self.set_certificate_validator(doorkeeper.require_trusted)
        self.set_security_policy(_ENCRYPTED if certificates else [ua.SecurityPolicyType.NoSecurity])
        await self.set_application_uri(
            certificates.application_uri if certificates else f"{NAMESPACE}:loopback"
        )
        self.iserver.register_server = _refuse  # type: ignore[method-assign]
        self.limits.max_message_size = _MAX_MESSAGE_BYTES
        self.limits.max_chunk_count = _MAX_MESSAGE_BYTES // 8192
        self._tags = TagService(self, endpoint)
        await self._tags.add_nodes()
        self.iserver.attribute_service = self._tags
        await self._setup_server_nodes()

    async def _keep_publishing(self, closing: list[asyncio.Task]) -> None:
        while True:
            await self._tags.publish()
            closing[:] = [task for task in closing if not task.done()]
            await asyncio.sleep(_PUBLISH_EVERY_S)

    @asynccontextmanager
    async def accepting(self, listener: socket.socket) -> AsyncIterator[None]:
        pool, loop = Connections(), asyncio.get_running_loop()
        clients: list[Any] = []
        closing: list[asyncio.Task] = []

        def connection() -> _Connection:
            made = _Connection(self.iserver, self._policies, clients, closing, self.limits)
            made.pool = pool
            return made

        await self.iserver.start()
        publishing = asyncio.create_task(self._keep_publishing(closing))
        server = await loop.create_server(connection, sock=listener, backlog=BACKLOG)
        try:
            yield
        finally:
            server.close()
            publishing.cancel()
            pool.abort_all()
            await asyncio.sleep(0)  # This lets the connections close.


@contextmanager
def serving(settings: OpcUaSettings, endpoint: Endpoint, is_read_only: bool) -> Iterator[Address]:
    with (
        listening_socket(settings.address, "OPC UA") as listener,
        asyncio.Runner(loop_factory=server_loop) as runner,
    ):
        server, stack, loop = _Server(), AsyncExitStack(), runner.get_loop()
        runner.run(server.set_up(settings, endpoint, is_read_only))
        runner.run(stack.enter_async_context(server.accepting(listener)))
        # Each full collection would stop all threads to go through the standard address space.
        gc.freeze()
        thread = threading.Thread(target=loop.run_forever, daemon=True)
        thread.start()
        try:
            yield Address(*listener.getsockname()[:2])
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            runner.run(stack.aclose())
            gc.unfreeze()
