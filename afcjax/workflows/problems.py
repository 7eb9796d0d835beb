"""From what a user names to an environment."""

from typing import Any, NamedTuple

import jax
from jaxtyping import PRNGKeyArray

from afcjax import envs, geometry
from afcjax.envs.airfoil import Section
from afcjax.envs.body import BodyEnv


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


def key_from(seed: int) -> PRNGKeyArray:
    if not 0 <= seed < 2**32:
        raise ValueError(f"seed must lie between 0 and {2**32 - 1}")
    return jax.random.key(seed)
