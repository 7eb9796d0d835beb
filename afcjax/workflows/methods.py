"""The methods that can be asked for by name: the operator, and each learner from no control."""

from collections.abc import Callable

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from afcjax import distill
from afcjax.agents import Controller, baselines
from afcjax.agents.arena import Arena, Entrant
from afcjax.choices import require_choice
from afcjax.distill.in_context import remember
from afcjax.distill.operator import SHIPPED
from afcjax.envs import Env, Params
from afcjax.runs import store, take
from afcjax.workflows import problems
from afcjax.workflows.controllers import operator_at
from afcjax.workflows.learners import AGENTS, learner, on_this_device, standalone, train_seeds

EPISODES = {"operator": 3, "ppo": 100, "sac": 100, "gradient": 30, "dqn": 300}
CHECKPOINTS = 10
"""How many of a learner's policies along its way are tried for the best."""


def require_method(method: str | None, operator: store.Location | None) -> None:
    require_choice("method", "operator" if method is None else method, EPISODES)
    if operator is not None and method not in (None, "operator"):
        raise ValueError(f"an operator was given, but the method is {method}")


def require_fit(
    env: Env, params: Params, method: str | None, operator: store.Location | None, episodes: int | None
) -> None:
    """Refuse, before any work, a task that the method cannot act in. It need not be prepared."""
    baselines.trials(env, params)
    if operator is not None or method == "operator":
        operator_for(env, params, operator, "operator", lambda note: None)
    elif method is not None:
        learner(method, env, params, episodes or EPISODES[method])


def usual_episodes(method: str, width: int) -> int:
    """`width` is how many episodes take the time of one."""
    return EPISODES[method] * (width if method in AGENTS and AGENTS[method].updates else 1)


def operator_for(
    env: Env, params: Params, place: store.Location | None, method: str | None, note: Callable[[str], None]
) -> distill.Operator | None:
    """The operator to try, if any. One that is asked for is used whatever its range."""
    name = problems.name_of(env, params)
    if method != "operator" and (method or name not in SHIPPED):
        return None
    operator = operator_at(place if place is not None else name if name in SHIPPED else SHIPPED[0])
    reasons = "; ".join(operator.outside(env, params))
    if method is None:
        return None if reasons else operator
    operator.require_fit(env, params)
    if reasons:
        note(f"The task is outside the operator's range: {reasons}.")
    return operator


def adapted(key: PRNGKeyArray, arena: Arena, operator: distill.Operator, episodes: int) -> Entrant:
    """The operator with so many episodes as its context."""
    operator = operator.replace(context=operator.start())
    returns = []
    for start in jax.random.split(key, (episodes, 1)):
        episode = take(arena.play(start, [operator])[0].episodes, 0)
        operator = operator.replace(context=remember(operator.start(), episode))
        returns.append(episode.total)
    return Entrant("operator", operator, np.array(returns))


def trained(key: PRNGKeyArray, arena: Arena, method: str, episodes: int) -> list[Entrant]:
    """A learner's policy at the end of each equal part of its training, the last first."""
    env, params = arena.env, arena.params
    acts_in, config = learner(method, env, params, episodes)
    config = on_this_device(method, config, acts_in, params)
    checkpoints: dict[int, Controller] = {}

    def keep(done: int, controllers: Controller) -> None:
        part = (done - 1) * CHECKPOINTS // config.episodes
        checkpoints[part] = take(standalone(controllers, env, acts_in, params), 0)

    returns = train_seeds(key, acts_in, params, config, 1, arena.spend, on_stage=keep)[1]
    return [Entrant(method, controller, returns[0]) for controller in reversed(checkpoints.values())]
