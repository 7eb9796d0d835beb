"""OpenFOAM as pure functions of arrays, which work under `jit`, `scan` and `vmap`."""

import math
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, UInt

from afcjax.batching import is_tracing
from afcjax.snapshot import Snapshot
from afcjax.solvers.openfoam import interruption
from afcjax.solvers.openfoam.development import Development, develop
from afcjax.solvers.openfoam.installation import Settings
from afcjax.solvers.openfoam.janitor import janitor
from afcjax.solvers.openfoam.pool import Name, Pool, pool

Handle = UInt[Array, " 9"]
"""The name of a moment of flow, as numbers."""


def _numbers(name: Name) -> np.ndarray:
    return np.array([*np.frombuffer(name.case, "<u4"), name.start, *np.frombuffer(name.path, "<u4")], np.uint32)


def _name(handle: np.ndarray) -> Name:
    return Name(handle[:4].astype("<u4").tobytes(), int(handle[4]), handle[5:].astype("<u4").tobytes())


def _call(host: Callable[[list[Any]], list[Any]], shapes: list[tuple[int, ...]], skip: Array, *arguments: Array) -> Any:
    """Give `host` a batch's rows of arguments all at once, and take from each its handles and readings.

    A row that is skipped reaches it as None, and a result of None becomes NaN readings.
    """
    kinds = jax.ShapeDtypeStruct((*shapes[0], 9), np.uint32), jax.ShapeDtypeStruct(shapes[1], jnp.result_type(float))

    def batched(skip: Any, *arguments: Any) -> list[np.ndarray]:
        batch, count = np.shape(skip), math.prod(np.shape(skip))
        columns = [np.array(each).reshape(count, *np.shape(each)[len(batch) :]) for each in (skip, *arguments)]
        results = host([None if skipped else row for skipped, *row in zip(*columns, strict=True)])
        failed = np.zeros(kinds[0].shape), np.full(kinds[1].shape, np.nan)
        parts = zip(*(result or failed for result in results), strict=True)
        return [
            np.array(part, kind.dtype).reshape(*batch, *kind.shape) for part, kind in zip(parts, kinds, strict=True)
        ]

    @jax.custom_jvp
    def call(*arguments: Array) -> Any:
        return jax.pure_callback(batched, list(kinds), *arguments, vmap_method="broadcast_all")

    @call.defjvp
    def _(*_: Any) -> Any:
        raise ValueError("OpenFOAM gives no gradient: use a learner that needs none, or the native solver")

    return call(skip, *arguments)


@dataclass(frozen=True)
class Bridge:
    """The cases of one problem, whose readings are all of one length."""

    settings: Settings
    readings: int
    plan: Development
    ranks: int = 1

    def __post_init__(self) -> None:
        interruption.listen()

    @property
    def _pool(self) -> Pool:
        return pool(self.settings, self.ranks)

    @property
    def batch_width(self) -> int:
        """How many cases each JAX device should step together to fill the cores."""
        return min(16, max(1, self.settings.processes // (self.ranks * jax.local_device_count())))

    def develop(
        self, write_case: Callable[..., None], skip: Bool[Array, ""], *arguments: Array
    ) -> tuple[UInt[Array, "starts 9"], Float[Array, "actions readings"]]:
        """Develop the case that `write_case(folder, *arguments)` makes, unless its flow is stored already.

        It gives the starts' handles, and the readings of every action on the way. These are NaN if the solver failed.
        """

        def one(row: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
            case = janitor().new_folder()
            try:
                write_case(case, *row)
                name, readings = develop(self._pool, case, self.plan)
            finally:
                shutil.rmtree(case, ignore_errors=True)
            return np.stack([_numbers(Name(name, start)) for start in range(self.plan.starts)]), readings

        def host(rows: list[Any]) -> list[Any]:
            return self._pool.results([None if row is None else self._pool.submit(one, row) for row in rows])

        return _call(
            host, [(self.plan.starts,), (self.plan.rounds * self.plan.spacing, self.readings)], skip, *arguments
        )

    def at_starts(self, values: Float[Array, "actions ..."]) -> Float[Array, "starts ..."]:
        """Of something with a row for each action of the development, the rows that led to the starts."""
        return values[self.plan.spacing - 1 :: self.plan.spacing][-self.plan.starts :]

    def advance(
        self, handle: Handle, command: Float[Array, " actuators"], skip: Bool[Array, ""], steps_left: Int[Array, ""]
    ) -> tuple[Handle, Float[Array, " readings"]]:
        """Run one action. Its readings are NaN if it is skipped, or if the solver fails.

        The solver is closed once no step is left, though a later step would start it again.
        """

        def host(rows: list[Any]) -> list[Any]:
            requests = [row and (_name(row[0]), row[1], row[2] == 0) for row in rows]
            return [
                None if readings is None else (_numbers(request[0].after(request[1])), readings)
                for request, readings in zip(requests, self._pool.step(requests), strict=True)
            ]

        return _call(host, [(), (self.readings,)], skip | ~jnp.isfinite(command).all(), handle, command, steps_left)

    def export(self, handle: Handle, folder: str | os.PathLike[str], interval: int, frames: int) -> None:
        """Write the flow up to a moment, every so many solver steps, as a case in a new folder."""
        if np.shape(handle) != (9,) or not np.any(handle):
            raise ValueError("only the state of one episode, which has not diverged, can be exported")
        if not all(isinstance(count, int) and count >= 1 for count in (interval, frames)):
            raise ValueError("every and frames must be whole numbers, 1 or more")
        if os.path.lexists(folder):
            raise ValueError(f"{folder} already exists; choose another output folder")
        self._again(self._pool.export, handle, Path(folder).absolute(), interval, frames)

    def snapshot(self, handle: Handle) -> Snapshot | None:
        """The flow at a moment in the case's own axes and units: empty if it diverged, and None under tracing."""
        if is_tracing():
            return None
        if np.shape(handle) != (9,):
            raise ValueError("only the state of one episode has a snapshot")
        if not np.any(handle):
            return Snapshot(np.zeros(0, complex), np.zeros((0, 3), int), {}, ())
        return self._again(self._pool.snapshot, handle)

    def _again(self, work: Callable[..., Any], handle: Handle, *arguments: Any) -> Any:
        (result,) = self._pool.results([self._pool.submit(work, _name(np.asarray(handle)), *arguments)])
        if result is None:
            raise ValueError("the solver failed while it was run through the episode again")
        return result
