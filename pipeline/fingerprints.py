"""Settings as a fingerprint sees them, so that adding a setting leaves every stored fingerprint as it was."""

from collections.abc import Collection
from dataclasses import fields
from typing import Any


def significant(settings: Any, released: Collection[str]) -> dict[str, Any]:
    """A dataclass's `released` fields, and any later one that departs from its default: the released behaviour."""
    values = {field: getattr(settings, field.name) for field in fields(settings)}
    return {field.name: value for field, value in values.items() if field.name in released or value != field.default}
