"""Change every text within a value, so that a field which is added later is masked like the rest."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel

Value = TypeVar("Value")

# A notebook holds these in base64, which would not survive a change.
PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf")


def map_texts(value: Value, change: Callable[[str], str]) -> Value:
    """Return the value with `change` applied to each of its strings, but pictures. If none changes, return itself."""
    changed: Any = value
    if isinstance(value, str):
        changed = change(value)
    elif isinstance(value, list | tuple):
        changed = type(value)(map_texts(each, change) for each in value)
    elif isinstance(value, Mapping):
        changed = {
            map_texts(key, change): each if key in PICTURES else map_texts(each, change) for key, each in value.items()
        }
    elif isinstance(value, BaseModel):
        changed = value.model_copy(update=_changed_fields(dict(value), change))
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {each.name: getattr(value, each.name) for each in dataclasses.fields(value)}
        changed = dataclasses.replace(value, **_changed_fields(fields, change))
    return value if changed == value else changed


def _changed_fields(fields: Mapping[str, Any], change: Callable[[str], str]) -> dict[str, Any]:
    changed = {name: map_texts(each, change) for name, each in fields.items()}
    return {name: each for name, each in changed.items() if each is not fields[name]}
