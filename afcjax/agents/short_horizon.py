"""Learning a `Residual` by gradients through the simulator, with a step of Adam after every few dozen actions.

It is truncated backpropagation through time, as in SHAC (Xu et al. 2022, arXiv:2204.07137) but with no critic.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from afcjax.agents.arena import Arena, stacked
from afcjax.agents.learning import either
from afcjax.agents.residual import Residual
from afcjax.agents.rig import OnRig, Rig
from afcjax.core.controller import Controller, Memory, Percept
from afcjax.core.episodes import Moment, take_step
from afcjax.derivatives import faded
from afcjax.envs import Env, Params
from afcjax.runs import spread, take

HORIZON = 50
_TAPER = 0.3
"""Over this last share of a horizon, actions count less and less: it would see their cost, and not what they bring."""
_FORCING_RATE = 5.0
"""How much faster than the network's weights the forcing's mean and amplitude move."""
_ADAM = optax.scale_by_adam(b1=0.6, b2=0.95)
_MOST_NORM = 2.0
"""Gradients are clipped to this many times their recent norm."""
_INSIDE = 1 - 1e-5
"""At a bound itself, each clip on the way to the solver would halve the gradient."""
_SETTINGS = (0.985, 0.008), (0.95, 0.006), (0.985, 0.003), (0.97, 0.015)
"""The factor by which the gradient fades a step, and the learning rate. A chaotic flow needs the quicker fading."""


class NoGradient(Exception):
    """The return has none with respect to the actions, or it is zero or not finite."""


class State(NamedTuple):
    controller: Residual
    optimizer: optax.OptState
    norm: Any
    """A running mean of the gradient's; zero until there has been one."""
    discount: Any = None
    learning_rate: Any = None


class _Smoothed(Controller):
    """A residual whose clip passes the gradient of tanh, so that a saturated actuator can still learn."""

    residual: Residual
    horizon: int

    def start(self) -> Memory:
        return self.residual.start()

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        space = self.residual.space
        wanted = space.shrink(self.residual.wanted(memory, percept))
        soft = jnp.tanh(wanted)
        action = space.stretch(soft + jax.lax.stop_gradient(jnp.clip(wanted, -_INSIDE, _INSIDE) - soft))
        left = 1 - percept.step % self.horizon / self.horizon
        return faded(action, jnp.minimum(left / _TAPER, 1)), jnp.asarray(percept.observation, float)


def _weights(controller: Residual) -> Any:
    """In units in which one learning rate suits them all."""
    unit = _FORCING_RATE * np.where(controller.space.reach > 0, controller.space.reach, 1)
    return controller.forcing.mean / unit, controller.forcing.amplitude / unit, controller.feedback.weights


def _with_weights(controller: Residual, weights: Any) -> Residual:
    unit = _FORCING_RATE * np.where(controller.space.reach > 0, controller.space.reach, 1)
    mean, amplitude, network = weights
    forcing = controller.forcing.replace(mean=unit * mean, amplitude=unit * amplitude)
    return controller.replace(forcing=forcing, feedback=controller.feedback.replace(weights=network))


def _episode(env: Env, params: Params, item: tuple[State, Rig, Array, Array]) -> tuple[State, Array]:
    """The state after an episode of learning, and its return. One that diverges gives NaN, and teaches nothing."""
    before, rig, seed, pace = item
    reset_key, key = jax.random.split(jax.random.key(seed))
    updates = -(-env.episode_steps // HORIZON)
    horizon = -(-env.episode_steps // updates)
    first_weights, unravel = ravel_pytree(_weights(before.controller))

    def acting(weights: Array) -> OnRig:
        return OnRig(_Smoothed(_with_weights(before.controller, unravel(weights)), horizon), rig)

    def loss(weights: Array, moment: Moment, keys: PRNGKeyArray) -> tuple[Array, tuple[Moment, Array]]:
        controller = acting(weights)

        def step(moment: Moment, keys: PRNGKeyArray) -> tuple[Moment, Any]:
            counts = moment.running & (moment.percept.step < env.episode_steps)
            after, ((_, reward, _, _, info), _) = take_step(env, params, controller, None, moment, keys)
            return faded(after, before.discount), (jnp.where(counts, reward, 0), counts & info.get("diverged", False))

        moment, (rewards, diverged) = jax.lax.scan(step, moment, keys)
        return -rewards.sum(), (moment, jnp.where(diverged.any(), jnp.nan, rewards.sum()))

    def update(carry: tuple[Any, Moment], keys: PRNGKeyArray) -> tuple[tuple[Any, Moment], Array]:
        (weights, optimizer, usual_norm), moment = carry
        gradient, (moment, rewards) = jax.grad(loss, has_aux=True)(weights, moment, keys)
        norm = jnp.linalg.norm(gradient)
        clipped = jnp.where(usual_norm > 0, jnp.minimum(norm, _MOST_NORM * usual_norm), norm)
        usual_norm = jnp.where(usual_norm > 0, 0.8 * usual_norm + 0.2 * clipped, norm)
        direction, optimizer = _ADAM.update(gradient * (clipped / norm / usual_norm), optimizer)
        stepped = weights - pace * before.learning_rate * direction, optimizer, usual_norm
        return (either((norm > 0) & (norm < jnp.inf), stepped, carry[0]), moment), rewards

    first = Moment.first(env, params, *env.reset(reset_key, params), acting(first_weights).start())
    carry = (first_weights, before.optimizer, before.norm), first
    ((weights, optimizer, norm), _), rewards = jax.lax.scan(update, carry, jax.random.split(key, (updates, horizon, 2)))
    after = before._replace(
        controller=_with_weights(before.controller, unravel(weights)), optimizer=optimizer, norm=norm
    )
    return either(jnp.isfinite(rewards.sum()), after, before), rewards.sum()


@dataclass(frozen=True, eq=False)
class ShortHorizon:
    """A `race.Learner`. Every other episode is on the rig."""

    arena: Arena
    method = "gradient"
    cost = 4.0

    def start(self, random: np.random.Generator, controller: Residual) -> State:
        zeros = np.zeros(sum(map(np.size, jax.tree.leaves(_weights(controller)))))
        optimizer = optax.ScaleByAdamState(np.int32(0), zeros, zeros)
        return self.variant(random, State(controller, optimizer, np.zeros(())), 0)

    def variant(self, random: np.random.Generator, state: State, number: int) -> State:
        discount, learning_rate = map(np.array, _SETTINGS[(number + self.arena.is_chaotic) % len(_SETTINGS)])
        return state._replace(discount=discount, learning_rate=learning_rate)

    def controller(self, state: State) -> Residual:
        return state.controller

    def learn(
        self, random: np.random.Generator, states: Sequence[State], progress: np.ndarray
    ) -> tuple[list[State], np.ndarray]:
        arena = self.arena
        work = Partial(_episode, arena.env, arena.params)
        # A lone state fills the devices with several episodes at once, and takes the mean of what they teach.
        copies = max(1, min(arena.lanes // len(states), len(progress)))
        returns = []
        for number, done in enumerate(progress[: len(progress) // copies * copies : copies]):
            items = [
                (state, arena.rig.scaled(arena.counts_rig and (number + copy) % 2 == 1), _seed(random), 1 - 0.9 * done)
                for state in states
                for copy in range(copies)
            ]
            try:
                batch, found = spread(work, stacked(items), least=arena.width)
            except (NotImplementedError, TypeError, ValueError) as error:
                # The same episode has run without a gradient, so it is the derivative that JAX cannot take.
                raise NoGradient from error
            states = [_mean(take(batch, slice(row, row + copies))) for row in range(0, len(items), copies)]
            returns.append(found.reshape(len(states), copies))
            arena.spend(self.cost * len(items))
            if not any(state.norm > 0 for state in states) and np.isfinite(found).any():
                raise NoGradient
        return list(states), np.hstack(returns)


def _seed(random: np.random.Generator) -> np.int32:
    return np.int32(random.integers(2**31))


def _mean(states: State) -> State:
    return jax.tree.map(lambda leaf: leaf.mean(axis=0, dtype=float).astype(leaf.dtype), states)
