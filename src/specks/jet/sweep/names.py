"""Reads a printer's settings from the names in a folder, such as `V1--86_w1-26.jpg`."""

import re
from collections import defaultdict
from pathlib import Path

from specks.datasets.conditions import Conditions, Row
from specks.datasets.spreadsheet import Value
from specks.errors import FileError
from specks.progress import log
from specks.sources.reader import is_video, list_sources

_NUMBER, _LETTERS = r"(?P<value>-?[0-9]+(?:[.,][0-9]+)?)", r"[^\W\d_]+"
_FORMS = [
    re.compile(rf"(?P<name>{_LETTERS}[0-9]*)[-=]{_NUMBER}(?P<unit>{_LETTERS})?"),  # V1--86
    re.compile(rf"(?P<name>{_LETTERS}){_NUMBER}(?P<unit>{_LETTERS})?"),  # width26us
    re.compile(rf"(?P<name>){_NUMBER}(?P<unit>{_LETTERS})"),  # 40psi
]
_BETWEEN = re.compile(r"[_/\s;()]+|,(?![0-9])|(?<=[0-9])-(?=[^\W\d_])")
_FRAME_COUNTERS = {"frame", "frames", "image", "images", "img"}
_OTHER_WORDS = "group"


def _settings_in(words: list[str], everywhere: set[str]) -> dict[str, Value]:
    """`everywhere` are the words that all names share. One of them may name the number after it."""
    found, others, before = dict[str, Value](), list[str](), ""
    for word, after in zip(words, [*words[1:], ""], strict=True):
        is_padded = re.fullmatch("0[0-9]+", after)  # Such a number counts frames.
        if word in everywhere and not is_padded and _FORMS[0].fullmatch(f"{word}={after}"):
            before = f"{word}="
            continue
        word, before = before + word, ""
        if match := next(filter(None, (form.fullmatch(word) for form in _FORMS)), None):
            name, value, unit = match.group("name", "value", "unit")
            if name.casefold() not in _FRAME_COUNTERS:
                heading = f"{name} ({unit})" if name and unit else name or unit
                found[heading] = float(value.replace(",", "."))
        elif word not in everywhere and word[0].isalpha():
            others.append(word)
    return found and found | {_OTHER_WORDS: " ".join(others) or None}


def conditions_in(folder: Path) -> tuple[Conditions, dict[Row, list[Path]]]:
    """Returns the folder as a table, and each row's files. Stills with one setting share a row."""
    words: dict[Path, list[str]] = {}
    for source in list_sources([folder]):
        if isinstance(source, FileError):
            raise source
        name = Path(source).relative_to(folder).with_suffix("").as_posix()
        words[Path(source)] = list(filter(None, _BETWEEN.split(name)))
    numbered = [set(own) for own in words.values() if re.search("[0-9]", "".join(own))]
    everywhere = set.intersection(*numbered or [set[str]()])
    recordings, unnamed = defaultdict[tuple, list[Path]](list), []
    for file, own in words.items():
        if settings := _settings_in(own, everywhere):
            recordings[file if is_video(file) else file.parent, *settings.items()].append(file)
        else:
            unnamed.append(file.name)
    if not recordings:
        raise FileError(folder, "has no name that holds a setting, as volts-40.png does")
    if unnamed:
        log.warning(
            "%d names hold no setting and are left out, such as %s", len(unnamed), unnamed[0]
        )
    columns = tuple(dict.fromkeys(heading for key in recordings for heading, _ in key[1:]))
    rows = {
        Row(
            0, files[0].relative_to(folder).as_posix(), dict.fromkeys(columns) | dict(key[1:])
        ): files
        for key, files in recordings.items()
    }
    return Conditions(folder, "recording", columns, tuple(rows)), rows
