"""Reprs that fit on a screen: a line for each field at most, and arrays as their shapes."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import numpy as np
from flax import struct

Kind = TypeVar("Kind", bound=type)
_WIDTH = 100


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic | jax.Array | jax.ShapeDtypeStruct)


def _parts(value: Any) -> tuple[str, list[tuple[str, Any]], str] | None:
    """A container's opening, its labelled items and its closing."""
    name = type(value).__name__
    if dataclasses.is_dataclass(type(value)):
        fields = (field.name for field in dataclasses.fields(value) if field.repr)
        return f"{name}(", [(f"{field}=", getattr(value, field)) for field in fields], ")"
    if isinstance(value, Mapping):
        return "{", [(f"{key!r}: ", item) for key, item in value.items()], "}"
    if names := isinstance(value, tuple) and getattr(value, "_fields", None):
        return f"{name}(", [(f"{field}=", item) for field, item in zip(names, value, strict=True)], ")"
    if isinstance(value, tuple):
        return "(", [("", item) for item in value], ",)" if len(value) == 1 else ")"
    return ("[", [("", item) for item in value], "]") if isinstance(value, list) else None


def _line(value: Any, width: int) -> str:
    """The value on one line. A container that is too long for it gives only the size of its arrays."""
    if _is_array(value):
        is_number = not value.shape and not isinstance(value, jax.core.Tracer | jax.ShapeDtypeStruct)
        if is_number and jax.numpy.issubdtype(value.dtype, np.number):
            return f"{value.item():.6g}"
        return f"{value.dtype}[{', '.join(map(str, value.shape))}]"
    if not (parts := _parts(value)):
        text = " ".join(repr(value).split())
        return text if len(text) <= width else f"{text[: width - 3]}..."
    opening, items, closing = parts
    text = opening + ", ".join(label + _line(item, width) for label, item in items) + closing
    if len(text) <= width:
        return text
    sizes = [math.prod(leaf.shape) for leaf in jax.tree.leaves(value) if _is_array(leaf)]
    return f"{opening}<{sum(sizes):,} numbers in {len(sizes)} arrays>{closing}" if sizes else f"{opening}...{closing}"


def brief(value: Any) -> str:
    """The repr of a dataclass or a named tuple: one line if that is enough, and otherwise one for each field."""
    if not (parts := _parts(value)):
        return _line(value, _WIDTH)
    opening, items, closing = parts
    lines = [label + _line(item, _WIDTH - len(label)) for label, item in items]
    text = opening + ", ".join(lines) + closing
    return text if len(text) <= _WIDTH else "\n".join([opening, *(f"    {line}," for line in lines), closing])


def with_brief_repr(kind: Kind) -> Kind:
    """A decorator that gives a dataclass or a named tuple `brief` as its repr."""
    kind.__repr__ = brief  # type: ignore[assignment, method-assign]
    return kind


class Node(struct.PyTreeNode):
    """A frozen dataclass that is a pytree. Its repr, and that of each subclass without its own, is `brief`."""

    def __init_subclass__(cls, **options: Any) -> None:
        if "__repr__" not in vars(cls):
            with_brief_repr(cls)
        super().__init_subclass__(**options)
