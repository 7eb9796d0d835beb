"""What the learners gain, beside their baselines, on the standard grid.

    python benchmarks/control.py [operator] [ppo] [cylinder] [--sections FILE ...]      (all three by default)

The operator's table uses NACA sections that it was not trained on, and any files given.
"""

import argparse
from pathlib import Path

import jax
import numpy as np
from common import hardware, show
from jax.tree_util import Partial

import afcjax
from afcjax import baselines, distill, ppo
from afcjax.runs import spread

SEEDS = np.arange(100, 106)
SECTIONS = ["NACA0012", "NACA4412", "NACA23015"]


def mean_and_spread(values, digits=0):
    return f"{np.mean(values):.{digits}f} ± {np.std(values, ddof=1):.{digits}f}"


def _scored(env, params, controller, seed):
    return afcjax.rollout(jax.random.key(seed), env, params, controller)


def _in_context(env, params, operator, seed):
    return distill.evaluate(jax.random.key(seed), operator, env, params, episodes=3).returns


def _after_ppo(env, params, seed):
    """An episode without exploration noise, after 100 of learning."""
    learning_key, scoring_key = jax.random.split(jax.random.key(seed))
    controller = ppo.train(learning_key, env, params, ppo.Config(episodes=100)).controller
    return afcjax.rollout(scoring_key, env, params, controller)


def baseline_episodes(env, params):
    controllers = baselines.no_control(env, params), baselines.best_constant(jax.random.key(0), env, params).controller
    return [spread(Partial(_scored, env, params, controller), SEEDS) for controller in controllers]


def operator_table(files):
    operator, rows = distill.pretrained("airfoil"), []
    for section in SECTIONS + files:
        env, params = afcjax.make("airfoil", airfoil=section)
        free, constant = (episodes.total for episodes in baseline_episodes(env, params))
        first, _, third = spread(Partial(_in_context, env, params, operator), SEEDS).T
        name = Path(section).stem + (" (outside its range)" if operator.outside(env, params) else "")
        rows.append(
            [name, *map(mean_and_spread, (free, constant, first, third)), f"{third.mean() / free.mean() - 1:+.0%}"]
        )
    show("The shipped operator", ["Section", "Uncontrolled", "Best constant", "Episode 1", "Episode 3", "Gain"], rows)


def ppo_table(_):
    env, params = afcjax.make("airfoil")
    free, constant = (episodes.total for episodes in baseline_episodes(env, params))
    learnt = spread(Partial(_after_ppo, env, params), SEEDS).total
    gains = " ".join(f"{gain:+.0%}" for gain in learnt / free.mean() - 1)
    rows = [[*map(mean_and_spread, (free, constant, learnt)), gains]]
    show("PPO on NACA0012", ["Uncontrolled", "Best constant", "After 100 episodes", "Gain by seed"], rows)


def cylinder_table(_):
    env, params = afcjax.make("cylinder")
    runs = *baseline_episodes(env, params), spread(Partial(_after_ppo, env, params), SEEDS)
    rows, settled = [], slice(env.episode_steps // 2, None)
    for name, episodes in zip(("Uncontrolled", "Best constant", "PPO, 100 episodes"), runs, strict=True):
        cuts = 100 * (1 - episodes.info["cd"] / params.prepared.drag)
        by_seed, lifts = cuts[:, settled].mean(axis=1), abs(episodes.info["cl"][:, settled].mean(axis=1))
        cells = mean_and_spread(by_seed, 1), f"{by_seed.min():.1f}", mean_and_spread(cuts.mean(axis=1), 1)
        rows.append([name, *cells, f"{lifts.mean():.3f}, at most {lifts.max():.3f}"])
    show("The cylinder", ["", "Drag cut, second half, %", "Worst seed", "Whole episode", "|Mean Cl|"], rows)


if __name__ == "__main__":
    tables = {"operator": operator_table, "ppo": ppo_table, "cylinder": cylinder_table}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    parser.add_argument("--sections", nargs="+", default=[])
    options = parser.parse_args()
    afcjax.use_all_cores()
    print(hardware())
    for name in options.tables:
        tables[name](options.sections)
