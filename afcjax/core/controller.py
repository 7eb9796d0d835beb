"""What acts in an environment."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from afcjax.core.env import Env, Params
from afcjax.core.programs import Program
from afcjax.core.reprs import Node

Memory = Any
Interface = tuple[tuple[str, tuple[float, ...]], ...]
"""The names and values of `env.interface`, in a form that can be hashed."""
_TOLERANCE: dict[str, Any] = {"rtol": 1e-5, "atol": 1e-7}


class Percept(NamedTuple):
    """What a controller is told before it acts. `action` and `reward` are the last step's, and zero at step 0."""

    observation: Float[Array, " sensors"]
    action: Float[Array, " actions"]
    reward: Float[Array, ""]
    step: Int[Array, ""]


class Controller(Node):
    """A pytree that chooses actions. Whatever it remembers between steps is passed explicitly."""

    interface: Interface | None = struct.field(pytree_node=False, default=None, kw_only=True)
    """Where the sensors and actuators were that it was made for. With None, it runs wherever they are."""

    @classmethod
    def from_stored(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any]) -> Self:
        """A controller from the nested dictionaries that a store gives back, and whatever else was stored."""
        return cls(**arrays)

    def start(self) -> Memory:
        return ()

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        raise NotImplementedError

    def made_for(self, env: Env, params: Params) -> Self:
        """The same controller, tied to the places of this task's sensors and actuators.

        Args:
            env: The environment that it acts in.
            params: One task. Places that are being traced have no values to keep, and leave it untied.
        """
        return self.replace(interface=interface_of(env, params))

    def require_fit(self, env: Env, params: Params) -> None:
        """Raise a ValueError that names how a task's sensors or actuators differ from those it was made for."""
        if self.interface is None:
            return
        places = env.interface(params)
        for name, own in self.interface:
            if name not in places:
                raise ValueError(f"this controller was made for a problem with {name}, and this one has none")
            if _is_traced(places[name]):
                continue
            given = np.ravel(places[name])
            if len(given) != len(own) or not np.allclose(given, own, **_TOLERANCE):
                raise ValueError(
                    f"this controller was made for {name} {_show(own)}, not {_show(given)}; "
                    "controller.replace(interface=None) runs there all the same"
                )

    def fits(self, env: Env, params: Params) -> Bool[Array, ""] | bool:
        """`require_fit` for traced params: whether the sensors and actuators are where it was made for."""
        self.require_fit(env, params)
        fits: Any = True
        for name, own in self.interface or ():
            given = jnp.ravel(jnp.asarray(env.interface(params)[name]))
            fits &= len(given) == len(own) and jnp.allclose(given, jnp.array(own), **_TOLERANCE)
        return fits


def interface_of(env: Env, params: Params) -> Interface | None:
    """None if the environment names no places, or if they are being traced."""
    places = env.interface(params)
    if _is_traced(places):
        return None
    return tuple((name, tuple(np.ravel(values).astype(float).tolist())) for name, values in places.items()) or None


def stored_interface(settings: Mapping[str, Any]) -> Interface | None:
    """The interface in a store's settings, if they have one."""
    return tuple((name, tuple(values)) for name, values in settings.get("interface") or ()) or None


def _is_traced(values: Any) -> bool:
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def _show(values: Any) -> str:
    return f"({', '.join(f'{value:g}' for value in values)})"


class Constant(Controller):
    """The same action at every step."""

    action: Float[Array, " actions"]

    def __call__(self, observations: Float[Array, "*batch sensors"]) -> Float[Array, "*batch actions"]:
        return jnp.broadcast_to(self.action, (*np.shape(observations)[:-1], *np.shape(self.action)))

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        return self.action, memory


class Periodic(Controller):
    """Open-loop forcing, mean + amplitude sin(2π step / period). Clipping can make it a train of pulses."""

    mean: Float[Array, " actions"]
    amplitude: Float[Array, " actions"]
    period: Float[Array, ""]
    """In steps."""

    def phase(self, step: Int[Array, ""]) -> Float[Array, ""]:
        return 2 * jnp.pi * step / self.period

    def at(self, step: Int[Array, ""]) -> Float[Array, " actions"]:
        return self.mean + self.amplitude * jnp.sin(self.phase(step))

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        return self.at(percept.step), memory


class _Function(Controller):
    program: Program

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        return self.program(jnp.asarray(percept.observation, float)), memory


@runtime_checkable
class _Acting(Protocol):
    def start(self) -> Memory: ...

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]: ...


def as_controller(controller: Controller | Callable[[Array], Any], observation_shape: tuple[int, ...]) -> Controller:
    """A controller as it is, or a plain function from the observation to the action as a controller.

    The function is traced now, so it acts on the present values of whatever it reads. Those become leaves: functions
    that differ only in their numbers share a compilation, and `grad` and `vmap` reach what they close over.

    Args:
        controller: A `Controller`, or a function written with `jax.numpy`.
        observation_shape: `env.observation_space(params).shape`.

    Raises:
        ValueError: If it is neither, or JAX cannot trace the function.
    """
    if isinstance(controller, _Acting):
        return controller  # type: ignore[return-value]
    if not callable(controller):
        raise ValueError(f"controller must be a Controller or a function of the observation, not {type(controller)}")
    try:
        return _Function(Program.of(controller, observation_shape))
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ValueError("a controller's function must use jax.numpy, and jnp.where in place of if") from error
