"""Tags as 16-bit registers, in the order of their block.

A number takes one register, and a text takes one for every two characters.
"""

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from specks.line.tags import Commands, Tag, tags_of

# These are the addresses among a server's holding registers.
STATUS_REGISTER, LONG_COMMAND_REGISTER = 10, 100
_WORD = 2**16


class TextFormat(NamedTuple):
    encoding: str = "utf-8"
    swap_bytes: bool = False  # The first of a register's two characters is in its low byte.

    def _layout(self, count: int) -> str:
        return f"{'<' if self.swap_bytes else '>'}{count}H"

    def words(self, text: str, count: int) -> Sequence[int]:
        content = text.encode(self.encoding, "replace")[: 2 * count].ljust(2 * count, b"\0")
        return struct.unpack(self._layout(count), content)

    def text(self, words: Sequence[int]) -> str:
        """A byte that is no character becomes a surrogate, so that the station can refuse it."""
        content = struct.pack(self._layout(len(words)), *words)
        return content.rstrip(b"\0").decode(self.encoding, "surrogateescape")


_UTF_8 = TextFormat()


def _width(tag: Tag) -> int:
    return tag.characters // 2 or 1


def register_count(block: type) -> int:
    return sum(map(_width, tags_of(block).values()))


def _word(value: float | None, tag: Tag) -> int:
    """A value that does not fit is clipped, and never to the word that means "unknown"."""
    if value is None or not math.isfinite(value):
        return _WORD // 2 if tag.is_signed else _WORD - 1
    number = round(value * tag.scale)
    if tag.is_signed:
        number = min(max(number, 1 - _WORD // 2), _WORD // 2 - 1)
    elif not tag.is_counter:
        number = min(max(number, 0), _WORD - 1 - tag.may_be_unknown)
    return number % _WORD


def to_registers(block: tuple[Any, ...], text: TextFormat = _UTF_8) -> list[int]:
    words: list[int] = []
    for value, tag in zip(block, tags_of(type(block)).values(), strict=True):
        words += text.words(value, _width(tag)) if tag.kind is str else [_word(value, tag)]
    return words


def from_registers(
    block: type, words: Sequence[int], text: TextFormat, within: range | None = None
) -> dict[str, Any]:
    """Decodes a block of unsigned tags. Those that lie outside `within` are left out."""
    values, start = dict[str, str | int](), 0
    if within is None:
        within = range(len(words))
    for name, tag in tags_of(block).items():
        stop = start + _width(tag)
        if start < within.stop and within.start < stop:
            if tag.kind is str:
                values[name] = text.text(words[start:stop])
            else:
                values[name] = words[start] == 1 if tag.kind is bool else words[start]
        start = stop
    return values


COMMAND_COUNT = register_count(Commands)
