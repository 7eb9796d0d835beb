"""The policy improvement operator: a controller whose only way to learn is to remember."""

import dataclasses
import json
from collections import OrderedDict
from functools import partial
from importlib import resources
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Float, PRNGKeyArray

from afcjax.agents import Controller, Moments, Percept, Policy
from afcjax.agents.normalization import STORED_FLOOR, as_stored
from afcjax.core.controller import stored_interface
from afcjax.distill.transformer import Architecture, Cache, Prediction, Transformer
from afcjax.envs import Box, Env, Params
from afcjax.envs.identity import differences
from afcjax.runs import store

SHIPPED = "airfoil", "viv"
_KIND = "operator"


def token(percept: Percept) -> Float[Array, "*steps features"]:
    """What the transformer reads of a step, before normalization."""
    scalars = jnp.stack([percept.reward, percept.step == 0], axis=-1)
    return jnp.concatenate([percept.observation, percept.action, scalars], axis=-1)


def action_features(actuators: int) -> slice:
    """Where a token holds the last action."""
    return slice(-2 - actuators, -2)


class Operator(Controller):
    """A trained transformer. Its memory is a key-value cache of the steps that it has seen."""

    weights: Any
    moments: Moments
    """Of the tokens that it was trained on."""
    coverage: dict[str, Array]
    """The least and greatest value of each quantity of `env.describe` among the tasks it was made from, stacked."""
    architecture: Architecture = struct.field(pytree_node=False)
    space: Box = struct.field(pytree_node=False)
    prefill: int = struct.field(pytree_node=False, default=0)
    """Steps of random action with which it fills an empty context."""
    rewires: bool = struct.field(pytree_node=False, default=False)
    """Whether it was trained for actuators that are permuted and reversed."""
    provenance_json: str = struct.field(pytree_node=False, default="{}")
    context: Cache | None = None
    """What it starts out remembering; nothing, unless it has been adapted to a task."""
    fixed: Policy | None = None
    """A policy of the observation alone that was fitted to the same labels, to compare it with."""
    teacher: Policy | None = None
    """Kept to go on training. It reads the observation and then the quantities of `env.describe` named in `hints`."""
    hints: tuple[str, ...] = struct.field(pytree_node=False, default=())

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
        return np.asarray(sensed * self.moments.std)

    def predict(self, tokens: Float[Array, "steps features"], cache: Cache | None = None) -> tuple[Prediction, Any]:
        model = Transformer(self.architecture, self.space.shape[0])
        return model.apply(self.weights, self.moments.normalize(tokens), cache)

    def start(self) -> Cache:
        return self.context or Cache.empty(self.architecture, len(self.moments.mean))

    @jax.jit
    def act(self, key: PRNGKeyArray, memory: Cache, percept: Percept) -> tuple[Array, Cache]:
        if mismatch := self._mismatch(len(percept.observation), len(percept.action)):
            raise ValueError(mismatch)
        prediction, memory = self.predict(token(percept)[None], memory)
        action = self.space.clip(prediction.actions[0])
        if self.prefill:
            action = jnp.where(memory.seen <= self.prefill, self.space.sample(key), action)
        return action, memory

    def _mismatch(self, sensors: int, actuators: int) -> str | None:
        for name, own, given in (("sensors", self.sensors, sensors), ("actuators", self.space.shape[0], actuators)):
            if own != given:
                return f"the operator was trained for {own} {name}, not {given}"
        return None

    def require_fit(self, env: Env, params: Params) -> None:
        """Refuse an environment that it cannot act in at all."""
        if reason := self._misfit(env, params):
            raise ValueError(reason)
        super().require_fit(env, params)

    def _misfit(self, env: Env, params: Params) -> str | None:
        if not isinstance(space := env.action_space(params), Box):
            return "the operator gives continuous actions, and this environment's are discrete"
        if (space.low, space.high) != (self.space.low, self.space.high):
            low, high = (", ".join(f"{entry:g}" for entry in np.ravel(bound)) for bound in self.space.bounds)
            return f"the operator was trained for actuators that run from {low} to {high}"
        return self._mismatch(env.observation_space(params).shape[0], space.shape[0])

    def outside(self, env: Env, params: Params) -> list[str]:
        """Each way in which a task lies outside what the operator was trained for.

        Only the grid, the solver and the episode's length may differ from its training. A wrapper, or other code in
        the environment, is outside unless the operator was trained on the very same.

        Args:
            env: The environment.
            params: One task, prepared or not.

        Returns:
            A phrase for each cause; empty if the task is covered.
        """
        if mismatch := self._misfit(env, params):
            return [mismatch]
        described = jax.device_get(_described(env, self.rewires, params))
        if unknown := [name for name in described if name not in self.coverage]:
            return [f"the operator was trained on another problem, which has no {unknown[0]}"]
        if missing := [name for name in self.coverage if name not in described]:
            return [f"the operator was trained on another problem, which has {missing[0]}"]
        reasons = _other_problem(env, self.provenance)
        for name, value in described.items():
            low, high = np.asarray(self.coverage[name])
            # Samples stop just short of the ends of the range that they were drawn from.
            slack = 0.01 * (high - low) + 1e-5 * np.abs(high)
            if np.shape(value) != low.shape or not np.all((low - slack <= value) & (value <= high + slack)):
                seen = _show(low) if np.array_equal(low, high) else f"{_show(low)} to {_show(high)}"
                reasons.append(f"{name} is {_show(value)}, and the operator was trained for {seen}")
        return reasons

    def save(self, folder: store.Location) -> None:
        """Store it, with any context, in a new folder."""
        settings = {
            "architecture": dataclasses.asdict(self.architecture),
            "space": dataclasses.asdict(self.space),
            "provenance": self.provenance,
            "prefill": self.prefill,
            "rewires": self.rewires,
            "hints": self.hints,
            "interface": self.interface,
            **STORED_FLOOR,
            **{name: policy and policy.settings for name, policy in (("fixed", self.fixed), ("teacher", self.teacher))},
        }
        store.save(folder, _KIND, settings, self)


def _other_problem(env: Env, provenance: dict[str, Any]) -> list[str]:
    """How an environment differs from the one that an operator was trained on, in what its params do not show."""
    found = differences(env, provenance)
    if found.keys() & {"name", "environment_fields"}:
        return [f"this {type(env).__name__} differs from the environment that the operator was trained on"]
    return [f"{name} is {now}, and the operator was trained for {then}" for name, (now, then) in found.items()]


@jax.jit(static_argnames="rewires")
def _described(env: Env, rewires: bool, params: Params) -> dict[str, Array]:
    """`env.describe`, with any permutation and reversal taken out of the wiring if the operator can undo those."""
    # A jitted function's plain dictionary comes back sorted.
    described = OrderedDict(env.describe(params))
    if rewires and "wiring" in described:
        wiring = described["wiring"]
        columns = wiring[:, jnp.argsort(jnp.abs(wiring).argmax(axis=0))]
        described["wiring"] = columns * jnp.where(jnp.diag(columns) < 0, -1, 1)[None] + 0
    return described


def coverage_of(env: Env, tasks: Params, rewires: bool, earlier: Operator | None) -> dict[str, Array]:
    """The range of these tasks and of an earlier operator's."""
    described, known = jax.vmap(partial(_described, env, rewires))(tasks), earlier.coverage if earlier else {}
    seen = {name: jnp.concatenate([values, known.get(name, values)]) for name, values in described.items()}
    return {name: jnp.stack([values.min(axis=0), values.max(axis=0)]) for name, values in seen.items()}


def _show(values: Any) -> str:
    return ", ".join(f"{value:.4g}" for value in np.ravel(values))


def load_operator(folder: store.Location) -> Operator:
    settings, arrays = store.load(folder, _KIND)
    arrays = jax.device_put(arrays)
    operator = Operator(
        weights=arrays["weights"],
        moments=Moments(**arrays["moments"]),
        coverage=arrays["coverage"],
        architecture=Architecture(**settings["architecture"]),
        space=Box.from_plain(settings["space"]),
        prefill=settings["prefill"],
        rewires=settings["rewires"],
        hints=tuple(settings["hints"]),
        **{name: settings[name] and Policy.from_stored(arrays[name], settings[name]) for name in ("fixed", "teacher")},
        provenance_json=json.dumps(settings["provenance"]),
        context=arrays["context"] and Cache(**arrays["context"]),
        interface=stored_interface(settings),
    )
    return as_stored(operator, settings)


def pretrained(name: str) -> Operator:
    """An operator that ships with the package. Its `provenance` says how it was made."""
    if name not in SHIPPED:
        raise ValueError(f"no operator ships for {name!r}; there is one for {' and '.join(SHIPPED)}")
    return load_operator(str(resources.files("afcjax.distill") / "shipped" / name))
