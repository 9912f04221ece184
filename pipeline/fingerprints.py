"""Settings as a fingerprint sees them, so that adding a setting leaves every stored fingerprint as it was."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any


def significant(settings: Any, always: Collection[str]) -> dict[str, Any]:
    """A dataclass's fields that `always` names, and any other that differs from its default."""
    counted = {}
    for field in fields(settings):
        value = getattr(settings, field.name)
        if field.name in always or value != field.default:
            counted[field.name] = value
    return counted
