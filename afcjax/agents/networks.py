"""Feed-forward networks, and the controllers that learners make of them."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from afcjax.agents.layers import ACTIVATIONS, InputLayer
from afcjax.agents.normalization import Moments
from afcjax.core.controller import Controller, Memory, Percept
from afcjax.envs import Box, Discrete, Env, Params


class Mlp(nn.Module):
    hidden: tuple[int, ...]
    outputs: int
    activation: str = "tanh"
    dueling: bool = False
    """Form the outputs as one shared value plus advantages whose mean is zero (Wang et al. 2016)."""
    dropout: float = 0.0

    @nn.compact
    def __call__(self, inputs: Array, dropout_key: PRNGKeyArray | None = None) -> Array:
        for layer, width in enumerate(self.hidden):
            inputs = ACTIVATIONS[self.activation]((nn.Dense if layer else InputLayer)(width)(inputs))
            if self.dropout and dropout_key is not None:
                inputs = nn.Dropout(self.dropout, deterministic=False)(
                    inputs, rng=jax.random.fold_in(dropout_key, layer)
                )
        # A silent last layer starts every learner from no control, whatever the observations' units.
        outputs = nn.Dense(self.outputs + self.dueling, kernel_init=nn.initializers.zeros)(inputs)
        if not self.dueling:
            return outputs
        value, advantages = outputs[..., :1], outputs[..., 1:]
        return value + advantages - advantages.mean(axis=-1, keepdims=True)

    @nn.nowrap
    def critic(self) -> "Mlp":
        """The same layers, with one output."""
        return self.clone(outputs=1)

    @nn.nowrap
    def new_weights(self, key: PRNGKeyArray, inputs: int) -> Any:
        return self.init(key, jnp.zeros(inputs))

    @nn.nowrap
    def run(self, weights: Any, inputs: Array, dropout_key: PRNGKeyArray | None = None) -> Array:
        return jnp.asarray(self.apply(weights, inputs, dropout_key))


class NetworkController(Controller):
    """A network of the normalized observation, with no memory and no exploration noise.

    Example:
        action = result.controller(observation)
    """

    weights: Any
    moments: Moments
    network: Mlp = struct.field(pytree_node=False)

    def outputs(self, observations: Float[Array, "*batch sensors"]) -> Float[Array, "*batch outputs"]:
        observations = jnp.asarray(observations)
        if observations.shape[-1:] != self.moments.mean.shape:
            raise ValueError(f"this controller reads {len(self.moments.mean)} sensors, not {observations.shape[-1]}")
        return self.network.run(self.weights, self.moments.normalize(observations))

    def __call__(self, observations: Float[Array, "*batch sensors"]) -> Array:
        raise NotImplementedError

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        return self(percept.observation), memory

    @property
    def settings(self) -> dict[str, Any]:
        """All but its arrays, as plain values."""
        names = (field.name for field in dataclasses.fields(Mlp) if field.name not in ("name", "parent"))
        return {"network": {name: getattr(self.network, name) for name in names}}


def _stored(arrays: Mapping[str, Any], settings: Mapping[str, Any]) -> tuple[Any, Moments, Mlp]:
    network = Mlp(**settings["network"] | {"hidden": tuple(settings["network"]["hidden"])})
    return arrays["weights"], Moments(**arrays["moments"]), network


def _require_actuators(shape: tuple[int, ...], space: Box | Discrete) -> None:
    if isinstance(space, Discrete):
        raise ValueError("this controller gives continuous actions: pass the environment without Discretize")
    if tuple(space.shape) != shape:
        raise ValueError(f"this controller's actions have the shape {shape}, not {space.shape}")


class Policy(NetworkController):
    """Continuous actions, from the first of the network's outputs."""

    space: Box = struct.field(pytree_node=False)
    squashed: bool = struct.field(pytree_node=False, default=False)
    """Whether tanh keeps actions within the bounds, instead of clipping."""

    @classmethod
    def untrained(cls, key: PRNGKeyArray, sensors: int, network: Mlp, space: Box, squashed: bool = False) -> "Policy":
        return cls(network.new_weights(key, sensors), Moments.empty((sensors,)), network, space, squashed)

    @classmethod
    def from_stored(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any]) -> "Policy":
        return cls(*_stored(arrays, settings), Box.from_plain(settings["space"]), settings["squashed"])

    @property
    def settings(self) -> dict[str, Any]:
        return super().settings | {"space": dataclasses.asdict(self.space), "squashed": self.squashed}

    def require_fit(self, env: Env, params: Params) -> None:
        _require_actuators(self.space.shape, env.action_space(params))
        super().require_fit(env, params)

    def mean(self, observations: Float[Array, "*batch sensors"]) -> Float[Array, "*batch actions"]:
        """The action, before it is brought within the bounds."""
        return self.outputs(observations)[..., : self.space.shape[0]]

    def bounded(self, actions: Array) -> Array:
        return self.space.stretch(jnp.tanh(actions)) if self.squashed else self.space.clip(actions)

    @jax.jit
    def __call__(self, observations: Float[Array, "*batch sensors"]) -> Float[Array, "*batch actions"]:
        return self.bounded(self.mean(observations))


class Greedy(NetworkController):
    """The discrete action whose output, its value, is highest."""

    actions: Float[Array, "levels actions"] | None = None
    """What to give in place of each action's number, so that it runs on the environment without `Discretize`."""

    @classmethod
    def from_stored(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any]) -> "Greedy":
        return cls(*_stored(arrays, settings), arrays["actions"])

    def require_fit(self, env: Env, params: Params) -> None:
        space, count = env.action_space(params), self.network.outputs
        if self.actions is not None:
            _require_actuators(self.actions.shape[-1:], space)
        elif space != Discrete(count):
            found = space.n if isinstance(space, Discrete) else "continuous ones"
            raise ValueError(f"this controller chooses among {count} actions, not {found}: Discretize with its levels")
        super().require_fit(env, params)

    @jax.jit
    def __call__(self, observations: Float[Array, "*batch sensors"]) -> Int[Array, "*batch"]:
        best = self.outputs(observations).argmax(axis=-1)
        return best if self.actions is None else self.actions[best]
