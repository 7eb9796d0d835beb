"""Where the search computes."""

from collections.abc import Iterator
from contextlib import contextmanager

import jax


@contextmanager
def float64_on_cpu() -> Iterator[None]:
    """Compute in float64 on this process's own CPU, whatever JAX's default device or mesh. It also decorates.

    Accelerators are slow in float64 or lack it, and SciPy's optimizers wait for each small result.
    An array that is committed to another device would draw the work there, so pass NumPy arrays.
    """
    try:
        # The first of `jax.devices` may belong to another host.
        cpu = jax.local_devices(backend="cpu")[0]
    except RuntimeError as error:
        raise RuntimeError("the shape search needs JAX's CPU backend: add cpu to JAX_PLATFORMS") from error
    with jax.enable_x64(True), jax.set_mesh(None), jax.default_device(cpu):
        yield
