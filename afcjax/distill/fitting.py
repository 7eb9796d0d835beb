"""One gradient step of the transformer."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jaxtyping import Array, PRNGKeyArray

from afcjax.agents.cloning import miss
from afcjax.distill.config import Config
from afcjax.distill.examples import Examples, rewired
from afcjax.distill.operator import Operator
from afcjax.envs.families import drawn_wiring


class Schedule(NamedTuple):
    updates: Any
    learning_rate: Any
    weight_decay: Any
    rewiring: Any

    @classmethod
    def of(cls, config: Config) -> "Schedule":
        """The settings that an update takes as data, so that they share a compilation."""
        return cls(config.updates, config.learning_rate, config.weight_decay, config.rewiring)

    def optimizer(self, step: Any = 0) -> optax.GradientTransformation:
        """Muon (Jordan et al. 2024), at a rate that warms up, holds, and falls over the second half."""
        done = (step + 1) / (self.updates + 1)
        rate = self.learning_rate * jnp.minimum(jnp.minimum(30 * done, 2 - 2 * done), 1)
        muon = optax.contrib.muon(rate, weight_decay=self.weight_decay, adam_b2=0.98)
        return optax.chain(optax.clip_by_global_norm(1.0), muon)


def _loss(weights: Any, operator: Operator, batch: Examples, wirings: Array, guidance: Array) -> tuple[Array, Array]:
    """What is minimized, and the squared error on actions alone."""

    def errors(tokens: Array, labels: Array, wiring: Array) -> Array:
        prediction = operator.replace(weights=weights).predict(rewired(tokens, wiring))[0]
        parts = miss(operator.space, prediction.commands, labels)
        parts += ((prediction.wiring - wiring[None]) ** 2).sum(axis=2).mean(axis=1)
        return jnp.stack([miss(operator.space, prediction.actions, labels @ wiring), parts])

    each = jax.vmap(errors, out_axes=1)(batch.tokens, batch.labels, wirings)
    error, parts = jnp.sum(each * batch.valid[None], axis=(1, 2)) / jnp.maximum(batch.valid.sum(), 1)
    return error + (operator.architecture.head == "wiring") * guidance * parts, error


@jax.jit
def update(
    key: PRNGKeyArray, operator: Operator, state: optax.OptState, batch: Examples, schedule: Schedule, step: Array
) -> tuple[Any, optax.OptState, Array]:
    """The new weights, the optimizer's state, and the batch's error."""
    keys = jax.random.split(jax.random.fold_in(key, step), len(batch.valid))
    wirings = jax.vmap(lambda key: drawn_wiring(key, operator.space, schedule.rewiring))(keys)
    # The head's two factors are taught apart only at first: where a task hides a sign of its own, just their product
    # can be known.
    guidance = jnp.maximum(1 - 1.5 * step / schedule.updates, 0)
    gradient, error = jax.grad(_loss, has_aux=True)(operator.weights, operator, batch, wirings, guidance)
    change, state = schedule.optimizer(step).update(gradient, state, operator.weights)
    return optax.apply_updates(operator.weights, change), state, error
