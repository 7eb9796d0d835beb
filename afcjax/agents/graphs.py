"""A network's arithmetic as JSON, so that a stored controller needs none of its author's code.

A graph is a list of [operation, places of its operands, options]. Replaying one calls only the functions listed here.
Unlike a `jax.export`, it runs on any device and version of JAX, under `vmap` and `grad`.
"""

import json
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Literal
from jaxtyping import Array

_ELEMENTWISE = (
    "abs add atan atan2 ceil clamp cos cosh div eq erf erfc exp expm1 floor ge gt is_finite le log log1p "
    "logistic lt max min mul ne neg pow rem rsqrt select_n sign sin sinh sqrt square stop_gradient sub tan tanh"
)
_OPTIONS = dict.fromkeys([*_ELEMENTWISE.split(), "and", "or", "not", "copy"], "") | {
    "broadcast_in_dim": "shape broadcast_dimensions",
    "concatenate": "dimension",
    "conv_general_dilated": "window_strides padding lhs_dilation rhs_dilation dimension_numbers feature_group_count",
    "convert_element_type": "new_dtype",
    "cumsum": "axis reverse",
    "dot_general": "dimension_numbers",
    "dynamic_slice": "slice_sizes",
    "gather": "dimension_numbers slice_sizes",
    "integer_pow": "y",
    "iota": "dtype shape dimension",
    "pad": "padding_config",
    "reduce_max": "axes",
    "reduce_min": "axes",
    "reduce_sum": "axes",
    "reshape": "new_sizes dimensions",
    "rev": "dimensions",
    "slice": "start_indices limit_indices strides",
    "split": "sizes axis",
    "squeeze": "dimensions",
    "stack": "axis",
    "tile": "reps",
    "transpose": "permutation",
    "unstack": "axis",
}
"""The operations that can be stored, with the options that each keeps."""
_UNLIKE_LAX: dict[str, Callable[..., Any]] = {
    "and": lax.bitwise_and,
    "or": lax.bitwise_or,
    "not": lax.bitwise_not,
    "concatenate": lambda *parts, dimension: lax.concatenate(parts, dimension),
    "constant": lambda values, dtype: jnp.array(values, dtype),
    "conv_general_dilated": lambda inputs, kernel, dimension_numbers, **options: lax.conv_general_dilated(
        inputs, kernel, dimension_numbers=lax.ConvDimensionNumbers(*dimension_numbers), **options
    ),
    "copy": jnp.copy,
    "dynamic_slice": lambda operand, *starts, slice_sizes: lax.dynamic_slice(operand, starts, slice_sizes),
    "gather": lambda operand, indices, dimension_numbers, slice_sizes: lax.gather(
        operand, indices, lax.GatherDimensionNumbers(*dimension_numbers), slice_sizes, mode="clip"
    ),
    "iota": lax.broadcasted_iota,
    "results": lambda *results: list(results),
    "stack": lambda *parts, axis: jnp.stack(parts, axis),
    "tile": jnp.tile,
    "unstack": jnp.unstack,
}
_CALLS = "jit", "closed_call", "checkpoint", "remat2", "custom_jvp_call", "custom_vjp_call"


def _needed(jaxpr: Any) -> list[Any]:
    """The equations that its results depend on. A cell splits a key that it then does not use, for one."""
    wanted = set(map(id, jaxpr.outvars))
    equations = []
    for equation in reversed(jaxpr.eqns):
        if wanted.intersection(map(id, equation.outvars)):
            wanted.update(map(id, equation.invars))
            equations.append(equation)
    return equations[::-1]


def record(function: Callable[..., Any], *arguments: Any) -> str:
    """The graph from the leaves of these arguments to those of the function's result.

    Raises:
        NotImplementedError: Naming an operation that cannot be stored.
    """
    traced = jax.make_jaxpr(function)(*arguments)
    graph: list[Any] = []
    places = len(traced.in_avals)

    def add(name: str, operands: list[int], options: dict[str, Any], results: int = 1) -> list[int]:
        nonlocal places
        graph.append([name, operands, options])
        places += results
        return list(range(places - results, places))

    def constant(value: Any, dtype: Any) -> int:
        return add("constant", [], {"values": np.asarray(value, dtype), "dtype": dtype})[0]

    def inline(called: Any, operands: list[int]) -> list[int]:
        jaxpr = getattr(called, "jaxpr", called)
        known = dict(zip(jaxpr.invars, operands, strict=True))
        for variable, value in zip(jaxpr.constvars, getattr(called, "consts", ()), strict=True):
            known[variable] = constant(value, variable.aval.dtype)

        def place(atom: Any) -> int:
            aval = atom.aval
            return constant(atom.val, aval.dtype) if isinstance(atom, Literal) else known[atom]

        for equation in _needed(jaxpr):
            name = equation.primitive.name
            inputs = list(map(place, equation.invars))
            if name in _CALLS:
                results = inline(equation.params.get("jaxpr") or equation.params["call_jaxpr"], inputs)
            elif name in _OPTIONS:
                options = {option: equation.params[option] for option in _OPTIONS[name].split()}
                results = add(name, inputs, options, len(equation.outvars))
            else:
                raise NotImplementedError(name)
            known.update(zip(equation.outvars, results, strict=True))
        return list(map(place, jaxpr.outvars))

    add("results", inline(traced, list(range(places))), {})
    return json.dumps(graph, default=lambda value: value.name if isinstance(value, np.dtype) else value.tolist())


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def replay(graph: str, inputs: Sequence[Array]) -> list[Array]:
    """What the recorded function gives for these leaves."""
    values = list(inputs)
    for name, operands, options in json.loads(graph):
        if name not in _OPTIONS and name not in _UNLIKE_LAX:
            raise ValueError(f"the stored network has the unknown operation {name!r}")
        function = _UNLIKE_LAX.get(name) or getattr(lax, name)
        options = {option: _as_tuples(value) for option, value in options.items()}
        results = jax.tree.leaves(function(*(values[place] for place in operands), **options))
        values += results
    return results
