"""The params of a `FlowEnv`: one flat record of the numbers that its parts name."""

from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array

from afcjax.core.env import require_representable

DERIVED = "mesh", "thickness", "camber", "prepared"
"""The fields that follow from the section or from `prepare`, and are no settings."""


class FlowParams(struct.PyTreeNode):
    """A pytree with a field for each setting of the problem's parts, which `replace` changes, and these three.

    Attributes:
        wiring: (actions, actions). The actuators get wiring @ action.
        sensor_noise: The standard deviation of the noise on each reading.
        prepared: None until `env.prepare` has run.
    """

    def numbers(self) -> dict[str, Array]:
        """The plain fields as arrays, since users may `replace` one with a number or a list."""
        fields = {name: value for name, value in vars(self).items() if name not in ("mesh", "prepared")}
        return {name: jnp.asarray(value, float) for name, value in fields.items() if value is not None}

    def __reduce__(self) -> tuple[Any, ...]:
        return params_of, (dict(vars(self)),)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


@cache
def _record(names: tuple[str, ...]) -> Any:
    return type("FlowParams", (FlowParams,), {"__annotations__": dict.fromkeys(names, Any), "__module__": __name__})


def params_of(fields: Mapping[str, Any]) -> FlowParams:
    """Params with the same names are of one type."""
    return _record(tuple(sorted(fields)))(**fields)


def as_arrays(params: FlowParams) -> FlowParams:
    return params.replace(**params.numbers())


def plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as numbers and lists, fit for a recipe."""
    for name, value in settings.items():
        if not is_numeric(value):
            raise ValueError(f"{name} must be finite numbers, not {value!r:.60}, if it is a setting of this problem")
    return {name: np.asarray(value).tolist() for name, value in settings.items()}


def is_numeric(value: Any) -> bool:
    """Whether it is a number, or a list of them that is not ragged."""
    try:
        return np.asarray(value).dtype.kind in "biuf"
    except ValueError:
        return False


def listed(name: str, values: Any, most: int = 256, points: bool = False) -> np.ndarray:
    """A setting whose length is the user's to choose: of places along the chord, or of points."""
    is_a_list = is_numeric(values) and np.ndim(values) and np.shape(values)[1:] == ((2,) if points else ())
    if not is_a_list or not 1 <= len(values) <= most:
        kind = "points (x, y)" if points else "values of x/c"
        raise ValueError(f"{name} must list between 1 and {most} {kind}")
    return np.asarray(values, float)


def one_or_each(given: Mapping[str, Any], name: str, default: float, count: int) -> np.ndarray:
    """The default of a setting that is one number for all of `count` parts, unless a list is given."""
    return np.full((count,) if np.ndim(given.get(name, default)) else (), default)


def with_settings(defaults: Mapping[str, Any], settings: Mapping[str, Any]) -> FlowParams:
    """Params from defaults and settings. Each must be finite, and one number fills a list or a matrix of one entry."""
    fields = dict(defaults)
    names = sorted(name for name, value in fields.items() if value is not None and name not in DERIVED)
    for name, value in settings.items():
        if name not in names:
            if name in fields and name not in DERIVED:
                raise ValueError(f"{name} is for a gas: give mach to make as well")
            raise ValueError(f"unknown setting {name!r}; the settings are {', '.join(names)}")
        require_representable(name, value)
        if not is_numeric(value) or not np.isfinite(value).all():
            raise ValueError(f"{name} must be finite")
        shape = np.shape(fields[name])
        if np.shape(value) != shape and (np.ndim(value) or shape[1:] not in ((), (1,))):
            raise ValueError(f"{name} must have the shape {shape}, not {np.shape(value)}")
        fields[name] = np.broadcast_to(value, shape)
    return as_arrays(params_of(fields))
