"""Marks a field of a registered dataclass as static: hashable, and part of what `jit` keys on."""

import dataclasses
from typing import Any


def static(**options: Any) -> Any:
    return dataclasses.field(metadata={"static": True}, **options)
