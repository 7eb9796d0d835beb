"""What the learners gain, beside their baselines, on the standard grid.

python benchmarks/control.py [learners] [cylinder] [lift_to_drag]      (all by default)
"""

import jax
import numpy as np
from common import mean_and_spread, run_tables, show
from jax.tree_util import Partial

import afcjax
from afcjax import baselines, gradient, ppo, sac
from afcjax.agents import learning
from afcjax.runs import spread

SEEDS = np.arange(100, 106)


def _scored(env, params, controller, seed):
    return afcjax.rollout(jax.random.key(seed), env, params, controller)


def _after_learning(env, params, config, seed):
    """An episode without exploration noise, after learning."""
    learning_key, scoring_key = jax.random.split(jax.random.key(seed))
    controller = learning.train(learning_key, env, params, config).controller
    return afcjax.rollout(scoring_key, env, params, controller)


def baseline_episodes(env, params):
    controllers = baselines.no_control(env, params), baselines.best_constant(jax.random.key(0), env, params).controller
    return [spread(Partial(_scored, env, params, controller), SEEDS) for controller in controllers]


def learners_table(_):
    env, params = afcjax.make("airfoil")
    key, (free, constant) = jax.random.key(0), baseline_episodes(env, params)
    steady = baselines.best_constant(key, env, params).controller
    runs = {"Uncontrolled": free, "Best constant action": constant}
    for name, search in ("Best periodic forcing", baselines.best_periodic), ("Tuned linear law", baselines.best_linear):
        runs[name] = spread(Partial(_scored, env, params, search(key, env, params, constant=steady)), SEEDS)
    configs = {
        "PPO": ppo.Config(episodes=100),
        "SAC": sac.Config(episodes=100),
        "Policy gradient": gradient.Config(episodes=30),
    }
    for name, config in configs.items():
        seeds = SEEDS[:2] if isinstance(config, gradient.Config) else SEEDS
        runs[f"{name}, {config.episodes} episodes"] = spread(Partial(_after_learning, env, params, config), seeds)
    gains = {name: run.total / free.total.mean() - 1 for name, run in runs.items()}
    rows = [
        [name, mean_and_spread(runs[name].total), f"{gain.min():+.0%} to {gain.max():+.0%}"]
        for name, gain in gains.items()
    ]
    show("NACA0012", ["Controller", "Return", "Gain by seed"], rows)


def cylinder_table(_):
    env, params = afcjax.make("cylinder")
    runs = (
        *baseline_episodes(env, params),
        spread(Partial(_after_learning, env, params, ppo.Config(episodes=100)), SEEDS),
    )
    rows, settled = [], slice(env.episode_steps // 2, None)
    for name, episodes in zip(("Uncontrolled", "Best constant", "PPO, 100 episodes"), runs, strict=True):
        cuts = 100 * (1 - episodes.info["cd"] / params.prepared.means["cd"])
        by_seed, lifts = cuts[:, settled].mean(axis=1), abs(episodes.info["cl"][:, settled].mean(axis=1))
        cells = mean_and_spread(by_seed, 1), f"{by_seed.min():.1f}", mean_and_spread(cuts.mean(axis=1), 1)
        rows.append([name, *cells, f"{lifts.mean():.3f}, at most {lifts.max():.3f}"])
    show("The cylinder", ["", "Drag cut, second half, %", "Worst seed", "Whole episode", "|Mean Cl|"], rows)


def lift_to_drag_table(_):
    env, params = afcjax.make("airfoil", reward="lift-to-drag")
    configs = ppo.usual(env, 100), sac.Config(episodes=100)
    learnt = (spread(Partial(_after_learning, env, params, config), SEEDS[:4]) for config in configs)
    runs = *baseline_episodes(env, params), *learnt
    rows = [
        [name, mean_and_spread(episodes.info["cl"].mean(axis=1) / episodes.info["cd"].mean(axis=1), 2)]
        for name, episodes in zip(("Uncontrolled", "Best constant", "PPO", "SAC"), runs, strict=True)
    ]
    show("NACA0012 with the lift-to-drag reward, after 20,000 steps", ["", "Mean Cl over mean Cd"], rows)


if __name__ == "__main__":
    tables = {"learners": learners_table, "cylinder": cylinder_table, "lift_to_drag": lift_to_drag_table}
    run_tables(__doc__, tables)
