"""A corner of the DQN study: classic against Dueling DQN on the synthetic jet. `afcjax study` runs all of it."""

import sys

import jax

import afcjax
from afcjax import baselines, dqn
from afcjax.envs import Discretize

quick = "--quick" in sys.argv
key, episodes = jax.random.key(0), 2 if quick else 200
env, params = afcjax.make("synthetic-jet", preset="feedback", resolution="coarse", episode_steps=3 if quick else 100)
levels = Discretize(env, 21)

print(f"No control: {afcjax.rollout(key, env, params, baselines.no_control(env, params)).total:.1f}")
for name in ["Dueling"] if quick else ["Classic", "Dueling"]:
    controller = dqn.train(key, levels, params, dqn.Config(episodes=episodes, dueling=name == "Dueling")).controller
    print(f"{name} DQN: {afcjax.rollout(key, levels, params, controller).total:.1f}")
