"""Running a controller through one episode."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from afcjax.core.controller import Controller, Memory, Percept, as_controller
from afcjax.core.env import Env, Params, State
from afcjax.core.from_gymnax import as_env
from afcjax.core.reprs import Node
from afcjax.core.spaces import Discrete


class Episode(Node):
    """One episode, step by step. Entries after its end are zero."""

    observations: Float[Array, "steps sensors"]
    """What each action was chosen from."""
    actions: Float[Array, "steps actions"]
    """As the controller chose them. The environment got them clipped to its bounds."""
    rewards: Float[Array, " steps"]
    next_observations: Float[Array, "steps sensors"]
    running: Bool[Array, " steps"]
    terminated: Bool[Array, " steps"]
    info: dict[str, Array]
    recorded: Any = None
    memory: Memory = None
    """The controller's, at the end."""

    @property
    def diverged(self) -> Bool[Array, ""]:
        finite = (abs(self.rewards) < jnp.inf) & (abs(self.next_observations) < jnp.inf).all(axis=-1)
        return (self.info.get("diverged", False) | ~finite).any(axis=-1)

    @property
    def valid(self) -> Bool[Array, " steps"]:
        """The steps that may be learnt from: none, if the episode diverged."""
        return self.running & ~self.diverged[..., None]

    @property
    def total(self) -> Float[Array, ""]:
        """The return: the plain sum of rewards, or NaN if the episode diverged."""
        # An episode that is on the host stays there, since each operation that JAX runs alone costs a compilation.
        return self.rewards.__array_namespace__().where(self.diverged, jnp.nan, self.rewards.sum(axis=-1))


def masked(tree: Any, keep: Array) -> Any:
    """Zeros wherever `keep`, which spans the leading axes of every leaf, is false."""
    return jax.tree.map(
        lambda leaf: jnp.where(jnp.expand_dims(keep, range(keep.ndim, jnp.ndim(leaf))), leaf, jnp.zeros_like(leaf)),
        tree,
    )


def rollout(
    key: PRNGKeyArray,
    env: Env,
    params: Params,
    controller: Controller | Callable[[Array], Any],
    memory: Memory = None,
    record: Callable[[State], Any] | None = None,
) -> Episode:
    """Run one episode from a reset. It works under `jit`, `vmap` and `grad`.

    Args:
        key: Chooses the start, and seeds any noise.
        env: The environment.
        params: One task.
        controller: A `Controller`, or a `jax.numpy` function from the observation, (sensors,), to the action.
        memory: Carries a controller on from an earlier episode's `memory`.
        record: Picks what to keep of the state after each step, as `Episode.recorded`.

    Returns:
        The `Episode`, whose arrays have a row for each of `env.episode_steps`. Its `total` is the return.

    Raises:
        ValueError: If the controller was made for other sensors or actuators. Under tracing, the return is NaN.

    Example:
        afcjax.rollout(key, env, params, result.controller).total
        afcjax.rollout(key, env, params, lambda observation: -0.5 * observation[:1]).total
    """
    env = as_env(env, params)
    reset_key, key = jax.random.split(key)
    if isinstance(controller, Controller):
        controller.require_fit(env, params)
    observation, state = env.reset(reset_key, params)
    controller = as_controller(controller, jnp.shape(observation))
    memory = controller.start() if memory is None else memory
    return _run(key, env, params, controller, memory, observation, state, record)


def start_of(key: PRNGKeyArray, env: Env, params: Params) -> tuple[Array, State]:
    """The observation and state that `rollout` starts from with this key."""
    return env.reset(jax.random.split(key)[0], params)


class Moment(NamedTuple):
    """All that one step of an episode hands to the next."""

    state: State
    memory: Memory
    percept: Percept
    running: Bool[Array, ""]
    """It is kept up only for a controller that has a memory."""

    @classmethod
    def first(cls, env: Env, params: Params, observation: Array, state: State, memory: Memory) -> "Moment":
        space = env.action_space(params)
        no_action = jnp.zeros(space.shape, int if isinstance(space, Discrete) else float)
        return cls(state, memory, Percept(observation, no_action, jnp.zeros(()), jnp.zeros((), int)), jnp.array(True))


def take_step(
    env: Env,
    params: Params,
    controller: Controller,
    record: Callable[[State], Any] | None,
    moment: Moment,
    keys: PRNGKeyArray,
) -> tuple[Moment, Any]:
    """The next moment; and the step's action, reward, observation, both ends and info, and what is recorded."""
    state, memory, percept, running = moment
    action, memory = controller.act(keys[0], memory, percept)
    applied = env.action_space(params).clip(action)
    observation, state, reward, terminated, truncated, info = env.step(keys[1], state, applied, params)
    after = Percept(observation, applied, jnp.asarray(reward, float), percept.step + 1)
    entry = action, after.reward, observation, jnp.stack([terminated, truncated]), info
    if jax.tree.leaves(memory):
        # Whatever the environment does after its end must not be remembered.
        after = masked(after, running)
        running &= ~(terminated | truncated)
    return Moment(state, memory, after, running), (entry, record(state) if record else None)


@partial(jax.jit, static_argnames="record")
def _run(
    key: PRNGKeyArray,
    env: Env,
    params: Params,
    controller: Controller,
    memory: Memory,
    observation: Array,
    state: State,
    record: Callable[[State], Any] | None,
) -> Episode:
    keys = jax.random.split(key, (env.episode_steps, 2))
    first = Moment.first(env, params, observation, state, memory)
    last, (entries, recorded) = jax.lax.scan(partial(take_step, env, params, controller, record), first, keys)
    # Whatever can wait is done here for all steps at once, since each operation in the loop has a fixed cost.
    actions, rewards, following, ends, info = entries
    if isinstance(controller, Controller) and controller.interface:
        rewards = jnp.where(controller.fits(env, params), rewards, jnp.nan)
    ended = ends.any(axis=1)
    steps = jnp.arange(env.episode_steps)
    running = steps <= jnp.where(ended, steps, env.episode_steps).min()
    observations = jnp.concatenate([observation[None], following[:-1]])
    episode = Episode(observations, actions, rewards, following, running, ends[:, 0], info)
    return masked(episode, running).replace(recorded=recorded, memory=last.memory)
