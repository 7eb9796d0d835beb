"""What every environment offers, and all that a learner may rely on."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from afcjax.core.equality import Compared, WatchedRecipe
from afcjax.core.spaces import Box
from afcjax.snapshot import Snapshot

Params = Any
State = Any


class Step(NamedTuple):
    observation: Float[Array, " sensors"]
    state: State
    reward: Float[Array, ""]
    terminated: Bool[Array, ""]
    """The problem itself ended, so no reward follows."""
    truncated: Bool[Array, ""]
    """The time limit came. The flow would go on, so values bootstrap from `observation`."""
    info: dict[str, Array]
    """Physical quantities by name, and `diverged`."""


@dataclass(frozen=True, kw_only=True)
class Env(Compared, ABC):
    """A control problem as pure functions.

    An environment passes through `jit` and `vmap` as a constant. Two share a compilation if they are of one class and
    their attributes hold the same numbers, arrays and functions. So it should hold only what fixes array shapes and
    loop lengths, and leave what tells tasks apart to the `params` pytree.
    """

    episode_steps: int
    batch_width: int = 16
    """How many tasks a CPU core runs best side by side: several of a light problem, and one that fills its cache."""
    cheap: bool = False
    """Whether an episode takes well under a millisecond, so that a search may spend thousands."""
    recipe: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """Plain values from which `rebuild` makes this environment again, so that stored work can name its problem."""

    action_time = 1.0
    """How long an action lasts, in the problem's unit of time."""

    def __post_init__(self) -> None:
        if not isinstance(self.episode_steps, int) or self.episode_steps < 1:
            raise ValueError("episode_steps must be a whole number, 1 or more")

    @abstractmethod
    def reset(self, key: PRNGKeyArray, params: Params) -> tuple[Array, State]:
        """The first observation and state of an episode."""

    @abstractmethod
    def step(self, key: PRNGKeyArray, state: State, action: ArrayLike, params: Params) -> Step:
        """Apply one action. It never resets: see `AutoReset`."""

    @abstractmethod
    def action_space(self, params: Params) -> Any:
        """A `Box`, or a `Discrete`."""

    @abstractmethod
    def observation_space(self, params: Params) -> Box: ...

    def check(self, params: Params) -> None:
        """Raise a ValueError that names the first fault of a task. Under tracing, `step` flags it instead."""

    def prepare(self, params: Params) -> Params:
        """Do a task's one-off work, such as developing its uncontrolled flow. Pure, so it batches."""
        return params

    def sample_tasks(self, key: PRNGKeyArray, count: int, **ranges: tuple[float, float]) -> Params:
        """Unprepared params with a leading task axis."""
        raise NotImplementedError(f"{type(self).__name__} has no family of tasks to sample")

    def effect(self, params: Params, action: Array) -> Array:
        """What the actuators do for an action. Two actions with one effect are the same to the problem."""
        return self.action_space(params).clip(action)

    def describe(self, params: Params) -> dict[str, Array]:
        """The named quantities that tell tasks apart. An operator records the range of each that it has seen."""
        return {}

    def interface(self, params: Params) -> dict[str, Any]:
        """What gives readings and actions their meaning, by name: the places of sensors and actuators, as arrays.

        A learnt controller keeps it, and refuses a task with another.
        """
        return {}

    def options_for(self, params: Params, ranges: Mapping[str, tuple[float, float]]) -> dict[str, Any]:
        """The options of `make` with which its numerics serve every task that `sample_tasks` draws from ranges."""
        return {}

    def in_words(self, params: Params) -> dict[str, str]:
        """The task as a page's table of settings shows it: a phrase for each heading."""
        return {}

    def snapshot(self, state: State, params: Params) -> Snapshot | None:
        """All that a plot needs of the flow in a state, or None if there is nothing to draw."""
        return None

    def summarize(self, params: Params, info: dict[str, Array]) -> dict[str, Array]:
        """The figures by which an episode is judged besides its return, such as mean forces and power.

        Args:
            params: The episode's task.
            info: The episode's `info`, with a leading axis over its steps.

        Returns:
            One number for each name; NaN if the episode diverged.
        """
        return {}


# Set here, since within the class `dataclass` would take it for the field's default.
Env.recipe = WatchedRecipe()  # type: ignore[assignment]


def require_representable(name: str, value: Any) -> None:
    """Refuse any finite number in a setting that JAX's floats would turn into infinity."""
    limits = np.finfo(jnp.result_type(float))
    for leaf in jax.tree.leaves(value):
        if isinstance(leaf, int | float | np.number | np.ndarray):
            # In Python, whose integers have no bound.
            sizes = (abs(each) for each in np.ravel(leaf).tolist() if isinstance(each, int | float))
            if any(float(limits.max) < size < np.inf for size in sizes):
                raise ValueError(f"{name} must be at most {limits.max:.2g} in size, to fit in {limits.dtype}")


def require_ranges(ranges: Mapping[str, tuple[float, float]]) -> None:
    for name, bounds in ranges.items():
        require_representable(name, bounds)
        if np.shape(bounds) != (2,) or not np.isfinite(bounds).all():
            raise ValueError(f"the range of {name} must be two finite numbers")


def latin_hypercube(key: PRNGKeyArray, count: int, ranges: Mapping[str, tuple[float, float]]) -> dict[str, Array]:
    """Settings for `count` tasks, which between them fall once in each of `count` equal parts of every range."""
    if count < 1:
        raise ValueError("the number of tasks must be 1 or more")
    require_ranges(ranges)
    order, offsets = (jax.random.uniform(part, (count, len(ranges))) for part in jax.random.split(key))
    shares = ((jnp.argsort(order, axis=0) + offsets) / count).T
    return {name: low + (high - low) * share for (name, (low, high)), share in zip(ranges.items(), shares, strict=True)}


def host_random(key: PRNGKeyArray) -> np.random.Generator:
    return np.random.default_rng(np.asarray(jax.random.key_data(key)))


def each_sample(samples: Mapping[str, Array]) -> list[dict[str, float]]:
    """Sampled settings task by task, for tasks that are built on the host."""
    return [dict(zip(samples, row, strict=True)) for row in np.transpose(list(samples.values())).tolist()]


def stack_tasks(tasks: list[Params]) -> Params:
    """Join the params of several tasks along a new leading axis, ready for `vmap`."""

    def stacked(*leaves: Any) -> Array:
        # JAX would compile a program with an input for each task, which takes minutes for thousands.
        traced = any(isinstance(leaf, jax.core.Tracer) for leaf in leaves)
        return jnp.stack(leaves) if traced else jax.device_put(np.stack(leaves))

    return jax.tree.map(stacked, *tasks)
