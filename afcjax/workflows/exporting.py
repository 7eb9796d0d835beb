"""From a run's controller to a file that runs on NumPy alone."""

import os

import jax
import numpy as np
from jax.tree_util import Partial

from afcjax import distill
from afcjax.agents import Greedy, Policy, baselines
from afcjax.agents.search import returns_of, spread_starts
from afcjax.runs import Progress, counter, folders, silent, store, take
from afcjax.workflows.controllers import load_controller
from afcjax.workflows.problems import key_from, load_problem

_STARTS = 4


def export(
    run: store.Location, out: store.Location, *, seed: int = 0, progress: Progress = silent
) -> dict[str, np.ndarray]:
    """Write the controller of a folder from `control` or `train` as a Python module.

    A learner's network is written as it is. An operator is first compressed into one, on the run's own task.

    Returns:
        If it was compressed, the returns from several starts, as `uncontrolled`, `controlled` and `exported`.
    """
    if os.path.lexists(out):
        raise ValueError(f"{out} already exists; choose another file")
    folders.require_new(out)
    (fitting_key, scoring_key), controller = jax.random.split(key_from(seed)), load_controller(run)
    if isinstance(controller, Policy | Greedy):
        distill.write_numpy(controller, out)
        return {}
    _, env, params = load_problem(run, {})
    advance, params = counter(progress, "Compressing the controller", 1), env.prepare(params)
    env.check(params)
    network = distill.compress(fitting_key, controller, env, params)
    starts = spread_starts(scoring_key, env, params, _STARTS)
    free, controlled = returns_of(starts, env, params, np.array([False, True]), Partial(baselines.Switched, controller))
    exported = returns_of(starts, env, params, take(network, None))[0]
    advance(1)
    distill.write_numpy(network, out)
    return {"uncontrolled": free, "controlled": controlled, "exported": exported}
