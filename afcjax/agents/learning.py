"""What every learner shares: its settings, its experience, and the loop that trains it.

A learner is a module with a `Config`, a `State`, `init(key, env, params, config)`, `step(state, env, params, config)`
and `train`. A step runs whole episodes from a reset and then learns from them.
"""

import math
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Protocol, Self

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt

from afcjax.agents.bodies import Linen
from afcjax.agents.history import History
from afcjax.agents.identity import holds_tracers
from afcjax.agents.layers import ACTIVATIONS
from afcjax.agents.logs import Log, rows_of
from afcjax.agents.networks import Headed, Mlp, Network
from afcjax.agents.normalization import Moments
from afcjax.agents.optimizers import Optimizer
from afcjax.batching import across, in_groups, is_tracing
from afcjax.core.controller import Interface, interface_of
from afcjax.core.episodes import Episode, masked, rollout
from afcjax.core.reprs import Node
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
    metrics: tuple[str, ...]
    """Those that `train` keeps even without `all_metrics`."""


class Config(Node, kw_only=True):
    """Counts and switches are static. The rest are pytree leaves, so a sweep over them is a `vmap`."""

    episodes: int = static(100)
    episodes_per_update: int = static(1)
    hidden: tuple[int, ...] | None = static(None)
    """The layers' widths. By default there are two: of 32 for up to eight sensors, and of 64 for more."""
    activation: str = static("tanh")
    network: nn.Module | None = static(None)
    """A Flax module from the observation to any number of features, in place of those layers. It may be recurrent."""
    optimizer: optax.GradientTransformation | None = static(None)
    """An Optax optimizer, in place of Adam at `learning_rate`."""
    learning_rate: Any = 1e-3
    """A number, or an Optax schedule over the gradient steps."""
    discount: float = 0.97
    """γ."""
    max_gradient_norm: float = 0.5
    """Gradients are clipped to this global norm before any optimizer gets them."""
    all_metrics: bool = static(False)
    """Keep every metric in the result, as a `log` does too. That takes a few percent longer."""

    def __post_init__(self) -> None:
        if isinstance(self.hidden, list):
            object.__setattr__(self, "hidden", tuple(self.hidden))
        # This makes a schedule part of the pytree's structure, since a function cannot be a leaf.
        if callable(self.learning_rate) and not isinstance(self.learning_rate, Partial):
            object.__setattr__(self, "learning_rate", Partial(self.learning_rate))

    @property
    def algorithm(self) -> Algorithm:
        raise NotImplementedError

    def in_updates_of(self, episodes: int) -> Self:
        """These settings with so many episodes an update, and any schedule stretched to span as many updates."""
        return self.replace(episodes_per_update=episodes)

    @property
    def has_own_rate(self) -> bool:
        """Whether a schedule or an optimizer decides how the learning rate changes."""
        return self.optimizer is not None or callable(self.learning_rate)

    def widths(self, sensors: int) -> tuple[int, ...]:
        return 2 * (32 if sensors <= _FEW_SENSORS else 64,) if self.hidden is None else self.hidden

    def new_network(self, sensors: int, outputs: int, deep_head: bool = False, **options: Any) -> Network:
        """The layers, or the user's module with a linear head. With `deep_head`, the layers are its head."""
        layers = Mlp(self.widths(sensors), outputs, self.activation, **options)
        if self.network is None:
            return layers
        return Headed(Linen.of(self.network, sensors), layers if deep_head else layers.clone(hidden=()))

    def new_optimizer(self) -> Optimizer:
        return Optimizer(self.learning_rate, self.max_gradient_norm, self.optimizer)

    def check(self, env: Env, params: Params) -> None:
        """Raise a ValueError that names a setting which is impossible, alone or on this environment."""
        require_counts(self, "episodes", "episodes_per_update")
        if self.hidden is not None:
            if not isinstance(self.hidden, tuple):
                raise ValueError("hidden must list the layers' widths, such as (64, 64)")
            require_counts(self, "hidden")
            require_count("layers", len(self.hidden), least=0)
        self._check_optimizer()
        require_within(self, 0, 1, "discount")
        require_within(self, 0, np.inf, "max_gradient_norm")
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"activation must be {' or '.join(ACTIVATIONS)}")
        if self.episodes % self.episodes_per_update:
            raise ValueError("episodes_per_update must divide episodes")
        self.check_actions(env.action_space(params))
        require_room(self.least_bytes(env, params), "hidden, episodes_per_update and the episode's steps")
        self.new_network(math.prod(env.observation_space(params).shape), 1)

    def _check_optimizer(self) -> None:
        if not isinstance(self.optimizer, optax.GradientTransformation | None):
            raise ValueError("optimizer must be an Optax optimizer, such as optax.adamw(1e-3)")
        rate = self.learning_rate(jnp.zeros((), int)) if callable(self.learning_rate) else self.learning_rate
        require_within(self.replace(learning_rate=rate), 0, 1, "learning_rate")
        if self.optimizer is None or is_tracing():
            return
        if callable(self.learning_rate) or not np.allclose(rate, type(self).learning_rate):
            warnings.warn("learning_rate has no effect beside optimizer, which has its own rate", stacklevel=5)

    def least_bytes(self, env: Env, params: Params) -> int:
        """A lower bound on the memory that one update takes."""
        sensors = math.prod(env.observation_space(params).shape)
        widths = sensors, *map(int, self.widths(sensors))
        weights = sum(inputs * outputs for inputs, outputs in pairwise(widths))
        steps = int(self.episodes_per_update) * env.episode_steps
        # The weights, their gradient and Adam's two moments; and each step's observation and activations.
        return 4 * (4 * weights + steps * (sensors + max(widths)))

    def check_actions(self, space: Any) -> None:
        if not isinstance(space, Box):
            raise ValueError("the action_space is discrete, which only DQN can learn")
        if not space.bounded:
            raise ValueError("the action_space must have finite bounds")


class State(Node):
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


class Info(Node):
    returns: Float[Array, " episodes"]
    """With exploration noise; NaN where an episode diverged."""
    metrics: dict[str, Float[Array, " updates"]]
    """The learner's own measures of each update, such as its losses."""
    history: History | None


class Result(Info):
    """What `train` gives."""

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
    return Experience(
        masked(episodes.replace(info={}, memory=None), episodes.valid), episodes.valid, episodes.total, noise
    )


def end_to_end(values: Array) -> Array:
    """Join the two leading axes."""
    return values.reshape(-1, *values.shape[2:])


def either(condition: Array, chosen: Any, otherwise: Any) -> Any:
    return jax.tree.map(partial(jnp.where, condition), chosen, otherwise)


def train(
    key: PRNGKeyArray,
    env: Env,
    params: Params,
    config: Config,
    state: Any = None,
    record: bool = False,
    log: Log | Sequence[Log] = (),
) -> Result:
    """Learn a controller for one task, by the learner whose `Config` this is.

    Without `log` it is one compiled function, which works under `jit`, and under `vmap` over keys, params and config.

    Args:
        key: Seeds the weights, the episodes and the exploration.
        env: The environment.
        params: One task, prepared.
        config: The learner's settings.
        state: An earlier result's `state`, to go on for `config.episodes` more, exactly as if never stopped.
        record: Keep every step as `result.history`.
        log: A function, or several, to call after each update with a dictionary of numbers: `update`, `episodes` and
            `steps` so far, the update's mean `return`, and its metrics. `CsvLog` and `TensorBoardLog` are such.

    Returns:
        A `Result`: the `controller`, the `returns` as (episodes,), the `metrics`, each as (updates,), and the `state`.

    Raises:
        ValueError: Naming a setting that is impossible, or a fault of the task.
    """
    env = as_env(env, params)
    env.check(params)
    config.check(env, params)
    origin = key if state is None else state
    if logs := [log] if callable(log) else log:
        result = _train_logged(origin, env, params, config, record, logs)
    elif holds_tracers((config.optimizer, config.learning_rate if config.has_own_rate else None)):
        # `jit` and `in_groups` must be given every traced value as an argument, and a schedule hides its own.
        result = _updates(origin, env, params, config, record)
    else:
        result = _train(origin, env, params, config, record)
    return result.replace(interface=interface_of(env, params))


def _train_logged(origin: Any, env: Env, params: Params, config: Config, record: bool, logs: Sequence[Log]) -> Result:
    """One update at a time, with a return to Python after each."""
    if not isinstance(logs, Sequence) or not all(map(callable, logs)):
        raise ValueError("log must be a function or a list of them, such as afcjax.agents.CsvLog('metrics.csv')")
    if is_tracing():
        raise ValueError("log needs train to be called outside jit and vmap; within them, set all_metrics")
    state = origin if isinstance(origin, State) else start(origin, env, params, config)
    one_update = config.replace(episodes=config.episodes_per_update, all_metrics=True)
    infos = []
    for _ in range(config.episodes // config.episodes_per_update):
        result = _train(state, env, params, one_update, record)
        state = result.state
        infos.append(jax.device_get(Info(result.returns, result.metrics, result.history)))
        (row,) = rows_of(int(state.updates), env.episode_steps, infos[-1].returns, infos[-1].metrics)
        for log in logs:
            log(dict(row))
    joined = jax.tree.map(lambda *parts: jnp.asarray(np.concatenate(parts)), *infos)
    return Result(**vars(joined), state=state)


@jax.jit
def start(key: PRNGKeyArray, env: Env, params: Params, config: Config) -> Any:
    """The state that `train` begins from."""
    return config.algorithm.init(key, env, params, config)


@jax.jit(static_argnames="record")
def _train(origin: State | PRNGKeyArray, env: Env, params: Params, config: Config, record: bool) -> Result:
    # Under `jit`, the uses that `in_groups` makes of it share one tracing.
    return in_groups(jax.jit(partial(_updates, record=record)), env.batch_width)(origin, env, params, config)


def _updates(origin: State | PRNGKeyArray, env: Env, params: Params, config: Config, record: bool) -> Result:
    def update(state: State, _: None) -> tuple[State, Info]:
        state, info = config.algorithm.step(state, env, params, config)
        if not config.all_metrics:
            info = info.replace(metrics={name: info.metrics[name] for name in config.algorithm.metrics})
        return state, info if record else info.replace(history=None)

    state = origin if isinstance(origin, State) else start(origin, env, params, config)
    state, info = jax.lax.scan(update, state, length=config.episodes // config.episodes_per_update)
    return Result(**vars(jax.tree.map(end_to_end, info)), state=state)


def stage_size(updates: int, stages: int) -> int:
    """The longest stage that cuts the updates into at least so many equal ones, which then share a compilation."""
    return max(size for size in range(1, max(1, updates // stages) + 1) if updates % size == 0)


class Trainer(Protocol):
    def __call__(
        self,
        key: PRNGKeyArray,
        env: Env,
        params: Params,
        config: Any = None,
        state: Any = None,
        record: bool = False,
        log: Log | Sequence[Log] = (),
    ) -> Result: ...


def trainer(kind: type[Config], method: str) -> Trainer:
    """`train` for one learner, with its default settings."""

    def own(
        key: PRNGKeyArray,
        env: Env,
        params: Params,
        config: Any = None,
        state: Any = None,
        record: bool = False,
        log: Log | Sequence[Log] = (),
    ) -> Result:
        if config is not None and not isinstance(config, kind):
            raise ValueError(f"config must be a {kind.__module__}.Config")
        return train(key, env, params, config or kind(), state, record, log)

    own.__name__ = own.__qualname__ = "train"
    own.__module__ = kind.__module__
    own.__doc__ = str(train.__doc__).replace("the learner whose `Config` this is", method)
    return own
