"""A map whose keys are the job's objects, and whose entries vanish when those objects are freed.

The adapter uses it to remember something about a future or a function without keeping it alive.
"""

from __future__ import annotations

import functools
import weakref
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class Map(Generic[_Value]):
    """Unlike a WeakKeyDictionary, it needs no hash, and runs no Python when an object is freed."""

    def __init__(self) -> None:
        # By the object's address. The weak reference removes the entry.
        self.entries: dict[int, tuple[_Value, object]] = {}

    def __setitem__(self, key: object, value: _Value) -> None:
        remove = functools.partial(self.entries.pop, id(key))
        self.entries[id(key)] = value, weakref.ref(key, remove)

    def __contains__(self, key: object) -> bool:
        return id(key) in self.entries

    def get(self, key: object) -> _Value | None:
        entry = self.entries.get(id(key))
        return None if entry is None else entry[0]
