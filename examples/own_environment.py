"""The three stages on your own environment: a mass to be held at rest by a thruster of unknown strength and sign."""

import sys
from dataclasses import dataclass

import jax
import jax.numpy as jnp

import afcjax
from afcjax import baselines, distill, ppo
from afcjax.envs import Box, Env, Step


@dataclass(frozen=True, kw_only=True)
class Drifting(Env):
    """Its params are the thruster's gain."""

    cheap: bool = True

    def reset(self, key, params):
        velocity = jax.random.uniform(key, (1,), minval=-1, maxval=1)
        return velocity, (velocity, jnp.zeros((), int))

    def step(self, key, state, action, params):
        velocity, step = state[0] + 0.3 * params * action + 0.05 * jax.random.normal(key, (1,)), state[1] + 1
        return Step(velocity, (velocity, step), -abs(velocity[0]), jnp.array(False), step >= self.episode_steps, {})

    def action_space(self, params):
        return Box(-1.0, 1.0, (1,))

    def observation_space(self, params):
        return Box(-jnp.inf, jnp.inf, (1,))

    def describe(self, params):
        return {"gain": params}


quick = "--quick" in sys.argv
key, env = jax.random.key(0), Drifting(episode_steps=20)
gains = jax.random.permutation(key, jnp.linspace(0.5, 1.5, 16))

histories = distill.collect(key, env, gains, ppo.Config(episodes=2 if quick else 100, hidden=(16,)))
model = distill.Architecture(width=16, layers=1, heads=2, context=20)
config = distill.Config(model, labels="final", updates=2 if quick else 1500, rounds=1 if quick else 3)
operator = distill.train(key, histories, env, config)

reversed_thruster = jnp.array(-0.8)
print(
    "Without control:", afcjax.rollout(key, env, reversed_thruster, baselines.no_control(env, reversed_thruster)).total
)
print("In context, by episode:", distill.evaluate(key, operator, env, reversed_thruster, episodes=3).returns)
