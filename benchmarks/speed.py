"""The time of an airfoil episode through each way of calling it, and the memory of long runs and gradients.

    python benchmarks/speed.py [--baseline conformal_solver.py] [--resolutions coarse standard fine]

Each measurement runs in a process of its own, held to its cores where the system allows. Run nothing else meanwhile.
"""

import argparse
import dataclasses
import resource
import runpy
import sys
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from common import hardware, isolated, show, timed
from jax.tree_util import Partial

import afcjax
from afcjax.agents import Controller
from afcjax.envs import build
from afcjax.runs import spread, take

STEPS = 200


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def sections(resolution, count):
    """Different airfoils, barely developed: the cost of a step does not depend on the flow."""
    env = build("airfoil", resolution=resolution)[0]
    env = dataclasses.replace(env, solver=dataclasses.replace(env.solver, development_steps=3))
    return env, jax.vmap(env.prepare)(env.sample_tasks(jax.random.key(0), count))


def actions(steps):
    return jax.random.uniform(jax.random.key(1), (steps, 3), minval=-1, maxval=1)


@jax.jit
def scanned(env, params, state, actions):
    def step(state, action):
        after = env.step(jax.random.key(0), state, action, params)
        return after.state, (after.observation, after.reward)

    return jax.lax.scan(step, state, actions)


def episode_times(resolution):
    """Seconds an episode, their range, and seconds to compile, by way of calling."""
    key, results = jax.random.key(0), {}
    env, tasks = sections(resolution, 256)
    states = jax.vmap(env.reset, (None, 0))(key, tasks)[1]
    params, start, whole = take(tasks, 0), take(states, 0), actions(STEPS)
    listed = list(np.asarray(whole))

    def looped():
        state = start
        for action in listed:
            observation, state, *_ = env.step(key, state, action, params)
            np.asarray(observation)
        return state

    results["Python loop"] = timed(looped, 3)
    results["scan"] = timed(lambda: scanned(env, params, start, whole), 3)
    batched = jax.jit(jax.vmap(scanned, (None, 0, 0, None)))
    for count in 1, 8, 256:
        # Large batches run part of an episode, which keeps the benchmark to minutes.
        steps, some = max(4, STEPS // count), take((tasks, states), slice(count))
        share = STEPS / steps / count
        results[f"vmap over {count}"] = timed(Partial(batched, env, *some, whole[:steps]), 3) * [share, share, 1]
    return results


def baseline_times(path, resolution):
    module = runpy.run_path(path)
    state, run = module["solver"](module["conformal_map"](module["naca"](0, 0.4, 0.12)), **module["GRIDS"][resolution])
    # Its fine grid takes most of a minute an episode, so a tenth of one is timed.
    steps = STEPS // 10 if resolution == "fine" else STEPS
    return timed(lambda: run(state, jnp.zeros((steps, 3))), 3) * [STEPS / steps, STEPS / steps, 1]


class Schedule(Controller):
    actions: jax.Array

    def act(self, key, memory, percept):
        return self.actions[percept.step], memory


def scheduled_return(env, actions, params):
    return afcjax.rollout(jax.random.key(0), env, params, Schedule(actions)).total


def spread_time():
    env, tasks = sections("standard", 16)
    return timed(lambda: spread(Partial(scheduled_return, env, actions(STEPS)), tasks), 3) / [16, 16, 1]


def gradient_cost():
    env, tasks = sections("standard", 1)
    gradient = jax.jit(jax.grad(scheduled_return, argnums=1))
    task = take(tasks, 0)
    seconds, plain = (
        timed(partial(each, env, actions(STEPS), task))[0] for each in (gradient, jax.jit(scheduled_return))
    )
    return seconds, seconds / plain, peak_megabytes()


def long_run_memory():
    """Peak memory after one and after twenty fine episodes in a user's own loop."""
    env, tasks = sections("fine", 1)
    params, peaks = take(tasks, 0), []
    state = env.reset(jax.random.key(0), params)[1]
    run = jax.jit(
        lambda state, n: jax.lax.fori_loop(0, n, lambda _, s: scanned(env, params, s, actions(STEPS))[0], state)
    )
    for episodes in 1, 20:
        jax.block_until_ready(run(state, episodes))
        peaks.append(peak_megabytes())
    return peaks


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", help="the path of the second-order solver to compare with")
    parser.add_argument("--resolutions", nargs="+", default=["coarse", "standard", "fine"])
    options = parser.parse_args()
    print(hardware())
    rows = []
    for resolution in options.resolutions:
        times = isolated(1, episode_times, resolution)
        if options.baseline:
            times["baseline"] = isolated(1, baseline_times, options.baseline, resolution)
        for way, (median, spread_, compiling) in times.items():
            ratio = f"{times['baseline'][0] / median:.1f}×" if options.baseline else ""
            rows.append([resolution, way, f"{median:.3f} ± {spread_ / 2:.3f}", f"{compiling:.1f}", ratio])
    show("One core", ["Grid", "Called by", "Seconds an episode", "Compile, s", "Against the baseline"], rows)

    one, two = (isolated(cores, spread_time)[0] for cores in (1, 2))
    seconds, episodes, megabytes = isolated(1, gradient_cost)
    rows = [
        ["16 standard episodes, two cores against one", f"{one / two:.2f}×"],
        ["Gradient through a standard episode", f"{seconds:.2f} s, or {episodes:.1f} episodes; {megabytes:.0f} MB"],
    ]
    if "fine" in options.resolutions:
        rows.append(
            ["Peak memory after 1 and 20 fine episodes", "{:.0f} and {:.0f} MB".format(*isolated(2, long_run_memory))]
        )
    show("Cores and memory", ["What", "Measured"], rows)


if __name__ == "__main__":
    main()
