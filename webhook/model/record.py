"""Immutable values that are made by the thousand."""

from collections.abc import Callable, Sized
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Concatenate, ParamSpec, TypeVar, cast, dataclass_transform

T = TypeVar("T")
Items = TypeVar("Items", bound=Sized)
More = ParamSpec("More")

_MOST_ITEMS = 32  # The cache outlives the pods, so a tenant must not be able to fill it with large values.


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def record(cls: type[T]) -> type[T]:
    """A dataclass that only mypy keeps frozen, since a frozen one is slow to make. It cannot be hashed."""
    return dataclass(slots=True)(cls)


def shared_if_small(parse: Callable[Concatenate[Items, More], T]) -> Callable[Concatenate[Items, More], T]:
    """The pods of a workload are much alike, so each part is parsed once, and they share the result."""
    remembered = cast(Callable[Concatenate[Items, More], T], lru_cache(maxsize=4096)(parse))

    def shared(items: Items, /, *more: More.args, **named: More.kwargs) -> T:
        return (remembered if len(items) <= _MOST_ITEMS else parse)(items, *more, **named)

    return shared
