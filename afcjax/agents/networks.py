"""The learners' networks: our own layers, or a user's module with our head on its features."""

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import serialization
from jaxtyping import Array, Float, Int, PRNGKeyArray

from afcjax.agents.bodies import Carry, Linen, Recorded
from afcjax.agents.layers import ACTIVATIONS, InputLayer

_USUAL_FEATURES = 32


class Mlp(nn.Module):
    """A multilayer perceptron."""

    recurrent: ClassVar[bool] = False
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
        value, advantages = jnp.split(outputs, [1], axis=-1)
        return value + advantages - advantages.mean(axis=-1, keepdims=True)

    @nn.nowrap
    def new_weights(self, key: PRNGKeyArray, sensors: int, actions: int = 0) -> Any:
        return self.init(key, jnp.zeros(sensors + actions))

    @nn.nowrap
    def run(self, weights: Any, inputs: Any, dropout_key: PRNGKeyArray | None = None, actions: Any = None) -> Array:
        """The outputs for a batch of observations. A critic of actions is also given those."""
        inputs = inputs if actions is None else jnp.hstack([inputs, actions])
        return jnp.asarray(self.apply(weights, inputs, dropout_key))

    @nn.nowrap
    def start(self, weights: Any) -> Any:
        return ()

    @nn.nowrap
    def step(self, weights: Any, carry: Any, observation: Array) -> tuple[Array, Any]:
        return self.run(weights, observation), carry

    @property
    def settings(self) -> dict[str, Any]:
        names = (field.name for field in dataclasses.fields(Mlp) if field.name not in ("name", "parent"))
        return {name: getattr(self, name) for name in names}


class Steps(NamedTuple):
    """A minibatch for a recurrent network: some steps, with the whole episodes that they lie in."""

    episodes: Float[Array, "episodes steps sensors"]
    rows: Int[Array, " batch"]
    """Counted through the episodes, end to end."""


@dataclass(frozen=True)
class Headed:
    """A user's module, with an `Mlp` on its features. It has the methods of an `Mlp`."""

    body: Linen | Recorded
    head: Mlp

    @property
    def outputs(self) -> int:
        return self.head.outputs

    @property
    def recurrent(self) -> bool:
        return self.body.recurrent

    def new_weights(self, key: PRNGKeyArray, sensors: int, actions: int = 0) -> Any:
        assert isinstance(self.body, Linen)
        body_key, head_key = jax.random.split(key)
        weights = self.body.new_weights(body_key)
        _, features = jax.eval_shape(self.body.step, weights, self.body.start(weights), jnp.zeros(sensors))
        return {"body": weights, "head": self.head.new_weights(head_key, len(features), actions)}

    def _features(self, weights: Any, observations: Any) -> Array:
        if isinstance(observations, Steps):
            return jax.lax.collapse(self._features(weights, observations.episodes), 0, 2)[observations.rows]
        step = partial(self.body.step, weights)
        if observations.ndim > 1 + self.recurrent:
            return jax.vmap(partial(self._features, weights))(observations)
        if not self.recurrent:
            return step([], observations)[1]
        if observations.ndim < 2:
            raise ValueError(
                "a recurrent controller is called on an episode's observations, (steps, sensors); "
                "rollout and LiveController run it a step at a time"
            )
        return jax.lax.scan(step, self.body.start(weights), observations)[1]

    def _head(self, weights: Any, features: Array, dropout_key: Any = None, actions: Any = None) -> Array:
        if self.head.dropout and dropout_key is not None:
            dropout = nn.Dropout(self.head.dropout, deterministic=False)
            features = jnp.asarray(dropout.apply({}, features, rng=dropout_key))
        # The head starts from zero and Adam moves each weight at one pace, so few features would learn slowly.
        gain = max(1.0, _USUAL_FEATURES / features.shape[-1]) ** 0.5
        return self.head.run(weights, gain * features, actions=actions)

    def run(self, weights: Any, inputs: Any, dropout_key: PRNGKeyArray | None = None, actions: Any = None) -> Array:
        """A recurrent network takes `Steps`, or whole episodes as (..., steps, sensors)."""
        return self._head(weights["head"], self._features(weights["body"], inputs), dropout_key, actions)

    def start(self, weights: Any) -> Carry:
        return self.body.start(weights["body"])

    def step(self, weights: Any, carry: Carry, observation: Array) -> tuple[Array, Carry]:
        carry, features = self.body.step(weights["body"], carry, observation)
        return self._head(weights["head"], features), carry

    @property
    def settings(self) -> dict[str, Any]:
        return self.head.settings | {"body": self.body.settings}


Network = Mlp | Headed


def stored_network(settings: Mapping[str, Any], weights: Any, shape: tuple[int, ...]) -> tuple[Network, Any]:
    """A network and its weights, from a store's.

    Args:
        settings: The network's. A Flax module under `module` is used in place of the recorded body.
        weights: As nested dictionaries.
        shape: Any leading axes of the weights, and then the number of sensors.
    """
    fields = {name: value for name, value in settings.items() if name not in ("hidden", "body", "module")}
    head = Mlp(tuple(settings["hidden"]), **fields)
    if "body" not in settings:
        return head, weights
    if "module" not in settings:
        return Headed(Recorded.from_stored(settings["body"]), head), weights
    *batch, sensors = shape
    network = Headed(Linen.of(settings["module"], sensors), head)
    like = jax.eval_shape(lambda: network.new_weights(jax.random.key(0), sensors))
    shapes = jax.tree.map(lambda leaf: (*batch, *leaf.shape), serialization.to_state_dict(like))
    if shapes != jax.tree.map(jnp.shape, weights):
        raise ValueError("network is not the module that this controller was trained with: their weights differ")
    return network, serialization.from_state_dict(like, weights)
