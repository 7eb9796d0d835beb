"""A learner's settings as plain values, so that a job that resumes knows the same ones again."""

import dataclasses
import hashlib
import inspect
import json
from collections.abc import Hashable, Mapping
from typing import Any

import flax.linen as nn
import jax
import numpy as np

from afcjax.core.outline import Outliner


def _module(outliner: Outliner, value: Any) -> Hashable | None:
    """A Flax module by its fields and its author's methods, without what Flax adds to either."""
    if isinstance(value, nn.Module):
        fields = [getattr(value, field.name) for field in dataclasses.fields(value) if field.name != "parent"]
        return outliner(type(value)), outliner(fields)
    if inspect.isclass(value) and issubclass(value, nn.Module):
        own = (base for base in value.__mro__[:-1] if not base.__module__.startswith(("flax.", "typing", "abc")))
        methods = (inspect.unwrap(member) for base in own for member in vars(base).values() if callable(member))
        named = [method for method in methods if method.__name__ == "__call__" or "__" not in method.__name__]
        return value.__name__, outliner(named)
    return None


def plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as JSON holds them. A network, an optimizer or a schedule becomes a digest, and is left out if None."""

    def of(name: str, value: Any) -> Any:
        if name in ("network", "optimizer") or callable(value):
            outline = Outliner(stored=True, special=_module)(
                value.func if isinstance(value, jax.tree_util.Partial) else value
            )
            return hashlib.sha256(json.dumps(outline).encode()).hexdigest()[:16]
        return np.asarray(value).tolist()

    absent = [name for name in ("network", "optimizer") if settings.get(name) is None]
    return {name: of(name, value) for name, value in settings.items() if name not in (*absent, "all_metrics")}


def holds_tracers(value: Any) -> bool:
    """Whether an optimizer or a schedule closes over a value that is being traced."""
    found = []
    Outliner(stored=True, special=lambda _, part: found.append(isinstance(part, jax.core.Tracer)))(value)
    return any(found)
