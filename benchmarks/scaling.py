"""How long jobs scale with cores and size, and the throughput of all the cores.

    python benchmarks/scaling.py [cores] [size] [throughput]

For a GPU or TPU, see accelerator.py.
"""

import tempfile
import threading
import time
from pathlib import Path

import jax
import numpy as np
from common import isolated, run_tables, show, timed
from jax.tree_util import Partial

import afcjax
from afcjax import distill, ppo, workflows
from afcjax.agents import Constant
from afcjax.runs import round_size, spread, take

MEMORY = 2.0
JOBS = [("viv", 64, 30), ("viv", 128, 100), ("airfoil", 2, 8), ("airfoil", 2, 50)]
"""Each problem, with its tasks and episodes."""


def _warm_collect(name, tasks, episodes):
    """Seconds once compiled, with the storing."""
    with tempfile.TemporaryDirectory() as folder:
        runs = (Path(folder) / str(number) for number in range(9))
        return timed(lambda: workflows.collect(name, next(runs), tasks=tasks, episodes=episodes), 3)


def cores(_):
    rows = []
    for job in JOBS:
        one, two = (isolated(count, _warm_collect, *job) for count in (1, 2))
        rows.append(
            [
                "{}, {} × {}".format(*job),
                *(f"{own[0]:.2f} ± {own[1] / 2:.2f}" for own in (one, two)),
                f"{one[0] / two[0]:.2f}×",
            ]
        )
    show("Seconds for collect, once compiled", ["Tasks × episodes", "One core", "Two cores", "Ratio"], rows)


def _own_megabytes():
    """Pages of files that are mapped, which the system takes back at will, are left out."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def _measured(function, *arguments, **options):
    peaks, ended = [], threading.Event()

    def watch():
        while not ended.wait(0.02):
            peaks.append(_own_megabytes())

    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    function(*arguments, **options)
    ended.set()
    return time.perf_counter() - began, max(peaks)


def _collect_and_distill(tasks, episodes):
    with tempfile.TemporaryDirectory() as folder:
        histories, model = Path(folder) / "histories", {"labels": "history", "updates": 40, "rounds": 1, "layers": 1}
        collected = _measured(workflows.collect, "viv", histories, tasks=tasks, episodes=episodes, memory=MEMORY)
        return *collected, *_measured(workflows.distill, histories, Path(folder) / "operator", memory=MEMORY, **model)


def size(_):
    rows = [
        [f"{tasks} × {episodes}", *(f"{value:.0f}" for value in isolated(2, _collect_and_distill, tasks, episodes))]
        for tasks, episodes in ((32, 100), (320, 100), (32, 1000))
    ]
    header = ["Tasks × episodes", "collect, s", "Peak MB", "distill, s", "Peak MB"]
    show(f"On viv, from a cold start, with a budget of {MEMORY:g} GB", header, rows)


def _episode(env, task):
    return afcjax.rollout(jax.random.key(0), env, task, Constant(jax.numpy.array([-1.0, 0.0, 1.0]))).total


def throughput(_):
    env, count = afcjax.envs.build("airfoil")[0], round_size()
    distinct = distill.prepare_all(env, env.sample_tasks(jax.random.key(0), min(count, 16)))
    tasks = jax.device_put(take(distinct, np.arange(count) % 16))
    seconds = timed(lambda: spread(Partial(_episode, env), tasks), 3)
    rows = [
        [
            f"Standard airfoil episodes, {count} at once",
            f"{count / seconds[0]:,.1f}",
            f"{seconds[1] / seconds[0] / 2:.0%}",
        ]
    ]

    (env, params), config = afcjax.make("viv"), ppo.Config(episodes=1)
    keys, train = jax.random.split(jax.random.key(0), 4096), jax.jit(jax.vmap(ppo.train, (0, None, None, None)))
    seconds = timed(lambda: train(keys, env, params, config).returns, 3)
    steps = len(keys) * config.episodes * env.episode_steps
    rows.append(["PPO steps, 4,096 agents on viv", f"{steps / seconds[0]:,.0f}", f"{seconds[1] / seconds[0] / 2:.0%}"])
    show("Throughput", ["", "A second", "±"], rows)


if __name__ == "__main__":
    run_tables(__doc__, {"cores": cores, "size": size, "throughput": throughput})
