"""The transport step as one Pallas kernel, which holds a whole flow in a multiprocessor of a Hopper GPU.

The couplings stay in registers through all six stages and the vorticity in shared memory, so a step reads and writes
five fields of device memory in place of about forty.
"""

from functools import partial
from importlib import import_module
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from afcjax.derivatives import with_derivatives_of
from afcjax.solvers.conformal.grid import Grid
from afcjax.solvers.conformal.incompressible import transport
from afcjax.solvers.conformal.incompressible.transport import STAGE_FRACTIONS, Transport
from afcjax.solvers.conformal.stencils import Lookup, Stencils, coupled, stencils

_THREADS = 128
"""Of a warpgroup. Each warpgroup takes one run of the flat field."""
_MOST_NODES = 6144
"""Eight couplings for each fill three quarters of a multiprocessor's registers."""


def _warpgroups(grid: Grid) -> int | None:
    """How many share a flow evenly, if it fits at all."""
    nodes = grid.rays * grid.rings
    return next((count for count in (3, 4, 2) if nodes <= _MOST_NODES and nodes % (count * _THREADS) == 0), None)


def fused(grid: Grid, time_step: float, viscosity: Array, areas: Float[Array, " nodes"]) -> Transport:
    """The kernel, for a grid that fits it and single precision. Derivatives are those of `transport.unrolled`."""
    warpgroups = _warpgroups(grid)
    if warpgroups is None or areas.dtype != jnp.float32 or jax.enable_x64.value:
        return transport.unrolled(grid, time_step, viscosity, areas)

    def plain(viscosity: Array, areas: Array, *fields: Array) -> tuple[Array, Array]:
        return transport.unrolled(grid, time_step, viscosity, areas)(*fields)

    return partial(with_derivatives_of(plain, partial(_launch, grid, time_step, warpgroups)), viscosity, areas)


def _launch(
    grid: Grid,
    time_step: float,
    warpgroups: int,
    viscosity: Array,
    areas: Array,
    streamfunction: Array,
    source: Array,
    start: Array,
) -> tuple[Array, Array]:
    from jax.experimental import pallas as pl

    # Its signatures differ in jax 0.10, which never comes here.
    gpu: Any = import_module("jax.experimental.pallas.mosaic_gpu")

    nodes = len(start)
    run = nodes // warpgroups
    halo = _THREADS * -(-2 * grid.rings // _THREADS)
    weights, structure = jax.tree.flatten(stencils(grid))
    # All warpgroups read a weight that repeats from the first one's run, which leaves room in the cache.
    varies = [bool((weight.reshape(warpgroups, run) != weight[:run]).any()) for weight in weights]

    def load(buffer: Any, first: Any, count: int = run) -> Array:
        # A neighbour is not aligned for wider loads.
        layout = gpu.Layout.WG_STRIDED((count,), vec_size=1)
        return gpu.load(buffer.at[pl.ds(first, count)], layout=layout, optimized=False)

    def body(
        table: Any, viscosity: Any, areas: Any, streamfunction: Any, source: Any, start: Any, *buffers: Any
    ) -> None:
        vorticity_out, loss_out, wrapped, kept_start, kept_response, barrier = buffers
        warpgroup = jax.lax.axis_index("warpgroup")
        first = warpgroup * run
        own = pl.ds(first, run)

        def at_offset(buffer: Any, offset: int) -> Array:
            return load(buffer, halo + first + offset)

        def shared(*fields: tuple[Any, Array]) -> list[Lookup]:
            """Wrap each run in its buffer, and wait for the other warpgroups'. A thread copies only what it wrote."""
            for buffer, values in fields:
                buffer[pl.ds(halo + first, run)] = values

                @pl.when(warpgroup == 0)
                def _(buffer: Any = buffer) -> None:
                    buffer[pl.ds(halo + nodes, halo)] = load(buffer, halo, halo)

                @pl.when(warpgroup == warpgroups - 1)
                def _(buffer: Any = buffer) -> None:
                    buffer[pl.ds(0, halo)] = load(buffer, nodes, halo)

            gpu.barrier_arrive(barrier)
            gpu.barrier_wait(barrier)
            return [partial(at_offset, buffer) for buffer, _ in fields]

        def fetched() -> Stencils:
            """Fetched where they are used, since they would not fit the registers across a barrier."""
            rows = [load(table, row * nodes + each * first) for row, each in enumerate(varies)]
            return jax.tree.unflatten(structure, rows)

        values = [load(field, first) for field in (streamfunction, start, areas)]
        kept_start[own], kept_response[own] = values[1:]
        (psi,) = shared((wrapped[0], values[0]))
        rates = transport.flow_rates(grid, fetched(), psi, source[0])
        outward, around = shared(*zip(wrapped[1:], rates, strict=True))
        weights = fetched()
        nu = viscosity[0]
        kept_response[own] = transport.response_of(weights, time_step, nu, load(kept_response, first), outward, around)
        diffusion = {k: nu * weight for k, weight in weights.diffusion.items()}
        couplings = transport.couplings_of(grid, weights, diffusion, outward, around)
        vorticity = load(kept_start, first)
        for stage, fraction in enumerate(STAGE_FRACTIONS):
            # Two buffers take turns, so that none is written while a slower warpgroup still reads it.
            (omega,) = shared((wrapped[stage % 2], vorticity))
            loss = coupled(couplings, omega)
            vorticity = load(kept_start, first) - fraction * load(kept_response, first) * loss
        vorticity_out[own] = vorticity
        loss_out[own] = loss

    field = jax.ShapeDtypeStruct((nodes,), jnp.float32)
    kept = gpu.SMEM((nodes,), jnp.float32)
    wrapped = gpu.SMEM((nodes + 2 * halo,), jnp.float32)
    kernel = gpu.kernel(
        body,
        out_type=(field, field),
        scratch_types=[3 * [wrapped], kept, kept, gpu.Barrier(num_arrivals=warpgroups)],
        num_threads=warpgroups,
        thread_name="warpgroup",
        # `shared` holds the only barriers that are needed.
        compiler_params=gpu.CompilerParams(lowering_semantics=gpu.LoweringSemantics.Lane, unsafe_no_auto_barriers=True),
    )
    return kernel(
        np.concatenate(weights, dtype=np.float32), viscosity[None], areas, streamfunction, source[None], start
    )
