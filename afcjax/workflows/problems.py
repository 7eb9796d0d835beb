"""From what a user names to an environment."""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
from jaxtyping import PRNGKeyArray

import afcjax
from afcjax import envs, geometry
from afcjax.envs.airfoil import Section
from afcjax.envs.body import BodyEnv

if TYPE_CHECKING:
    from afcjax.agents.ppo import Config


class Problem(NamedTuple):
    title: str
    env: BodyEnv
    params: Any
    """Unprepared."""


def problem(body: Section, options: dict[str, Any]) -> Problem:
    """The flow past a coordinate file, a NACA name, a section, or "cylinder"."""
    if isinstance(body, str) and body.lower() == "cylinder":
        return Problem("Cylinder", *envs.build("cylinder", **options))
    foil = geometry.load(body)
    return Problem(foil.name, *envs.build("airfoil", airfoil=foil, **options))


def ppo_config(env: envs.Env, episodes: int) -> "Config":
    """PPO's defaults, with as many of their minibatches as divide an episode."""
    config = afcjax.ppo.Config(episodes=episodes)
    config = config.replace(minibatches=math.gcd(config.minibatches, env.episode_steps))
    config.check(env)
    return config


def key_from(seed: int) -> PRNGKeyArray:
    if not 0 <= seed < 2**32:
        raise ValueError(f"seed must lie between 0 and {2**32 - 1}")
    return jax.random.key(seed)
