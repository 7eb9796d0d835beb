"""Refusing impossible settings by name, before anything compiles."""

from typing import Any

import jax
import numpy as np

MOST = 10_000_000
"""Of episodes, and of any other count that `LIMITS` does not name."""
LIMITS = {
    "seeds": 16_384,
    "tasks": 1_000_000,
    "starts": 4096,
    "hosts": 65_536,
    "hidden": 4096,
    "epochs": 1000,
    "lookahead": 1000,
    "batch": 65_536,
    "rounds": 1000,
    "width": 4096,
    "layers": 64,
    "changes": 64,
    "context": 65_536,
    "sequence": 131_072,
    "most_steps": 10**12,
}
"""The most that a count of each name may be. All lie well above real use."""
LARGEST_FLOAT = float(np.finfo(np.float32).max)


def require_count(name: str, value: Any, least: int = 1) -> None:
    """A setting must be a whole number, or several, from `least` to the limit for its name."""
    values = np.asarray(value)
    # NumPy keeps an integer of over 64 bits as an object.
    is_whole = values.dtype.kind in "iu" or all(type(item) is int for item in values.flat)
    if not is_whole or np.any(values < least):
        raise ValueError(f"{name} must be a whole number, {least} or more")
    if np.any(values > (most := LIMITS.get(name, MOST))):
        raise ValueError(f"{name} must be at most {most:,}")


def require_counts(settings: Any, *names: str, least: int = 1) -> None:
    """Each named field must be a whole number, or a tuple of them, from `least` to the limit for its name."""
    for name in names:
        require_count(name, getattr(settings, name), least)


def require_within(settings: Any, low: float, high: float, *names: str) -> None:
    """Each named field must lie between the bounds, and fit in 32 bits. A value that is being traced is not checked."""
    for name in names:
        value = getattr(settings, name)
        if isinstance(value, jax.core.Tracer):
            continue
        if not np.all((low <= value) & (value <= high)):
            raise ValueError(f"{name} must lie between {low:g} and {high:g}")
        if isinstance(value, int) and abs(value) > (most := np.iinfo(np.int32).max):
            raise ValueError(f"{name} must be at most {most:,}, or be given as a float")
        size = np.abs(np.asarray(value, np.float64))
        if np.any(np.isfinite(size) & (size > LARGEST_FLOAT)):
            raise ValueError(f"{name} must be at most {LARGEST_FLOAT:.2g}, the largest float32")
