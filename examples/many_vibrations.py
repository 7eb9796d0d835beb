"""Vortex-induced vibration by the thousand: the uncontrolled amplitude of 4,096 systems, and PPO on a few of them."""

import jax
import numpy as np

import afcjax
from afcjax import baselines, ppo

key = jax.random.key(0)
env, _ = afcjax.make("viv")
tasks = jax.vmap(env.prepare)(env.sample_tasks(key, 4096))

free = jax.vmap(lambda params: afcjax.rollout(key, env, params, baselines.no_control(env, params)))(tasks)
print("Amplitude, in diameters:", np.percentile(abs(free.info["y"]).max(axis=1), [0, 50, 100]).round(2))


def suppression(key, params):
    controller = ppo.train(key, env, params, ppo.Config(episodes=50)).controller
    return env.suppression(params, afcjax.rollout(key, env, params, controller).info)


few = jax.tree.map(lambda leaf: leaf[:8], tasks)
print("Suppression after 50 episodes:", jax.vmap(suppression)(jax.random.split(key, 8), few).round(2))
