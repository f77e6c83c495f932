"""The typed values that a station and a PLC exchange, whatever the protocol.

A block of tags is a NamedTuple. Its annotations give each tag's type, and `Tag` adds the rest.
"""

from dataclasses import dataclass, replace
from functools import cache
from typing import Annotated, Any, NamedTuple, Protocol, get_args, get_origin, get_type_hints


@dataclass(frozen=True)
class Tag:
    unit: str = ""
    scale: float = 1  # A protocol that has only whole numbers sends the value times this.
    is_signed: bool = False
    is_counter: bool = False  # It starts again at 0 when the protocol's number overflows.
    characters: int = 0  # This is the length of the longest text.
    # These two come from the annotation.
    kind: type = int
    may_be_unknown: bool = False


Heartbeat = Annotated[int, Tag(is_counter=True)]
PART_ID = Tag(characters=32)


class Commands(NamedTuple):
    """The tags that a PLC writes. One that it left out of a write is None."""

    request: int | None = None
    confirm: bool | None = None
    product: int | None = None
    part_id: Annotated[str | None, PART_ID] = None


class Endpoint(Protocol):
    """A station as a link sees it. The link calls these on its own thread, so none may block."""

    def status(self) -> tuple[Any, ...]:
        """Returns the block of tags that a PLC reads, all from one instant."""

    def command(self, commands: Commands, sender: object) -> None:
        """Takes one write. `sender` stays the same while the PLC's link is unbroken."""

    def link_lost(self) -> None:
        """The station cannot reach its PLC, and will not learn what that did meanwhile."""


@cache
def tags_of(block: type) -> dict[str, Tag]:
    tags = {}
    for name, hint in get_type_hints(block, include_extras=True).items():
        kinds, tag = get_args(hint) if get_origin(hint) is Annotated else (hint, Tag())
        kind, *none = get_args(kinds) or (kinds,)
        tags[name] = replace(tag, kind=kind, may_be_unknown=bool(none))
    return tags
