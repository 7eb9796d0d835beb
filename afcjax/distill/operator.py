"""The policy improvement operator: a controller whose only way to learn is to remember."""

import dataclasses
import json
from importlib import resources
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from afcjax.agents import Controller, Moments, Percept
from afcjax.distill.transformer import Architecture, Cache, Transformer
from afcjax.envs import Box, Env, Params
from afcjax.runs import store

_KIND = "operator"


def token(percept: Percept) -> Float[Array, "*steps features"]:
    """What the transformer reads of a step, before normalization."""
    scalars = jnp.stack([percept.reward, percept.step == 0], axis=-1)
    return jnp.concatenate([percept.observation, percept.action, scalars], axis=-1)


class Operator(Controller):
    """A trained transformer. Its memory is a key-value cache of the steps that it has seen."""

    weights: Any
    moments: Moments
    """Of the tokens that it was trained on."""
    coverage: dict[str, Array]
    """The least and greatest value of each quantity of `env.describe` among the tasks it was made from, stacked."""
    architecture: Architecture = struct.field(pytree_node=False)
    space: Box = struct.field(pytree_node=False)
    provenance_json: str = struct.field(pytree_node=False, default="{}")
    context: Cache | None = None
    """What it starts out remembering; nothing, unless it has been adapted to a task."""

    @property
    def provenance(self) -> dict[str, Any]:
        """How it was made: its environment, data, settings, loss, validation return and cost."""
        return dict(json.loads(self.provenance_json))

    @property
    def sensors(self) -> int:
        return len(self.moments.mean) - self.space.shape[0] - 2

    @property
    def sensed_spread(self) -> np.ndarray:
        """The standard deviation of each token feature that is measured, and zero for those that are known."""
        sensed = token(Percept(jnp.ones(self.sensors), jnp.zeros(self.space.shape), jnp.ones(()), jnp.ones((), int)))
        return np.asarray(sensed * jnp.sqrt(self.moments.variance))

    def predict(self, tokens: Float[Array, "steps features"], cache: Cache | None = None) -> tuple[Array, Any]:
        model = Transformer(self.architecture, self.space.shape[0])
        return model.apply(self.weights, self.moments.normalize(tokens), cache)

    def start(self) -> Cache:
        return self.context or Cache.empty(self.architecture)

    @jax.jit
    def act(self, key: PRNGKeyArray, memory: Cache, percept: Percept) -> tuple[Array, Cache]:
        if mismatch := self._mismatch(len(percept.observation), len(percept.action)):
            raise ValueError(mismatch)
        actions, memory = self.predict(token(percept)[None], memory)
        return self.space.clip(actions[0]), memory

    def _mismatch(self, sensors: int, actuators: int) -> str | None:
        for name, own, given in (("sensors", self.sensors, sensors), ("actuators", self.space.shape[0], actuators)):
            if own != given:
                return f"the operator was trained for {own} {name}, not {given}"
        return None

    def outside(self, env: Env, params: Params) -> list[str]:
        """Each way in which a task lies outside what the operator was trained for; empty if it is covered."""
        if mismatch := self._mismatch(env.observation_space(params).shape[0], env.action_space(params).shape[0]):
            return [mismatch]
        reasons = []
        for name, value in env.describe(params).items():
            if name not in self.coverage:
                return [f"the operator was trained on another problem, which has no {name}"]
            low, high = np.asarray(self.coverage[name])
            # Samples stop just short of the ends of the range that they were drawn from.
            slack = 0.01 * (high - low) + 1e-5 * np.abs(high)
            if np.any((value < low - slack) | (value > high + slack)):
                seen = _show(low) if np.array_equal(low, high) else f"{_show(low)} to {_show(high)}"
                reasons.append(f"{name} is {_show(value)}, and the operator was trained for {seen}")
        return reasons

    def save(self, folder: store.Location) -> None:
        """Store it, with any context, in a new folder."""
        settings = {
            "architecture": dataclasses.asdict(self.architecture),
            "space": dataclasses.asdict(self.space),
            "provenance": self.provenance,
        }
        store.save(folder, _KIND, settings, self)


def _show(values: Any) -> str:
    return ", ".join(f"{value:.4g}" for value in np.ravel(values))


def load_operator(folder: store.Location) -> Operator:
    settings, arrays = store.load(folder, _KIND)
    arrays = jax.tree.map(jnp.asarray, arrays)
    return Operator(
        weights=arrays["weights"],
        moments=Moments(**arrays["moments"]),
        coverage=arrays["coverage"],
        architecture=Architecture(**settings["architecture"]),
        space=Box.from_plain(settings["space"]),
        provenance_json=json.dumps(settings["provenance"]),
        context=arrays["context"] and Cache(**arrays["context"]),
    )


def pretrained(name: str) -> Operator:
    """An operator that ships with the package. Its `provenance` says how it was made."""
    shipped = {entry.name: entry for entry in (resources.files("afcjax.distill") / "shipped").iterdir()}
    if name not in shipped:
        raise ValueError(f"no operator ships for {name!r}; there is one for {' and '.join(sorted(shipped))}")
    return load_operator(str(shipped[name]))
