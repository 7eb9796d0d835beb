"""How costly an episode is, from its operations. Unlike a timing, the answer is the same on every run and host."""

import math
from typing import Any

import jax
from jax.extend.core import Jaxpr, jaxprs_in_params

from afcjax.batching import calls_host
from afcjax.core.env import Env, Params

_REFERENCE = 5.53e9
"""The operations in an episode of the default airfoil."""
_OVERHEAD = 40
"""Of any operation, however few its entries."""
_PRODUCT_SPEED = 2
"""A matrix product does this many multiply-adds in the time of one entry of another operation."""
_OPEN_LOOP_TRIPS = 20
HOST_EPISODE = 100.0
_FREE = "slice", "reshape", "broadcast_in_dim", "squeeze", "convert_element_type"


def episode_cost(env: Env, params: Params) -> float:
    """Roughly, in episodes of the default airfoil. One that runs on the host, as OpenFOAM does, counts as 100."""

    def step(key: Any, params: Params, state: Any) -> Any:
        return env.step(key, state, env.action_space(params).sample(key), params)

    key = jax.random.key(0)
    arguments = key, params, jax.eval_shape(env.reset, key, params)[1]
    if calls_host(step, *arguments):
        return HOST_EPISODE
    return env.episode_steps * _operations(jax.make_jaxpr(step)(*arguments).jaxpr) / _REFERENCE


def _operations(jaxpr: Jaxpr) -> float:
    return sum(map(_of_equation, jaxpr.eqns))


def _of_equation(equation: Any) -> float:
    name = equation.primitive.name
    if name == "custom_linear_solve":
        return _operations(equation.params["jaxprs"].solve.jaxpr)
    if inner := list(map(_operations, jaxprs_in_params(equation.params))):
        if name == "cond":
            # Of the forms for several platforms, a CPU's comes first.
            return inner[0] if equation.params.get("branches_platforms") else max(inner)
        return sum(inner) * (_OPEN_LOOP_TRIPS if name == "while" else equation.params.get("length", 1))
    if name in _FREE:
        return 0
    entries = max((math.prod(getattr(each.aval, "shape", ())) for each in equation.outvars), default=0)
    if name == "dot_general":
        summed = equation.params["dimension_numbers"][0][0]
        entries *= math.prod(equation.invars[0].aval.shape[axis] for axis in summed) / _PRODUCT_SPEED
    return entries + _OVERHEAD
