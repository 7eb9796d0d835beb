"""The one place that chooses between code for a CPU and code for an accelerator."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax

Result = TypeVar("Result")

as_on = jax.make_user_context(None)
"""Within `as_on("accelerator")`, any device runs an accelerator's code, so that it can be tested without one.
Likewise for "cpu", and for "hopper", whose code a CPU can only compile."""


def by_platform(
    *arguments: Any,
    cpu: Callable[..., Result],
    accelerator: Callable[..., Result],
    hopper: Callable[..., Result] | None = None,
) -> Result:
    """Call one of several equivalent functions. The choice is made when lowering, so an export suits its own target.

    Args:
        hopper: For CUDA in place of `accelerator`, if this process has an H100 or its like.
    """
    if as_on.value is not None:
        return {"cpu": cpu, "accelerator": accelerator, "hopper": hopper or accelerator}[as_on.value](*arguments)
    cuda = {"cuda": hopper} if hopper and has_hopper() else {}
    return jax.lax.platform_dependent(*arguments, cpu=cpu, **cuda, default=accelerator)


def has_hopper() -> bool:
    """Whether this process's GPUs are all of compute capability 9.0, and JAX is new enough for a kernel of ours."""
    capabilities = {getattr(device, "compute_capability", None) for device in jax.local_devices()}
    return capabilities == {"9.0"} and jax.__version_info__ >= (0, 11)


def on_accelerator() -> bool:
    """Whether this process computes on one. It is for decisions on the host, such as how much to run at once."""
    return (as_on.value or jax.default_backend()) != "cpu"
