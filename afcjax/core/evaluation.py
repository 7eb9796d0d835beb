"""Scoring controllers from the same starts, on all devices."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, ArrayLike, PRNGKeyArray

from afcjax.choices import require_choices
from afcjax.core.controller import Constant, Controller, Memory, Percept, Periodic, as_controller
from afcjax.core.env import Env, Params, State, host_random
from afcjax.core.episodes import Episode, rollout, start_of
from afcjax.core.from_gymnax import as_env
from afcjax.core.scores import Score
from afcjax.core.spaces import Discrete, require_action
from afcjax.runs import agreed, spread, take
from afcjax.runs.settings import require_count

STARTS = 8
_CANDIDATE_STARTS = 128

OnDone = Callable[[int], None] | None


def evaluate(
    key: PRNGKeyArray,
    env: Env,
    params: Params,
    controllers: Mapping[str, Any],
    starts: Any = STARTS,
    *,
    stacked: Collection[str] = (),
    record: Callable[[State], Any] | None = None,
    keep: Callable[[Episode], Any] | None = None,
    on_done: OnDone = None,
) -> dict[str, Score]:
    """Run each controller for one episode from each of the same starts, on all devices. It does not run under `jit`.

    Args:
        key: Draws the starts and their noise.
        env: Any environment, a gymnax one too.
        params: One prepared task, as `make` gives it.
        controllers: By name, each a `Controller` or a plain function as `rollout` takes it.
        starts: How many `spread_starts` to draw, or keys for `rollout` of the shape (starts,).
        stacked: The names of the controllers that have a leading axis, as a learner's seeds from `vmap` do.
        record: As for `rollout`. `Score.episodes` then holds the episodes, with a leading axis over the starts.
        keep: Picks what `Score.episodes` holds of each episode, such as its `info` or its last record.
        on_done: Is told how many more episodes have finished.

    Returns:
        A score for each name. If any of a controller's episodes diverged, its means and gains are NaN.

    Raises:
        ValueError: Naming a fault of the task, the starts or a controller.

    Example:
        scores = afcjax.evaluate(key, env, params, {"off": baselines.no_control(env, params), "mine": controller})
        print(scores["mine"].gain(scores["off"]))
    """
    if not isinstance(controllers, Mapping) or not controllers:
        raise ValueError('controllers must be a dictionary of one or more, such as {"mine": controller}')
    stacked = [stacked] if isinstance(stacked, str) else list(stacked)
    require_choices("stacked controller", stacked, controllers)
    env = as_env(env, params)
    env.check(params)
    if np.ndim(starts) == 2 and not _are_keys(starts):
        starts = jax.random.wrap_key_data(starts)  # As `jax.random.PRNGKey` makes them.
    if not _are_keys(starts):
        starts = spread_starts(key, env, params, starts)
    elif np.ndim(starts) != 1 or not np.size(starts):
        raise ValueError("starts must be a number, or one or more keys of the shape (starts,)")
    return Scorer(env, params, record, keep).compare(starts, controllers, stacked, on_done)


def _are_keys(starts: Any) -> bool:
    return isinstance(starts, jax.Array) and jax.dtypes.issubdtype(starts.dtype, jax.dtypes.prng_key)


def spread_starts(key: PRNGKeyArray, env: Env, params: Params, count: Any) -> PRNGKeyArray:
    """Keys for `rollout` whose episodes start evenly around the cycle. A few random ones may share a phase.

    They are a systematic sample of random starts, so unlike the starts farthest apart they do not favour extremes.

    Returns:
        Keys of the shape (count,), in the order of their phases. Their first observations differ if enough do.
    """
    if np.ndim(count):
        raise ValueError("starts must be a whole number, 1 or more")
    require_count("starts", count)
    keys = jax.random.split(key, max(_CANDIDATE_STARTS, 2 * int(count)))
    observations = np.nan_to_num(np.asarray(_first_observations(keys, env, params))).astype(float)
    observations = observations.reshape(len(keys), -1)
    distinct = np.unique(observations, axis=0, return_index=True)[1]
    pool = distinct if len(distinct) >= count else np.arange(len(keys))
    # On a limit cycle, the angle in the plane of the first two principal components is the phase.
    centred = np.pad(observations[pool] - observations[pool].mean(axis=0), [(0, 2), (0, 2)])
    first, second = np.linalg.svd(centred, full_matrices=False)[0][:-2, :2].T
    order = pool[np.lexsort([first, np.arctan2(second, first)])]
    places = (np.arange(count) + host_random(key).random()) * len(pool) / count
    return take(keys, agreed(order[places.astype(int)]))


@jax.jit
def _first_observations(keys: PRNGKeyArray, env: Env, params: Params) -> Array:
    return jax.vmap(lambda key: start_of(key, env, params)[0])(keys)


def split_starts(key: PRNGKeyArray, env: Env, params: Params, count: int = STARTS) -> tuple[PRNGKeyArray, PRNGKeyArray]:
    """So many starts for choosing among controllers, and as many others for reporting, so no choice flatters a score.

    Of those for choosing, the first two, four and so on lie evenly around the cycle too.
    """
    starts = spread_starts(key, env, params, 2 * count)
    halving = sorted(range(count), key=lambda number: f"{number:032b}"[::-1])
    return take(starts, 2 * np.array(halving)), take(starts, 2 * np.arange(count) + 1)


def figures(env: Env, params: Params, episode: Episode) -> dict[str, Array]:
    """An episode's `return`, and whatever `env.summarize` names. All are NaN if it diverged."""
    found = {"return": episode.total, **env.summarize(params, episode.info)}
    if shaped := [name for name, value in found.items() if jnp.ndim(value)]:
        raise ValueError(f"summarize must give one number for each name, and {shaped[0]} is an array")
    return {name: jnp.where(episode.diverged, jnp.nan, value) for name, value in found.items()}


def play(
    starts: PRNGKeyArray,
    env: Env,
    params: Params,
    build: Partial,
    rows: Any,
    look: Partial,
    on_done: OnDone = None,
    least: int = 1,
) -> Any:
    """Run the controller `build(row)` for each row of a batch, from each start, on all devices.

    Args:
        look: Runs one episode from `(key, env, params, controller)`, and gives what is wanted of it.
        least: As for `spread`.

    Returns:
        What `look` gives, in NumPy, with the leading axes (rows, starts).
    """
    shape = len(jax.tree.leaves(rows)[0]), len(starts)
    row, start = np.indices(shape).reshape(2, -1)
    # Arrays on a device and on the host would compile apart.
    work = Partial(_play, env, params, jax.device_get(build), look)
    items = take(starts, start), take(jax.device_get(rows), row)
    results = spread(work, items, on_done, env.batch_width, least=least)
    return jax.tree.map(lambda leaf: leaf.reshape(*shape, *leaf.shape[1:]), results)


def _play(env: Env, params: Params, build: Partial, look: Partial, item: tuple[PRNGKeyArray, Any]) -> Any:
    key, row = item
    return look(key, env, params, build(row))


class Switched(Controller):
    """A controller that is on, or gives way to a schedule of actions, so that both share a batch and a compilation."""

    controller: Controller
    on: ArrayLike
    otherwise: Any
    """(steps, actions)."""

    def start(self) -> Memory:
        return self.controller.start()

    def act(self, key: PRNGKeyArray, memory: Memory, percept: Percept) -> tuple[Array, Memory]:
        action, memory = self.controller.act(key, memory, percept)
        if (shape := jnp.shape(action)) != self.otherwise.shape[1:]:
            raise ValueError(f"action must have the shape {self.otherwise.shape[1:]}, not {shape}")
        return jnp.where(self.on, action, self.otherwise[percept.step]), memory


def is_open_loop(controller: Any) -> bool:
    return type(controller) in (Constant, Periodic)


def schedule(env: Env, params: Params, controller: Any) -> np.ndarray:
    """The actions of a `Constant` or a `Periodic`, as (steps, actions)."""
    space = env.action_space(params)
    steps = np.arange(env.episode_steps)
    if isinstance(controller, Constant):
        require_action(space, controller.action)
        actions = np.broadcast_to(controller.action, (len(steps), *space.shape))
    else:
        actions = np.asarray(_wave(controller, steps))
        require_action(space, actions[0])
    return actions.astype(jnp.result_type(int if isinstance(space, Discrete) else float))


@jax.jit
def _wave(forcing: Periodic, steps: Array) -> Array:
    return jax.vmap(forcing.at)(steps)


def _switched(controller: Controller, row: tuple[Array, Array]) -> Switched:
    return Switched(controller, *row)


def _itself(value: Any) -> Any:
    return value


def _checksum(tree: Any) -> Array:
    leaves = map(jnp.asarray, jax.tree.leaves(tree))
    sums = (jnp.abs(leaf).sum(dtype=float) for leaf in leaves if jnp.issubdtype(leaf.dtype, jnp.number))
    return sum(sums, jnp.zeros(()))


def _scored(record: Any, keep: Any, key: PRNGKeyArray, env: Env, params: Params, controller: Controller) -> Score:
    episode = rollout(key, env, params, controller, record=record and (lambda state: record(state)))
    weighted = episode.rewards @ np.sin(np.arange(1, env.episode_steps + 1))
    checksums = jnp.stack([_checksum(start_of(key, env, params)[1]), weighted])
    return Score(figures(env, params, episode), jax.random.key_data(key), checksums, keep and keep(episode))  # type: ignore[arg-type]


@dataclass(frozen=True)
class Scorer:
    """`evaluate` for a job of several stages. Its open-loop controllers run in the program of another controller."""

    env: Env
    params: Params
    record: Callable[[State], Any] | None = None
    keep: Callable[[Episode], Any] | None = None
    least: int = 1
    """As for `spread`."""

    def _run(self, starts: PRNGKeyArray, build: Partial, rows: Any, on_done: OnDone) -> Score:
        functions = self.record, self.keep or (self.record and _itself)
        look = Partial(_scored, *(f if f is None or isinstance(f, Partial) else Partial(f) for f in functions))
        return play(starts, self.env, self.params, build, rows, look, on_done, self.least)

    def _switched(self, starts: PRNGKeyArray, controller: Controller, forcings: Any, on_done: OnDone) -> Score:
        """A stacked score, with a row for the controller and then one for each open-loop forcing."""
        idle = Constant(np.zeros(self.env.action_space(self.params).shape))  # type: ignore[arg-type]
        schedules = np.array([schedule(self.env, self.params, each) for each in (idle, *forcings)])
        return self._run(starts, Partial(_switched, controller), (np.arange(len(schedules)) == 0, schedules), on_done)

    def compare(
        self,
        starts: PRNGKeyArray,
        controllers: Mapping[str, Any],
        stacked: Collection[str] = (),
        on_done: OnDone = None,
    ) -> dict[str, Score]:
        """A score for each controller, from these starts. The arguments are those of `evaluate`."""
        sensors = self.env.observation_space(self.params).shape
        given = {name: as_controller(controller, sensors) for name, controller in controllers.items()}
        for controller in given.values():
            if isinstance(controller, Controller):
                controller.require_fit(self.env, self.params)
        scores = {name: self._run(starts, Partial(_itself), given.pop(name), on_done) for name in stacked}
        forcings = {name: each for name, each in given.items() if is_open_loop(each)}
        for name in [name for name in given if name not in forcings] or list(forcings)[:1]:
            forcings.pop(name, None)
            found = self._switched(starts, given[name], forcings.values(), on_done)
            scores |= {label: take(found, row) for row, label in enumerate([name, *forcings])}
            forcings = {}
        return {name: scores[name].replace(label=name) for name in controllers}
