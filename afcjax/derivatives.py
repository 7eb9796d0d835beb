"""Derivatives that are not JAX's own for a function: those of another form of it, or an adjoint written by hand."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.ad_checkpoint import checkpoint_name
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

Result = TypeVar("Result")
Leaves = Sequence[Any]

_KEPT = "kept for the adjoint"


def checkpointed(function: Callable[..., Result]) -> Callable[..., Result]:
    """The same function, which keeps for a gradient only its inputs and what was marked by `kept`."""
    return jax.checkpoint(function, prevent_cse=False, policy=jax.checkpoint_policies.save_only_these_names(_KEPT))


def kept(tree: Result) -> Result:
    """The same values, which a `checkpointed` function stores instead of computing them again."""
    return jax.tree.map(lambda leaf: checkpoint_name(leaf, _KEPT), tree)


def faded(tree: Result, factor: Any) -> Result:
    """The same values, whose derivatives are scaled by the factor."""
    return jax.tree.map(lambda leaf: _faded(leaf, factor) if jnp.issubdtype(leaf.dtype, jnp.inexact) else leaf, tree)


@jax.custom_jvp
def _faded(value: Any, factor: Any) -> Any:
    return value


_faded.defjvps(lambda tangent, _, value, factor: factor * tangent, None)


def _jvp(function: Callable[..., Result], primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Result, Result]:
    """`jax.jvp`, which leaves out the arguments whose tangents are symbolic zeros."""
    leaves, structure = jax.tree.flatten(primals)
    moving = {place: leaf for place, leaf in enumerate(jax.tree.leaves(tangents)) if not isinstance(leaf, SymbolicZero)}

    def of_moving(values: dict[int, Any]) -> Result:
        return function(*jax.tree.unflatten(structure, [values.get(*item) for item in enumerate(leaves)]))

    return jax.jvp(of_moving, [{place: leaves[place] for place in moving}], [moving])


def with_derivatives_of(plain: Callable[..., Result], fast: Callable[..., Result]) -> Callable[..., Result]:
    """A faster form of a function, with the plain one's derivatives. JAX cannot transpose a batching rule or kernel."""
    function = jax.custom_jvp(fast)
    function.defjvp(partial(_jvp, plain), symbolic_zeros=True)
    return function


def with_adjoint(
    function: Callable[[Any, Any], Result],
    forward: Callable[[Any, Any], tuple[Result, Any]],
    adjoint: Callable[[Any, Any, Any, Result], Any],
) -> Callable[[Any, Any], Result]:
    """`function(constants, inputs)` with a reverse rule of its own. Unlike `custom_vjp`, it keeps the forward mode.

    A derivative with respect to the constants is JAX's. None of the three functions may close over a traced value.

    Args:
        forward: Gives the function's result, and residuals.
        adjoint: From the constants, inputs, residuals and the result's cotangent to the inputs' cotangent.
    """

    def rule(primals: tuple[Any, Any], tangents: tuple[Any, Any]) -> tuple[Result, Result]:
        if not all(isinstance(leaf, SymbolicZero) for leaf in jax.tree.leaves(tangents[0])):
            return _jvp(function, primals, tangents)
        result, residuals = forward(*primals)
        known, structure = jax.tree.flatten((*primals, residuals))
        outputs, result_structure = jax.tree.flatten(result)
        input_structure = jax.tree.structure(primals[1])

        def linear(known: Leaves, tangents: Leaves) -> Leaves:
            constants, inputs, _ = jax.tree.unflatten(structure, known)
            tangent = jax.tree.unflatten(input_structure, tangents)
            return jax.tree.leaves(jax.jvp(partial(function, constants), [inputs], [tangent])[1])

        def transposed(known: Leaves, cotangents: Leaves) -> Leaves:
            constants, inputs, residuals = jax.tree.unflatten(structure, known)
            cotangent = jax.tree.unflatten(result_structure, cotangents)
            return jax.tree.leaves(adjoint(constants, inputs, residuals, cotangent))

        moving = [
            jnp.zeros_like(primal) if isinstance(tangent, SymbolicZero) else tangent
            for primal, tangent in zip(jax.tree.leaves(primals[1]), jax.tree.leaves(tangents[1]), strict=True)
        ]
        counts = len(known), len(outputs)
        mapped = _linear_map.bind(*known, *outputs, *moving, linear=linear, transposed=transposed, counts=counts)
        return result, jax.tree.unflatten(result_structure, mapped)

    differentiable = jax.custom_jvp(function)
    differentiable.defjvp(rule, symbolic_zeros=True)
    return differentiable


# Its operands are known values, examples of its results, and the tangents that it maps. JAX's `linear_call` is much
# the same, but has no rule for `vmap`.
_linear_map = Primitive("linear_map")
_linear_map.multiple_results = True


def _parts(operands: Leaves, counts: tuple[int, int]) -> tuple[Leaves, Leaves, Leaves]:
    return operands[: counts[0]], operands[counts[0] : sum(counts)], operands[sum(counts) :]


def _apply(*operands: Any, linear: Callable, transposed: Callable, counts: tuple[int, int]) -> Leaves:
    known, _, tangents = _parts(operands, counts)
    return linear(known, tangents)


def _transpose(
    cotangents: Leaves, *operands: Any, linear: Callable, transposed: Callable, counts: tuple[int, int]
) -> Leaves:
    known, _, tangents = _parts(operands, counts)
    found = transposed(known, list(map(ad.instantiate_zeros, cotangents)))
    wanted = [each if ad.is_undefined_primal(tangent) else None for each, tangent in zip(found, tangents, strict=True)]
    return [*[None] * sum(counts), *wanted]


def _batch(
    operands: Leaves, axes: Leaves, *, linear: Callable, transposed: Callable, counts: tuple[int, int]
) -> tuple[Leaves, Leaves]:
    size = next(operand.shape[axis] for operand, axis in zip(operands, axes, strict=True) if axis is not None)
    known = counts[0]
    others = [batching.bdim_at_front(*pair, size) for pair in zip(operands[known:], axes[known:], strict=True)]

    def batched(function: Callable) -> Callable:
        return lambda known_values, values: jax.vmap(function, (list(axes[:known]), 0))(list(known_values), values)

    results = _linear_map.bind(
        *operands[:known], *others, linear=batched(linear), transposed=batched(transposed), counts=counts
    )
    return results, [0] * len(results)


def _differentiate(primals: Leaves, tangents: Leaves, **settings: Any) -> tuple[Leaves, Leaves]:
    return jax.jvp(partial(_apply, **settings), tuple(primals), tuple(map(ad.instantiate_zeros, tangents)))


_linear_map.def_impl(_apply)
_linear_map.def_abstract_eval(lambda *operands, counts, **_: _parts(operands, counts)[1])
mlir.register_lowering(_linear_map, mlir.lower_fun(_apply, multiple_results=True))
ad.primitive_transposes[_linear_map] = _transpose
ad.primitive_jvps[_linear_map] = _differentiate
batching.primitive_batchers[_linear_map] = _batch
