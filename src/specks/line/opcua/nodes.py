"""Tags as OPC UA variables, such as `ns=2;s=Status.go` and `ns=2;s=Commands.request`."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import Any

from asyncua import Server, ua
from asyncua.crypto.permission_rules import User, UserRole
from asyncua.server.address_space import AttributeService

from specks.line.tags import Commands, Endpoint, Tag, tags_of

NAMESPACE = "urn:specks:station"
# Whole numbers have the range of a register, so one PLC program serves both protocols.
_TYPES = {bool: ua.VariantType.Boolean, float: ua.VariantType.Float, str: ua.VariantType.String}
_WHOLE, _WORD = ua.VariantType.UInt16, 2**16
_VALUE, _STATION = ua.AttributeIds.Value, User(UserRole.Admin)


@dataclass
class Client(User):
    """One of these is made whenever a client activates its session, as after a broken link."""

    may_write: bool = False
    sender: object = field(default_factory=object, compare=False)


def _data_value(value: Any, tag: Tag) -> ua.DataValue:
    if value is None:
        return ua.DataValue(StatusCode=ua.StatusCode(ua.UInt32(ua.StatusCodes.BadNoData)))
    if (kind := _TYPES.get(tag.kind, _WHOLE)) is _WHOLE:
        value = int(value) % _WORD if tag.is_counter else min(int(value), _WORD - 1)
    else:
        value = tag.kind(value)
    return ua.DataValue(ua.Variant(value, kind), SourceTimestamp=datetime.now(UTC))


class TagService(AttributeService):
    """Takes over a server's reads and writes, so that each is of one instant, as with Modbus."""

    def __init__(self, server: Server, endpoint: Endpoint) -> None:
        super().__init__(server.iserver.aspace)
        self._server, self._endpoint = server, endpoint
        self._published: dict[ua.NodeId, Any] = {}

    async def _add_block(self, name: str, block: type) -> dict[ua.NodeId, Tag]:
        index, tags = ua.Int16(await self._server.register_namespace(NAMESPACE)), {}
        parent = await self._server.nodes.objects.add_object_with_id(
            ua.NodeId(ua.String(name), index), ua.QualifiedName(name, index)
        )
        for key, tag in tags_of(block).items():
            node_id = ua.NodeId(ua.String(f"{name}.{key}"), index)
            zero = _data_value(tag.kind() if tag.kind in _TYPES else 0, tag).Value
            assert zero is not None
            node = await parent.add_variable_with_id(node_id, ua.QualifiedName(key, index), zero)
            await node.set_writable(block is Commands)
            tags[node_id] = tag
        return tags

    async def add_nodes(self) -> None:
        self._status = await self._add_block("Status", type(self._endpoint.status()))
        self._commands = await self._add_block("Commands", Commands)
        self._command_names = dict(zip(self._commands, Commands._fields, strict=True))

    def _status_now(self) -> dict[ua.NodeId, Any]:
        return dict(zip(self._status, self._endpoint.status(), strict=True))

    async def publish(self) -> None:
        """Passes the status's changes on to the subscriptions."""
        before, self._published = self._published, self._status_now()
        for node_id, value in self._published.items():
            if node_id not in before or value != before[node_id]:
                data = _data_value(value, self._status[node_id])
                await self._server.write_attribute_value(node_id, data)

    def read(self, params: ua.ReadParameters, user: User = _STATION) -> list[ua.DataValue]:
        results, status = super().read(params, user), self._status_now()
        for index, wanted in enumerate(params.NodesToRead):
            if wanted.NodeId in status and wanted.AttributeId == _VALUE and not wanted.IndexRange:
                data = _data_value(status[wanted.NodeId], self._status[wanted.NodeId])
                results[index] = replace(data, ServerTimestamp=data.SourceTimestamp)
        return results

    def _refusal(self, item: ua.WriteValue, client: Client) -> int | None:
        if item.NodeId not in self._aspace:
            return ua.StatusCodes.BadNodeIdUnknown
        if item.NodeId not in self._commands or item.AttributeId != _VALUE:
            return ua.StatusCodes.BadNotWritable
        if not client.may_write:
            return ua.StatusCodes.BadUserAccessDenied
        variant, quality = item.Value.Value, item.Value.StatusCode
        if item.IndexRange or (quality and not quality.is_good()):
            return ua.StatusCodes.BadWriteNotSupported
        kind = _TYPES.get(self._commands[item.NodeId].kind, _WHOLE)
        if variant is None or variant.is_array or variant.VariantType != kind:
            return ua.StatusCodes.BadTypeMismatch
        return None

    async def write(self, params: ua.WriteParameters, user: User = _STATION) -> list[ua.StatusCode]:
        """A client's write counts whole or not at all: a request must not outrun its product."""
        if not isinstance(user, Client):
            return await super().write(params, user)
        if any(refusals := [self._refusal(item, user) for item in params.NodesToWrite]):
            codes = (code or ua.StatusCodes.BadOperationAbandoned for code in refusals)
            return [ua.StatusCode(ua.UInt32(code)) for code in codes]
        values: dict[str, Any] = {
            self._command_names[item.NodeId]: "" if variant.Value is None else variant.Value
            for item in params.NodesToWrite
            if (variant := item.Value.Value) is not None
        }
        self._endpoint.command(Commands(**values), user.sender)
        return await super().write(params, user)
