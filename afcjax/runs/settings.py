"""Refusing impossible settings by name, before anything compiles."""

from typing import Any

import jax
import numpy as np


def require_count(name: str, value: Any, least: int = 1) -> None:
    values = np.asarray(value)
    if values.size and (values.dtype.kind not in "iu" or values.min() < least):
        raise ValueError(f"{name} must be a whole number, {least} or more")


def require_counts(settings: Any, *names: str, least: int = 1) -> None:
    """Each named field must be a whole number, or a tuple of them, of at least `least`."""
    for name in names:
        require_count(name, getattr(settings, name), least)


def require_within(settings: Any, low: float, high: float, *names: str) -> None:
    """Each named field must lie between the bounds. A value that is being traced has none to check."""
    for name in names:
        value = getattr(settings, name)
        if not isinstance(value, jax.core.Tracer) and not np.all((low <= value) & (value <= high)):
            raise ValueError(f"{name} must lie between {low:g} and {high:g}")
