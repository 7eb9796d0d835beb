"""How a solver interval behaves under `vmap` and `grad`."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax

Result = TypeVar("Result")


def in_turn(function: Callable[..., Result]) -> Callable[..., Result]:
    """The same function, which keeps only its inputs for a gradient, and on a CPU takes a batch one case at a time.

    One flow fits a core's cache and a batch does not, so a wide `vmap` is several times slower there.
    """
    checkpointed = jax.checkpoint(function, prevent_cse=False)
    if jax.default_backend() != "cpu":
        return checkpointed
    # JAX cannot transpose a custom batching rule, so derivatives go through the plain function.
    looped = jax.custom_jvp(jax.custom_batching.sequential_vmap(function))

    @looped.defjvp
    def _(primals: Any, tangents: Any) -> Any:
        return jax.jvp(checkpointed, primals, tangents)

    return looped
