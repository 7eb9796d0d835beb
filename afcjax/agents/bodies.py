"""A user's Flax module as the body of a network: from one observation and a carry, to a carry and features."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol, runtime_checkable

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import errors, serialization
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, PRNGKeyArray

from afcjax.agents import graphs

Carry = list[Array]
"""The leaves of a recurrent module's carry. Any other module has none."""


@runtime_checkable
class _Cell(Protocol):
    def initialize_carry(self, rng: PRNGKeyArray, input_shape: tuple[int, ...]) -> Any: ...


@dataclass(frozen=True)
class Linen:
    module: nn.Module = field(hash=False)
    shape: tuple[int, ...]
    """Of what the module is given: one observation, or a batch of one if it needs a batch axis."""

    @classmethod
    def of(cls, module: Any, sensors: int) -> "Linen":
        """The body, or a ValueError that says why `network` cannot be used."""
        if not isinstance(module, nn.Module):
            raise ValueError(
                "network must be an instance of a flax.linen.Module, such as nn.GRUCell(32); "
                "flax.nnx.bridge.to_linen(MyModule, *arguments) makes one of an NNX module"
            )
        bodies = []
        faults = []
        for body in cls(module, (sensors,)), cls(module, (1, sensors)):
            try:
                rank = body._checked_rank()
            except (TypeError, ValueError, IndexError, AssertionError, errors.FlaxError) as error:
                faults.append(error)
                continue
            if rank <= 1:
                return body
            bodies.append(body)
        if bodies:
            return bodies[-1]
        raise ValueError(
            f"network cannot be used on {sensors} sensors: {faults[0]}. It is called as network(observation), or if it "
            "has initialize_carry(rng, input_shape) as network(carry, observation), which gives (carry, features)"
        ) from faults[0]

    def _refuse_forgetting(self, method: Callable[..., Any], inputs: Any, options: Any, context: Any) -> Any:
        """An `nn.RNN` would take a batch of one for a sequence of one step, and quietly have no memory."""
        is_scan = isinstance(context.module, nn.RNN) and context.method_name == "__call__"
        if is_scan and not self.recurrent and inputs and inputs[0].size == inputs[0].shape[-1]:
            raise ValueError("it would start its nn.RNN afresh at every step, so use the cell itself")
        return method(*inputs, **options)

    def _checked_rank(self) -> int:
        """The most axes that any of the module's outputs has."""
        with nn.intercept_methods(self._refuse_forgetting):
            variables = jax.eval_shape(self._variables, jax.random.key(0))
        if others := [name for name, held in variables.items() if name != "params" and jax.tree.leaves(held)]:
            raise ValueError(f"it has the collection {others[0]!r}, and only 'params' are learnt (try nn.LayerNorm)")
        try:
            outputs = jax.eval_shape(lambda variables: self.module.apply(variables, method=self._first), variables)
        except errors.InvalidRngError:
            raise ValueError("it draws random numbers, as dropout does unless it is deterministic") from None
        return max(output.ndim for output in jax.tree.leaves(outputs))

    @property
    def recurrent(self) -> bool:
        return isinstance(self.module, _Cell)

    def _start(self, module: Any) -> Any:
        return module.initialize_carry(jax.random.key(0), self.shape) if self.recurrent else ()

    def _call(self, module: Any, carry: Any, observation: Array) -> tuple[Any, Any]:
        observation = observation.reshape(self.shape)
        return module(carry, observation) if self.recurrent else (carry, module(observation))

    def _first(self, module: Any) -> Any:
        _, features = self._call(module, self._start(module), jnp.zeros(self.shape))
        return features

    def _variables(self, key: PRNGKeyArray) -> Any:
        return nn.unbox(self.module.init(key, method=self._first))

    def new_weights(self, key: PRNGKeyArray) -> Any:
        return self._variables(key).get("params", {})

    def start(self, weights: Any) -> Carry:
        carry = self.module.apply({"params": weights}, method=self._start)
        return [jnp.asarray(leaf, jnp.result_type(leaf, 0)) for leaf in jax.tree.leaves(carry)]

    def step(self, weights: Any, carry: Carry, observation: Array) -> tuple[Carry, Array]:
        def call(module: Any) -> tuple[Any, Any]:
            return self._call(module, jax.tree.unflatten(jax.tree.structure(self._start(module)), carry), observation)

        after, features = self.module.apply({"params": weights}, method=call)
        after = [new.astype(old.dtype) for new, old in zip(jax.tree.leaves(after), carry, strict=True)]
        return after, ravel_pytree(features)[0].astype(float)

    @property
    def settings(self) -> dict[str, Any]:
        """Plain values, from which `Recorded` does the same. They name any operation that stands in its way."""
        like = jax.eval_shape(self.new_weights, jax.random.key(0))
        weights = serialization.to_state_dict(like)
        known = {"module": type(self.module).__name__, "recurrent": self.recurrent}

        def step(weights: Any, carry: Carry, observation: Array) -> tuple[Carry, Array]:
            return self.step(serialization.from_state_dict(like, weights), carry, observation)

        def start(weights: Any) -> Carry:
            return self.start(serialization.from_state_dict(like, weights))

        try:
            carry = jax.eval_shape(start, weights)
            observation = jnp.zeros(self.shape[-1])
            return known | {
                "start": graphs.record(start, weights),
                "step": graphs.record(step, weights, carry, observation),
            }
        except NotImplementedError as error:
            return known | {"unstorable": str(error)}


@dataclass(frozen=True)
class Recorded:
    """A stored body, which does the module's arithmetic without the module."""

    module: str
    recurrent: bool
    start_graph: str = field(repr=False)
    step_graph: str = field(repr=False)

    @classmethod
    def from_stored(cls, settings: Mapping[str, Any]) -> "Recorded":
        if "unstorable" in settings:
            raise ValueError(
                f"this network uses {settings['unstorable']}, which cannot be stored as data: "
                f"open it with load_controller(folder, network={settings['module']}(...))"
            )
        return cls(settings["module"], settings["recurrent"], settings["start"], settings["step"])

    def start(self, weights: Any) -> Carry:
        return graphs.replay(self.start_graph, jax.tree.leaves(weights))

    def step(self, weights: Any, carry: Carry, observation: Array) -> tuple[Carry, Array]:
        *carry, features = graphs.replay(self.step_graph, jax.tree.leaves((weights, carry, observation)))
        return carry, features

    @property
    def settings(self) -> dict[str, Any]:
        return {"module": self.module, "recurrent": self.recurrent, "start": self.start_graph, "step": self.step_graph}
