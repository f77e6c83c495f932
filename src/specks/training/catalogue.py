"""The detectors and the recipes by name."""

import pkgutil
from collections.abc import Mapping
from importlib import import_module
from types import ModuleType
from typing import Any

from specks.errors import SpecksError, UnknownName, validated
from specks.training import architectures, recipes
from specks.training.architectures.base import Architecture
from specks.training.recipes.base import Recipe


def _offered(package: ModuleType, table: str) -> dict[str, Any]:
    found = pkgutil.iter_modules(package.__path__, f"{package.__name__}.")
    tables = (getattr(import_module(module.name), table, {}) for module in found)
    return {name: part for own in tables for name, part in own.items()}


def named_models() -> dict[str, Architecture]:
    return _offered(architectures, "MODELS")


def named_recipes() -> dict[str, Recipe]:
    return _offered(recipes, "RECIPES")


def preset[Part: Architecture | Recipe](
    presets: Mapping[str, Part], what: str, name: str, changes: Mapping[str, object]
) -> Part:
    """Returns a named model or recipe, with some of its options changed."""
    if name not in presets:
        raise UnknownName(f"unknown {what} {name!r}; choose from {', '.join(presets)}")
    base = presets[name]
    options = base.model_dump()
    for key, value in changes.items():
        group, _, own = key.rpartition(".")  # An option within a group is named group.option.
        within: Any = options.get(group) if group else options
        known = [own for own in (within if isinstance(within, dict) else ()) if own != "kind"]
        if own not in known:
            listed = ", ".join(known or [own for own in options if own != "kind"])
            raise SpecksError(f"{what} {name} has no option {key!r}; it has {listed}")
        within[own] = value
    with validated(f"{what} {name}"):
        return base.model_validate(options)  # type: ignore[return-value]


def require_known(model: str | None, recipe: str | None) -> None:
    """Refuses a mistyped name, before any data is read."""
    if model is not None:
        preset(named_models(), "model", model, {})
    if recipe is not None:
        preset(named_recipes(), "recipe", recipe, {})


def restored[Part: Architecture | Recipe](
    presets: Mapping[str, Part], stored: dict[str, Any]
) -> Part:
    """Rebuilds a stored architecture or recipe, as the class that its `kind` names."""
    classes = {part.kind: type(part) for part in presets.values()}
    return classes[stored["kind"]].model_validate(stored)  # type: ignore[return-value]
