"""What every learner shares: its settings, its experience, and the loop that trains it.

A learner is a module with a `Config`, a `State`, `init(key, env, params, config)`, `step(state, env, params, config)`
and `train`. A step runs whole episodes from a reset and then learns from them.
"""

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt

from afcjax.agents.history import History
from afcjax.agents.layers import ACTIVATIONS
from afcjax.agents.networks import Mlp
from afcjax.agents.normalization import Moments
from afcjax.batching import across, in_groups
from afcjax.core.controller import Interface, interface_of
from afcjax.core.episodes import Episode, masked, rollout
from afcjax.envs import Box, Env, Params, as_env
from afcjax.runs.capacity import require_room
from afcjax.runs.settings import require_count, require_counts, require_within

_FEW_SENSORS = 8


def static(default: Any) -> Any:
    """A setting that fixes shapes or loop lengths, and so is no pytree leaf."""
    return struct.field(pytree_node=False, default=default)


class Algorithm(NamedTuple):
    init: Callable[..., Any]
    step: Callable[..., tuple[Any, "Info"]]


class Config(struct.PyTreeNode, kw_only=True):
    """Counts and switches are static. The rest are pytree leaves, so a sweep over them is a `vmap`."""

    episodes: int = static(100)
    episodes_per_update: int = static(1)
    hidden: tuple[int, ...] | None = static(None)
    """The layers' widths. By default there are two: of 32 for up to eight sensors, and of 64 for more."""
    activation: str = static("tanh")
    learning_rate: float = 1e-3
    discount: float = 0.97
    max_gradient_norm: float = 0.5

    def __post_init__(self) -> None:
        if isinstance(self.hidden, list):
            object.__setattr__(self, "hidden", tuple(self.hidden))

    @property
    def algorithm(self) -> Algorithm:
        raise NotImplementedError

    def in_updates_of(self, episodes: int) -> Self:
        """These settings with so many episodes an update, and any schedule stretched to span as many updates."""
        return self.replace(episodes_per_update=episodes)

    def network(self, sensors: int, outputs: int, **options: Any) -> Mlp:
        hidden = 2 * (32 if sensors <= _FEW_SENSORS else 64,) if self.hidden is None else self.hidden
        return Mlp(hidden, outputs, self.activation, **options)

    def check(self, env: Env, params: Params) -> None:
        """Raise a ValueError that names a setting which is impossible, alone or on this environment."""
        require_counts(self, "episodes", "episodes_per_update")
        if self.hidden is not None:
            if not isinstance(self.hidden, tuple):
                raise ValueError("hidden must list the layers' widths, such as (64, 64)")
            require_counts(self, "hidden")
            require_count("layers", len(self.hidden), least=0)
        require_within(self, 0, 1, "learning_rate", "discount")
        require_within(self, 0, np.inf, "max_gradient_norm")
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"activation must be {' or '.join(ACTIVATIONS)}")
        if self.episodes % self.episodes_per_update:
            raise ValueError("episodes_per_update must divide episodes")
        self.check_actions(env.action_space(params))
        require_room(self.least_bytes(env, params), "hidden, episodes_per_update and the episode's steps")

    def least_bytes(self, env: Env, params: Params) -> int:
        """A lower bound on the memory that one update takes."""
        sensors = math.prod(env.observation_space(params).shape)
        widths = sensors, *map(int, self.network(sensors, 1).hidden)
        weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
        steps = int(self.episodes_per_update) * env.episode_steps
        # The weights, their gradient and Adam's two moments; and each step's observation and activations.
        return 4 * (4 * weights + steps * (sensors + max(widths)))

    def check_actions(self, space: Any) -> None:
        if not isinstance(space, Box):
            raise ValueError("the action_space is discrete, which only DQN can learn")
        if not space.bounded:
            raise ValueError("the action_space must have finite bounds")


class State(struct.PyTreeNode):
    """All that learning carries from one update to the next."""

    controller: Any
    updates: Int[Array, ""]
    seed: UInt[Array, " 2"]
    """Plain numbers instead of a key, so that a state can go to the host and to disk."""

    def keys(self, count: int) -> PRNGKeyArray:
        """This update's, which do not depend on where training was stopped and taken up again."""
        key = jax.random.wrap_key_data(self.seed, impl="threefry2x32")
        return jax.random.split(jax.random.fold_in(key, self.updates), count)


def fresh(key: PRNGKeyArray) -> tuple[Array, Array]:
    """The `updates` and `seed` of a new state."""
    return jnp.zeros((), int), jax.random.bits(key, (2,), "uint32")


class Info(struct.PyTreeNode):
    returns: Float[Array, " episodes"]
    """With exploration noise; NaN where an episode diverged."""
    metrics: dict[str, Float[Array, " updates"]]
    """The learner's own measures of each update."""
    history: History | None


class Result(Info):
    state: Any
    """Pass it to `train` to go on learning."""
    interface: Interface | None = static(None)

    @property
    def controller(self) -> Any:
        """What was learnt, without exploration noise."""
        return self.state.controller.replace(interface=self.interface)


class Experience(NamedTuple):
    """An update's episodes, on a leading axis. They are zero wherever they are not valid."""

    episodes: Episode
    valid: Bool[Array, "episodes steps"]
    returns: Float[Array, " episodes"]
    noise: Any
    """Each episode's, as its explorer held it."""

    def added_to(self, moments: Moments, values: Array) -> Moments:
        return moments.update(end_to_end(values), end_to_end(self.valid))

    def info(self, controller: Any, space: Any, **metrics: Array) -> Info:
        """`controller` is the one that acted, without its noise."""
        chex.assert_rank(list(metrics.values()), 0)
        history = History.of(self.episodes, self.valid, space, controller(self.episodes.observations))
        return Info(self.returns, {name: value[None] for name, value in metrics.items()}, history)


def explore(
    key: PRNGKeyArray, env: Env, params: Params, config: Config, explorer: Callable[[PRNGKeyArray], Any]
) -> Experience:
    """Run an update's episodes. `explorer` draws a whole episode's noise at once, which is far cheaper than by step."""
    keys = jax.random.split(key, (config.episodes_per_update, 2))

    def run(keys: PRNGKeyArray) -> tuple[Episode, Any]:
        controller = explorer(keys[1])
        # Several costly episodes are worth sharing among the cores.
        play = in_groups(rollout, env.batch_width) if config.episodes_per_update > 1 and not env.cheap else rollout
        return play(keys[0], env, params, controller), controller.noise

    episodes, noise = across(run, keys)
    chex.assert_shape(episodes.rewards, (config.episodes_per_update, env.episode_steps))
    return Experience(masked(episodes.replace(info={}), episodes.valid), episodes.valid, episodes.total, noise)


def end_to_end(values: Array) -> Array:
    """Join the two leading axes."""
    return values.reshape(-1, *values.shape[2:])


def either(condition: Array, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(partial(jnp.where, condition), chosen, otherwise)


def train(
    key: PRNGKeyArray, env: Env, params: Params, config: Config, state: Any = None, record: bool = False
) -> Result:
    """Learn a controller for one task, by the learner whose `Config` this is.

    It works under `jit`, and under `vmap` over keys, params and config.

    Args:
        state: An earlier result's `state`, to go on for `config.episodes` more, exactly as if never stopped.
        record: Keep every step as `result.history`.

    Raises:
        ValueError: Naming a setting that is impossible, or a fault of the task.
    """
    env = as_env(env, params)
    env.check(params)
    config.check(env, params)
    result = _train(key if state is None else state, env, params, config, record)
    return result.replace(interface=interface_of(env, params))


@jax.jit
def start(key: PRNGKeyArray, env: Env, params: Params, config: Config) -> Any:
    """The state that `train` begins from."""
    return config.algorithm.init(key, env, params, config)


@jax.jit(static_argnames="record")
def _train(origin: State | PRNGKeyArray, env: Env, params: Params, config: Config, record: bool) -> Result:
    return in_groups(partial(_updates, record=record), env.batch_width)(origin, env, params, config)


@jax.jit(static_argnames="record")
def _updates(origin: State | PRNGKeyArray, env: Env, params: Params, config: Config, record: bool) -> Result:
    def update(state: State, _: None) -> tuple[State, Info]:
        state, info = config.algorithm.step(state, env, params, config)
        return state, info if record else info.replace(history=None)

    state = origin if isinstance(origin, State) else start(origin, env, params, config)
    state, info = jax.lax.scan(update, state, length=config.episodes // config.episodes_per_update)
    return Result(**vars(jax.tree.map(end_to_end, info)), state=state)


def stage_size(updates: int, stages: int) -> int:
    """The longest stage that cuts the updates into at least so many equal ones, which then share a compilation."""
    return max(size for size in range(1, max(1, updates // stages) + 1) if updates % size == 0)


class Trainer(Protocol):
    def __call__(
        self, key: PRNGKeyArray, env: Env, params: Params, config: Any = None, state: Any = None, record: bool = False
    ) -> Result: ...


def trainer(kind: type[Config]) -> Trainer:
    """`train` for one learner, with its default settings."""

    def train_one_kind(
        key: PRNGKeyArray, env: Env, params: Params, config: Any = None, state: Any = None, record: bool = False
    ) -> Result:
        if config is not None and not isinstance(config, kind):
            raise ValueError(f"config must be a {kind.__module__}.Config")
        return train(key, env, params, config or kind(), state, record)

    train_one_kind.__doc__ = train.__doc__
    return train_one_kind
