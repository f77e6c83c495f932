"""Reads settings from folder names, such as `conc=10_pH=7`, `10mM/25C` or `B7`."""

import re
from collections.abc import Sequence

from specks.datasets.spreadsheet import Value

_WELL = re.compile(r"(?:.*/)?([A-P])([0-9]{1,2})")
_LETTERS = r"[^\W\d_]"
_SETTING = re.compile(
    rf"(?:(?P<name>{_LETTERS}+)[=_ ]?)?(?P<dash>-?)(?P<number>[0-9]+(?:[.,][0-9]+)?)"
    rf"(?P<unit>%|{_LETTERS}++(?![0-9=]))?"
)


def _heading(setting: re.Match[str], place: int) -> str:
    name, unit = setting["name"], setting["unit"]
    return f"{name} ({unit})" if name and unit else name or unit or f"number {place + 1}"


def variables_in(names: Sequence[str]) -> dict[str, dict[str, Value]]:
    """Returns each name's settings. Most names must give a variable; in the rest it is None."""
    if all(wells := [_WELL.fullmatch(name) for name in names]):
        return {well[0]: {"column": float(well[2]), "row": well[1]} for well in wells if well}
    settings: dict[str, dict[str, re.Match[str]]] = {}
    for name in names:
        for place, setting in enumerate(_SETTING.finditer(name)):
            settings.setdefault(_heading(setting, place), {}).setdefault(name, setting)
    values: dict[str, dict[str, Value]] = {name: {} for name in names}
    for heading, given in settings.items():
        if 2 * len(given) <= len(names):
            continue
        dash_separates = all(s["dash"] and "=" not in s[0] for s in given.values())
        for name in names:
            values[name][heading] = None
        for name, setting in given.items():
            sign = "" if dash_separates else setting["dash"]
            values[name][heading] = float(sign + setting["number"].replace(",", "."))
    return values
