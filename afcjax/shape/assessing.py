"""What a batch of sections achieves, with or without control."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

from afcjax import geometry
from afcjax.agents import baselines, rollout
from afcjax.core.evaluation import figures
from afcjax.distill import Operator, evaluate
from afcjax.envs import FlowEnv, stack_tasks
from afcjax.runs import spread, take

OBJECTIVES: dict[str, Callable[[dict[str, np.ndarray]], np.ndarray]] = {
    "lift-to-drag": lambda found: found["cl"] / found["cd"],
    "return": lambda found: found["return"],
    "controlled-return": lambda found: found["return"],
}
"""Each from what `assess` gives; the last when it is given an operator."""
ADAPTING_EPISODES = 2
_MEASURES = "cl", "cd", "return"


def _one(key: PRNGKeyArray, env: FlowEnv, operator: Operator | None, task: Any) -> Array:
    params = env.prepare(task)
    if operator is None:
        episode = rollout(key, env, params, baselines.no_control(env, params))
    else:
        episode = take(evaluate(key, operator, env, params, ADAPTING_EPISODES).episodes, -1)
    # A window gives the means of whole shedding periods, which vary smoothly with the shape.
    window = np.hanning(env.episode_steps + 2)[1:-1]
    weights = window / window.mean()
    info = episode.info | {name: weights * episode.info[name] for name in ("cl", "cd")}
    found = figures(env, params, episode.replace(rewards=weights * episode.rewards, info=info))
    return jnp.stack([found[name] for name in _MEASURES])


def assess(
    key: PRNGKeyArray,
    env: FlowEnv,
    section: Callable[[np.ndarray], geometry.Airfoil],
    points: Sequence[np.ndarray] | np.ndarray,
    operator: Operator | None = None,
) -> dict[str, np.ndarray]:
    """The mean `cl` and `cd` and the `return` of each point's section, on all devices.

    They are NaN for a section that cannot be made or mapped, or whose flow diverges.

    Args:
        operator: Adapts to each section for one episode, and the next is scored. Without it the jets are off.
    """
    tasks = {}
    found = np.full((len(points), len(_MEASURES)), np.nan)
    for index, point in enumerate(points):
        try:
            tasks[index] = env.task(section(point))
        except ValueError:
            continue
    if tasks:
        # Padding to a whole round keeps one compilation for every batch.
        rows = np.resize(list(tasks), len(points))
        batch = jax.device_get(stack_tasks([tasks[row] for row in rows]))
        found[rows] = spread(Partial(_one, key, env, operator), batch, width=env.batch_width)
    return dict(zip(_MEASURES, found.T, strict=True))
