"""From a run's controller to a file that runs on NumPy alone."""

import os

import jax
import numpy as np
from jax.tree_util import Partial

from afcjax import distill
from afcjax.agents import Constant, Greedy, Mlp, Moments, Policy, baselines
from afcjax.agents.search import returns_of, spread_starts
from afcjax.envs import Env, Params
from afcjax.runs import Progress, counter, folders, silent, store, take
from afcjax.workflows.controllers import controller_for_seed
from afcjax.workflows.problems import key_from, load_problem

_STARTS = 4


def export(
    run: store.Location, out: store.Location, *, seed: int = 0, progress: Progress = silent
) -> dict[str, np.ndarray]:
    """Write the controller of a folder from `control` or `train` as a Python module.

    A learner's network or a constant action is written as it is. An operator is first compressed into a network, on
    the run's own task.

    Args:
        run: The folder.
        out: A new Python file.
        seed: Which of `train`'s controllers to write, counted from zero. It also seeds the compression.

    Returns:
        If it was compressed, the returns from several starts, as `uncontrolled`, `controlled` and `exported`.
    """
    if os.path.lexists(out):
        raise ValueError(f"{out} already exists; choose another file")
    folders.require_new(out)
    fitting_key, scoring_key = jax.random.split(key_from(seed))
    controller = controller_for_seed(run, seed)
    if isinstance(controller, Policy | Greedy):
        distill.write_numpy(controller, out)
        return {}
    _, env, params = load_problem(run, {})
    if isinstance(controller, Constant):
        distill.write_numpy(_as_network(controller, env, params), out)
        return {}
    advance, params = counter(progress, "Compressing the controller", 1), env.prepare(params)
    env.check(params)
    network = distill.compress(fitting_key, controller, env, params)
    starts = spread_starts(scoring_key, env, params, _STARTS)
    free, controlled = returns_of(starts, env, params, np.array([False, True]), Partial(baselines.Switched, controller))
    exported = returns_of(starts, env, params, take(network, None))[0]
    advance(1)
    distill.write_numpy(network, out)
    return {"uncontrolled": free, "controlled": controlled, "exported": exported}


def _as_network(constant: Constant, env: Env, params: Params) -> Policy:
    """One layer that ignores the readings."""
    sensors, space = env.observation_space(params).shape, env.action_space(params)
    layer = {"kernel": np.zeros((*sensors, *space.shape)), "bias": constant.action}
    return Policy({"params": {"Dense_0": layer}}, Moments.empty(sensors), Mlp((), *space.shape), space)
