"""What each learner does on the wake oscillator in 300 episodes, and what collecting costs.

    python benchmarks/viv.py [nominal] [family] [collect]      (the first two by default)

`collect` runs 4,096 tasks, and needs 9 GB of temporary disk space.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
from common import mean_and_spread, run_tables, show
from jax.tree_util import Partial

import afcjax
from afcjax import baselines, distill, dqn, gradient, ppo, sac
from afcjax.agents import learning
from afcjax.envs import Discretize
from afcjax.runs import spread

EPISODES, SEEDS, STARTS = 300, np.arange(100, 108), 64
CONTINUOUS = {"PPO": ppo.Config, "SAC": sac.Config, "Policy gradient": gradient.Config}
DQNS = {
    f"{name}, {targets} targets": dqn.Config(episodes=EPISODES, targets=targets, **variant)
    for name, variant in {
        "DQN": {},
        "Double DQN": {"double": True},
        "Dueling DQN": {"dueling": True},
        "Double Dueling DQN": {"double": True, "dueling": True},
    }.items()
    for targets in ("soft", "hard")
}


def _score(env, acts_in, params, controller):
    """The mean return over the same start phases, and the least suppression among them."""
    keys = jax.random.split(jax.random.key(1), STARTS)
    episodes = jax.vmap(lambda key: afcjax.rollout(key, acts_in, params, controller))(keys)
    return episodes.total.mean(), jax.vmap(env.suppression, (None, 0))(params, episodes.info).min()


def _learn_and_score(env, acts_in, config, item):
    seed, params = item[0], env.prepare(item[1])
    return _score(env, acts_in, params, learning.train(jax.random.key(seed), acts_in, params, config).controller)


def learnt(env, config, seeds, tasks):
    acts_in = Discretize(env, 9) if isinstance(config, dqn.Config) else env
    return spread(Partial(_learn_and_score, env, acts_in, config), (seeds, tasks), width=env.batch_width)


def nominal(_):
    env, params = afcjax.make("viv")
    searches = {
        "Uncontrolled": lambda _: baselines.no_control(env, params),
        "Best constant action": lambda key: baselines.best_constant(key, env, params).controller,
        "Best periodic forcing": lambda key: baselines.best_periodic(key, env, params),
        "Tuned linear law": lambda key: baselines.best_linear(key, env, params),
    }
    scores = {
        name: np.transpose([jax.jit(_score)(env, env, params, search(jax.random.key(seed))) for seed in SEEDS])
        for name, search in searches.items()
    }
    tasks = afcjax.envs.stack_tasks(len(SEEDS) * [env.task()])
    for name, config in ({name: kind(episodes=EPISODES) for name, kind in CONTINUOUS.items()} | DQNS).items():
        scores[name] = learnt(env, config, SEEDS, tasks)
    rows = [[name, mean_and_spread(returns, 2), f"{cuts.min():.1%}"] for name, (returns, cuts) in scores.items()]
    show(f"The nominal task, {len(SEEDS)} seeds", ["Controller", "Return", "Least suppression"], rows)


def _uncontrolled(env, task):
    params = env.prepare(task)
    return _score(env, env, params, baselines.no_control(env, params))


def family(_):
    env, count = afcjax.make("viv")[0], 128
    tasks = env.sample_tasks(jax.random.key(100), count)
    scores = {"Uncontrolled": spread(Partial(_uncontrolled, env), tasks, width=env.batch_width)}
    for name, kind in CONTINUOUS.items():
        scores[name] = learnt(env, kind(episodes=EPISODES), 1000 + np.arange(count), tasks)
    rows = [
        [name, mean_and_spread(returns, 1), f"{np.sum(cuts > 0.9)} of {count}", f"{cuts.min():.1%}"]
        for name, (returns, cuts) in scores.items()
    ]
    show("Sampled tasks", ["Controller", "Return", "Suppressed by over 90%", "Least suppression"], rows)


def collect(_):
    with tempfile.TemporaryDirectory() as folder:
        began, command = time.perf_counter(), ["collect", "viv", "--tasks", "4096", "--episodes", str(EPISODES)]
        subprocess.run([sys.executable, "-m", "afcjax", *command, "--out", folder], check=True)
        minutes, peak = (time.perf_counter() - began) / 60, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
        size = sum(file.stat().st_size for file in Path(folder).rglob("*"))
        last = mean_and_spread(distill.load_histories(folder).returns[:, -1], 1)
    rows = [[f"{minutes:.1f}", f"{peak / 1e6:.2f}", f"{size / 1e9:.1f}", last]]
    show(f"afcjax {' '.join(command)}", ["Minutes", "Peak memory, GB", "Disk, GB", "Last return"], rows)


if __name__ == "__main__":
    tables = {"nominal": nominal, "family": family, "collect": collect}
    run_tables(__doc__, tables, ["nominal", "family"])
