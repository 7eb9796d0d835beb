"""The one place that chooses between code for a CPU and code for an accelerator."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax

Result = TypeVar("Result")

as_on = jax.make_user_context(None)
"""Within `as_on("accelerator")`, a CPU runs an accelerator's code, so that it can be tested without one."""


def by_platform(*arguments: Any, cpu: Callable[..., Result], accelerator: Callable[..., Result]) -> Result:
    """Call one of two equivalent functions. The choice is made when lowering, so an export suits its own target."""
    if as_on.value is None:
        return jax.lax.platform_dependent(*arguments, cpu=cpu, default=accelerator)
    return {"cpu": cpu, "accelerator": accelerator}[as_on.value](*arguments)


def on_accelerator() -> bool:
    """Whether this process computes on one. It is for decisions on the host, such as how much to run at once."""
    return (as_on.value or jax.default_backend()) != "cpu"
