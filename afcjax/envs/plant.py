"""What the built-in problems share: named settings, wired actuators, noisy sensors, and a stamped preparation."""

from abc import abstractmethod
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from afcjax.core.env import Env, require_representable
from afcjax.core.equality import is_tracing
from afcjax.core.outline import ByIdentity
from afcjax.core.spaces import Box, require_action
from afcjax.envs.stamps import Stamp
from afcjax.platforms import by_platform


class PlantParams(struct.PyTreeNode):
    wiring: Float[Array, "actions actions"]
    """The actuators get wiring @ action."""
    sensor_noise: Float[Array, ""]
    """The standard deviation of the noise on each reading."""
    prepared: Any
    """None until `env.prepare` has run. It holds a `stamp` of the values that it used, and whether it is `sound`."""

    derived: ClassVar[tuple[str, ...]] = ()
    """Numbers that describe the task, and that a user cannot set."""

    def numbers(self) -> dict[str, Array]:
        """The plain fields as arrays, since users may `replace` one with a number or a list."""
        fields = {name: value for name, value in vars(self).items() if name not in ("mesh", "prepared")}
        return {name: jnp.asarray(value, float) for name, value in fields.items() if value is not None}


AnyParams = TypeVar("AnyParams", bound=PlantParams)
_checked = ByIdentity[Env]()
"""The environment whose `check` each params last passed."""


def as_arrays(params: AnyParams) -> AnyParams:
    return params.replace(**params.numbers())


def plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as numbers and lists, fit for a recipe."""
    return {name: np.asarray(value).tolist() for name, value in settings.items()}


def listed(name: str, values: Any, fewest: int = 1, most: int = 256, points: bool = False) -> np.ndarray:
    """A setting whose length is the user's to choose: of places along the chord, or of points."""
    if np.shape(values)[1:] != ((2,) if points else ()) or not np.ndim(values) or not fewest <= len(values) <= most:
        kind = "points (x, y)" if points else "values of x/c"
        raise ValueError(f"{name} must list between {fewest} and {most} {kind}")
    return np.asarray(values, float)


def with_settings(params: AnyParams, settings: Mapping[str, Any]) -> AnyParams:
    """Set fields by name. Each must be finite, and a single number fills a list or a matrix of one entry."""
    fields = params.numbers()
    names = sorted(set(fields) - set(params.derived))
    for name, value in settings.items():
        if name not in names:
            if getattr(params, name, 0) is None and name != "prepared":
                raise ValueError(f"{name} is for a gas: give mach to make as well")
            raise ValueError(f"unknown setting {name!r}; the settings are {', '.join(names)}")
        shape = fields[name].shape
        if np.shape(value) != shape and (np.ndim(value) or shape[1:] not in ((), (1,))):
            raise ValueError(f"{name} must have the shape {shape}, not {np.shape(value)}")
        require_representable(name, value)
        if not np.isfinite(np.asarray(value, float)).all():
            raise ValueError(f"{name} must be finite")
        fields[name] = jnp.asarray(np.broadcast_to(value, shape), float)
    return params.replace(**fields)


@dataclass(frozen=True, kw_only=True)
class PlantEnv(Env):
    """A physical system whose episodes start from its own uncontrolled motion."""

    @abstractmethod
    def _stamp(self, params: Any) -> list[Array]:
        """The values that `_develop` depends on."""

    @abstractmethod
    def _develop(self, params: Any, stamp: Any) -> Any:
        """What `params.prepared` holds."""

    @abstractmethod
    def _reset(self, key: PRNGKeyArray, params: Any) -> tuple[Array, Any]: ...

    @abstractmethod
    def _actuate(self, params: Any, command: Array) -> Array:
        """What the actuators do for a command within the action bounds."""

    def _requirements(self, params: Any) -> dict[str, Array]:
        """Whether each condition on a task holds, by the words that say it to the user."""
        return {"sensor_noise must not be negative": params.sensor_noise >= 0}

    def _settings(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """These settings, over those that were given to `make`."""
        return {**self.recipe.get("settings", {}), **settings}

    def _task(self, defaults: AnyParams, settings: Mapping[str, Any]) -> AnyParams:
        params = with_settings(defaults, self._settings(settings))
        self.check(params)
        return params

    def action_space(self, params: PlantParams) -> Box:
        return Box(-1.0, 1.0, jnp.asarray(params.wiring).shape[-1:])

    @jax.jit
    def effect(self, params: PlantParams, action: ArrayLike) -> Array:
        params, space, action = as_arrays(params), self.action_space(params), jnp.asarray(action, float)
        require_action(space, action)
        return self._actuate(params, space.clip((params.wiring * space.clip(action)[None]).sum(axis=1)))

    def _guarded(self, params: PlantParams, result: Array) -> Array:
        """The same result, with no derivative that would leave out how the preparation depends on the params."""
        if params.prepared is None:
            return result
        return params.prepared.stamp.guard(self._flat_stamp(as_arrays(params)), result)

    def describe(self, params: PlantParams) -> dict[str, Array]:
        return params.numbers()

    def check(self, params: PlantParams) -> None:
        if np.ndim(params.sensor_noise):
            raise ValueError("params must be one task; use vmap for a batch")
        for requirement, holds in self._verdicts(params).items():
            if not isinstance(holds, jax.core.Tracer) and not holds:
                raise ValueError(requirement)

    def _check_if_untraced(self, params: PlantParams) -> None:
        """`check` for a call at every step, where it would cost more than the step: the same params pass at once."""
        if not is_tracing() and _checked.get(params) != self:
            self.check(params)
            _checked.put(params, self)

    @jax.jit
    def _verdicts(self, params: PlantParams) -> dict[str, Array]:
        params = as_arrays(params)
        # A jitted function's dictionary comes back sorted, and a bad value should be named before its consequences.
        verdicts = OrderedDict(self._requirements(params))
        if params.prepared is not None:
            fresh = params.prepared.stamp.matches(self._flat_stamp(params))
            verdicts["params changed since they were prepared: call env.prepare(params) again"] = fresh
            verdicts["the uncontrolled flow diverged"] = params.prepared.sound
        return verdicts

    def _valid(self, params: PlantParams) -> Array:
        return jnp.all(jnp.stack(list(self._verdicts(params).values())))

    def _flat_stamp(self, params: PlantParams) -> Array:
        return jnp.concatenate([jnp.ravel(value) for value in self._stamp(params)])

    def prepare(self, params: AnyParams) -> AnyParams:
        params = as_arrays(params.replace(prepared=None))
        self.check(params)
        return params.replace(prepared=self._stamped(params))

    @jax.jit
    def _stamped(self, params: PlantParams) -> Any:
        return self._develop(params, Stamp.of(self._flat_stamp(params)))

    def reset(self, key: PRNGKeyArray, params: PlantParams) -> tuple[Array, Any]:
        """Start at a random phase of the developed, uncontrolled motion."""
        self.check(params)
        prepared_of(params)
        return self._reset(key, params)


def prepared_of(params: PlantParams) -> Any:
    if params.prepared is None:
        raise ValueError("these params are not prepared: call env.prepare(params) first")
    return params.prepared


@jax.custom_batching.custom_vmap
def _for_any_task(flag: Array) -> Array:
    """Under `vmap`, one flag for the whole batch, so that a `cond` on it still skips its work."""
    return flag.any()


@_for_any_task.def_vmap
def _(size: int, batched: list[bool], flags: Array) -> tuple[Array, bool]:
    return _for_any_task(flags), False


def observe(key: PRNGKeyArray, params: PlantParams, readings: Array, diverged: Array) -> Array:
    """Readings with the sensors' noise, and zeros from a system that diverged."""

    def draw() -> Array:
        return jax.random.normal(key, readings.shape)

    def draw_if_noisy() -> Array:
        noisy = _for_any_task(jnp.asarray(params.sensor_noise) != 0)
        return jax.lax.cond(noisy, draw, lambda: jnp.zeros(readings.shape))

    # On a CPU, a draw costs more than a whole step of the wake oscillator. An accelerator would stall on a branch.
    noise = by_platform(cpu=draw_if_noisy, accelerator=draw)
    return jnp.where(diverged, 0.0, readings + params.sensor_noise * noise)
