"""From a learner's name to its settings, and training it with progress."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from afcjax.agents import learning
from afcjax.agents.logs import Log, rows_of
from afcjax.agents.widths import episodes_at_once, widened
from afcjax.choices import require_choice
from afcjax.core import registry
from afcjax.envs import Discrete, Discretize, Env, Params
from afcjax.runs import spread, take
from afcjax.runs.hosts import on_first_host
from afcjax.runs.stages import Stages
from afcjax.workflows.problems import name_of


class Agent(NamedTuple):
    label: str
    module: str
    variant: tuple[str, ...] = ()
    """The switches that are on."""
    updates: int | None = None
    """How many it usually needs, if it gains from several episodes in each. One that replays its steps does not."""


AGENTS = {
    "ppo": Agent("PPO", "ppo", updates=100),
    "sac": Agent("SAC", "sac"),
    "gradient": Agent("Policy gradient", "gradient", updates=30),
    "dqn": Agent("DQN", "dqn"),
    "double-dqn": Agent("Double DQN", "dqn", ("double",)),
    "dueling-dqn": Agent("Dueling DQN", "dqn", ("dueling",)),
    "double-dueling-dqn": Agent("Double Dueling DQN", "dqn", ("double", "dueling")),
}
PAPER_LEVELS = 21
_STAGES = 20


def _usual_levels(env: Env, params: Params, preset: str | None) -> int:
    if env.action_space(params).shape != (1,):
        return 3
    if preset:
        return PAPER_LEVELS
    entry = registry.PROBLEMS.get(name_of(env, params))
    return entry.levels if entry else registry.Entry._field_defaults["levels"]


def usual_agent(env: Env, params: Params) -> str:
    return "dqn" if isinstance(env.action_space(params), Discrete) else "ppo"


def learner(
    name: str,
    env: Env,
    params: Params,
    episodes: int,
    levels: int | None = None,
    preset: str | None = None,
    **settings: Any,
) -> tuple[Env, learning.Config]:
    """The environment that an agent acts in, which for DQN has levels, and the agent's checked settings."""
    require_choice("agent", name, AGENTS)
    agent = AGENTS[name]
    module = import_module(f"afcjax.agents.{agent.module}")
    config = module.Config(episodes=episodes)
    if agent.module == "dqn":
        if preset not in (None, "jet-paper"):
            raise ValueError(f"unknown preset {preset!r}; the only one is 'jet-paper'")
        # Exploration ends a fifth of the way through, as it does by default in 300 episodes.
        config = module.jet_paper(episodes) if preset else config.replace(exploration_episodes=max(1.0, episodes / 5))
        if levels is not None or not isinstance(env.action_space(params), Discrete):
            env = Discretize(env, _usual_levels(env, params, preset) if levels is None else levels)
    elif levels is not None or preset is not None:
        raise ValueError(f"levels and preset are for DQN, not {name}")
    if agent.module == "ppo":
        config = module.usual(env, episodes)
    if unknown := set(settings) - {field.name for field in dataclasses.fields(config)}:
        raise ValueError(f"{name} has no setting {' or '.join(sorted(unknown))}")
    config = config.replace(**dict.fromkeys(agent.variant, True) | settings)
    config.check(env, params)
    return env, config


def on_this_device(name: str, config: learning.Config, env: Env, params: Params) -> learning.Config:
    """An agent's settings, with episodes beyond its usual number spent on wider updates where those cost little."""
    updates = AGENTS[name].updates
    return config if updates is None else widened(config, updates, episodes_at_once(env, params))


def standalone(controllers: Any, env: Env, acts_in: Env, params: Params) -> Any:
    """Stacked controllers that run on the environment itself. DQN's give their levels in place of their numbers."""
    if acts_in is env or not isinstance(acts_in, Discretize):
        return controllers
    return controllers.replace(actions=np.stack(len(controllers.moments.mean) * [acts_in.actions(params)]))


def _start(key: PRNGKeyArray, env: Env, params: Params, config: learning.Config, seed: Array) -> Any:
    return learning.start(jax.random.fold_in(key, seed), env, params, config)


def _go_on(key: PRNGKeyArray, env: Env, params: Params, config: learning.Config, state: Any) -> learning.Result:
    return learning.train(key, env, params, config, state)


def _report(logs: Sequence[Log], env: Env, results: learning.Result) -> None:
    """Give the logs a stage's rows, by update and then by seed."""
    last = int(results.state.updates[0])
    measured = results.returns, results.metrics
    by_seed = [rows_of(last, env.episode_steps, *take(measured, seed)) for seed in range(len(results.returns))]
    for rows in zip(*by_seed, strict=True):
        for seed, row in enumerate(rows):
            for log in logs:
                log({"update": row["update"], "seed": seed} | row)


def train_seeds(
    key: PRNGKeyArray,
    env: Env,
    params: Params,
    config: learning.Config,
    seeds: int,
    on_done: Callable[[int], None],
    stages: Stages | None = None,
    name: str = "trained",
    on_stage: Callable[[int, Any], None] | None = None,
    logs: Sequence[Log] = (),
) -> tuple[Any, np.ndarray]:
    """Each seed's controller, stacked, and its returns as (seeds, episodes).

    Args:
        on_done: Counts one seed's episodes.
        stages: Keeps the result under `name`, and until then the learners' states.
        on_stage: Is given the number of episodes so far and the stacked controllers, after each stage.
        logs: Are given each seed's row for each update. After a resume, they get again what was not yet stored.
    """
    updates = config.episodes // config.episodes_per_update
    stages = stages or Stages()
    # Going on from a state equals never stopping, so training in equal parts only adds progress and places to resume.
    size = learning.stage_size(updates, _STAGES)
    part = config.replace(episodes=size * config.episodes_per_update, all_metrics=bool(logs))
    shown = 0
    states = spread(Partial(_start, key, env, params, config), np.arange(seeds), width=env.batch_width)

    def go_on(number: int, carry: tuple[Any, np.ndarray]) -> tuple[Any, np.ndarray]:
        nonlocal shown
        states, returns = carry
        results = spread(Partial(_go_on, key, env, params, part), states, width=env.batch_width)
        if logs:
            on_first_host(partial(_report, logs, env, results))
        on_done((number + 1) * part.episodes - shown)
        shown = (number + 1) * part.episodes
        if on_stage:
            on_stage(shown, results.state.controller)
        return results.state, np.hstack([returns, results.returns])

    def work() -> tuple[Any, np.ndarray]:
        last, returns = stages.iterate(
            f"{name}-states", updates // size, go_on, (states, np.zeros((seeds, 0), np.float32))
        )
        return last.controller, returns

    controllers, returns = stages.run(name, work, (states.controller, np.zeros(0)))
    stages.forget(f"{name}-states")
    on_done(config.episodes - shown)
    return controllers.made_for(env, params), returns
