"""Tags as 16-bit registers. Each tag takes one, in the order of its block."""

from collections.abc import Sequence
from typing import Any

from specks.line.tags import Commands, Tag, tags_of

COMMAND_COUNT, STATUS_COUNT = len(Commands._fields), 9
STATUS_REGISTER = 10  # The status begins here among the holding registers.
_WORD = 2**16


def _word(value: float | None, tag: Tag) -> int:
    """A value that does not fit is clipped, and never to the word that means "unknown"."""
    if value is None:
        return _WORD // 2 if tag.is_signed else _WORD - 1
    number = round(value * tag.scale)
    if tag.is_signed:
        number = min(max(number, 1 - _WORD // 2), _WORD // 2 - 1)
    elif not tag.is_counter:
        number = min(max(number, 0), _WORD - 1 - tag.may_be_unknown)
    return number % _WORD


def to_registers(block: tuple[Any, ...]) -> list[int]:
    return list(map(_word, block, tags_of(type(block)).values()))


def commands_in(words: Sequence[int], address: int = 0) -> Commands:
    """Decodes a write that begins at this register of the command block."""
    written = zip(list(tags_of(Commands).items())[address:], words, strict=False)
    values: dict[str, Any] = {
        name: word == 1 if tag.kind is bool else word for (name, tag), word in written
    }
    return Commands(**values)
