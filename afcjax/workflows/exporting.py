"""From a run's controller to a file that runs on NumPy alone."""

import os
from typing import Any

import jax
import numpy as np

from afcjax import distill
from afcjax.agents import Constant, Greedy, Mlp, Moments, Periodic, Policy, Residual, baselines
from afcjax.core.evaluation import evaluate
from afcjax.envs import Discrete, Env, Params
from afcjax.runs import Progress, counter, folders, silent, store
from afcjax.workflows.controllers import controller_for_seed
from afcjax.workflows.problems import Source, key_from, problem_of


def export(
    run: store.Location,
    out: store.Location,
    *,
    problem: Source | None = None,
    seed: int = 0,
    progress: Progress = silent,
    **options: Any,
) -> dict[str, np.ndarray]:
    """Write the controller of a folder from `control` or `train` as a Python module.

    A network, forcing with feedback or open-loop forcing is written as it is. An operator is first compressed into a
    network, on the run's own task.

    Args:
        run: The folder.
        out: A new Python file.
        problem: As for `replay`, if the run was on your own class.
        seed: Which of `train`'s controllers to write, counted from zero. It also seeds the compression.
        options: As for `replay`: any that held your own function.

    Returns:
        If it was compressed, the returns from several starts, as `uncontrolled`, `controlled` and `exported`.
    """
    if os.path.lexists(out):
        raise ValueError(f"{out} already exists; choose another file")
    folders.require_new(out)
    fitting_key, scoring_key = jax.random.split(key_from(seed))
    controller = controller_for_seed(run, seed)
    if isinstance(controller, Policy | Greedy | Residual):
        distill.write_numpy(controller, out)
        return {}
    _, env, params = problem_of(run, problem, options)
    if isinstance(controller, Constant):
        distill.write_numpy(_as_network(controller, env, params), out)
        return {}
    if isinstance(controller, Periodic):
        (sensors,) = env.observation_space(params).shape
        silent_feedback = Residual.silent(fitting_key, sensors, env.action_space(params))
        distill.write_numpy(silent_feedback.replace(forcing=controller), out)
        return {}
    advance = counter(progress, "Compressing the controller", 1)
    params = env.prepare(params)
    env.check(params)
    network = distill.compress(fitting_key, controller, env, params)
    rivals = {"uncontrolled": baselines.no_control(env, params), "controlled": controller, "exported": network}
    scores = evaluate(scoring_key, env, params, rivals)
    advance(1)
    distill.write_numpy(network, out)
    return {role: score.returns for role, score in scores.items()}


def _as_network(constant: Constant, env: Env, params: Params) -> Policy | Greedy:
    """One layer that ignores the readings."""
    sensors = env.observation_space(params).shape
    space = env.action_space(params)
    is_discrete = isinstance(space, Discrete)
    bias = np.arange(space.n) == constant.action if is_discrete else constant.action
    layer = {"kernel": np.zeros((*sensors, len(bias))), "bias": np.asarray(bias, float)}
    network = {"params": {"Dense_0": layer}}, Moments.empty(sensors), Mlp((), len(bias))
    return Greedy(*network) if is_discrete else Policy(*network, space)
