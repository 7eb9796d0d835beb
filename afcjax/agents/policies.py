"""The controllers that learners make of their networks."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, PRNGKeyArray

from afcjax.agents.networks import Network, stored_network
from afcjax.agents.normalization import Moments
from afcjax.core.controller import Controller, Memory, Percept
from afcjax.envs import Box, Discrete, Env, Params


class NetworkController(Controller):
    """A network of the normalized observation, with no exploration noise.

    Call it on observations, (..., sensors), for their actions. A recurrent one takes episodes from their first
    step, (..., steps, sensors); `rollout` and `LiveController` run it a step at a time.

    Example:
        action = result.controller(observation)
    """

    weights: Any
    moments: Moments
    network: Network = struct.field(pytree_node=False)

    def _normalized(self, observations: Array) -> Array:
        observations = jnp.asarray(observations)
        if observations.shape[-1:] != self.moments.mean.shape:
            raise ValueError(f"this controller reads {len(self.moments.mean)} sensors, not {observations.shape[-1]}")
        return self.moments.normalize(observations)

    def outputs(self, observations: Float[Array, "*batch sensors"]) -> Float[Array, "*batch outputs"]:
        return self.network.run(self.weights, self._normalized(observations))

    def start(self) -> Memory:
        return self.network.start(self.weights)

    def advance(self, memory: Memory, percept: Percept) -> tuple[Float[Array, " outputs"], Memory]:
        """One step's outputs. The memory starts afresh with each episode, as it did in training."""
        memory = jax.tree.map(lambda fresh, held: jnp.where(percept.step == 0, fresh, held), self.start(), memory)
        return self.network.step(self.weights, memory, self._normalized(percept.observation))

    def choose(self, outputs: Array) -> Array:
        """The action that the network's outputs stand for."""
        raise NotImplementedError

    @jax.jit
    def __call__(self, observations: Float[Array, "*batch sensors"]) -> Array:
        return self.choose(self.outputs(observations))

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        outputs, memory = self.advance(memory, percept)
        return self.choose(outputs), memory

    @property
    def settings(self) -> dict[str, Any]:
        """All but its arrays, as plain values."""
        return {"network": self.network.settings}


def _stored(arrays: Mapping[str, Any], settings: Mapping[str, Any]) -> tuple[Any, Moments, Network]:
    moments = Moments(**arrays["moments"])
    network, weights = stored_network(settings["network"], arrays["weights"], moments.mean.shape)
    return weights, moments, network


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
    def untrained(
        cls, key: PRNGKeyArray, sensors: int, network: Network, space: Box, squashed: bool = False
    ) -> "Policy":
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

    def choose(self, outputs: Array) -> Float[Array, "*batch actions"]:
        return self.bounded(outputs[..., : self.space.shape[0]])


class Greedy(NetworkController):
    """The discrete action whose output, its value, is highest."""

    actions: Float[Array, "levels actions"] | None = None
    """What to give in place of each action's number, so that it runs on the environment without `Discretize`."""

    @classmethod
    def from_stored(cls, arrays: Mapping[str, Any], settings: Mapping[str, Any]) -> "Greedy":
        return cls(*_stored(arrays, settings), arrays["actions"])

    def require_fit(self, env: Env, params: Params) -> None:
        space = env.action_space(params)
        count = self.network.outputs
        if self.actions is not None:
            _require_actuators(self.actions.shape[-1:], space)
        elif space != Discrete(count):
            found = space.n if isinstance(space, Discrete) else "continuous ones"
            raise ValueError(f"this controller chooses among {count} actions, not {found}: Discretize with its levels")
        super().require_fit(env, params)

    def choose(self, outputs: Array) -> Int[Array, "*batch"]:
        best = outputs.argmax(axis=-1)
        return best if self.actions is None else self.actions[best]
