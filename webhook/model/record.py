"""Immutable values that are made by the thousand."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

T = TypeVar("T")


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """A dataclass that only mypy keeps frozen. One that is frozen at run time is far slower to make."""
    return dataclass(slots=True)(cls)
