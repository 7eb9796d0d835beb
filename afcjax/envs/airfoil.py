"""Separation control on an airfoil, with wall jets and pressure taps on its upper surface."""

import os
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from afcjax import geometry
from afcjax.envs import resolutions
from afcjax.envs.body import BodyEnv, BodyParams
from afcjax.envs.plant import plain
from afcjax.envs.protocol import each_sample, latin_hypercube, stack_tasks
from afcjax.envs.spaces import Box
from afcjax.flow import Case, Jets, Loads, Mesh, surface

Section = str | os.PathLike[str] | geometry.Airfoil

REWARDS: dict[str, dict[str, float]] = {
    "lift-minus-drag": {},
    "lift-to-drag": {"lift_weight": 0.0, "drag_weight": 0.0, "lift_to_drag_weight": 1.0},
}
PROBES = 0.05, 0.11, 0.17, 0.34, 0.41, 0.59, 0.66, 0.84, 0.9, 0.96
"""Between the default jets. Within a slot the pressure varies faster than a grid resolves, and no tap could sit."""
MAX_JETS = 12
MAX_PROBES = 256
MAX_JET_SPEED = 2.0
# Jets can bring drag through zero for an instant, where a ratio would be unbounded.
_LEAST_DRAG = 0.02
_FOAM_OPTIONS = "development_time", "openfoam", "processes", "timeout"


class AirfoilParams(BodyParams):
    thickness: Float[Array, ""]
    """Of the section in `mesh`, as is `camber`. Both only describe it."""
    camber: Float[Array, ""]
    jet_positions: Float[Array, " jets"]
    """x/c of each jet's centre."""
    jet_widths: Float[Array, " jets"]
    """In chords along the wall."""
    jet_speed: Float[Array, ""]
    """The peak velocity of a jet at an action of one."""
    probe_positions: Float[Array, " probes"]
    lift_weight: Float[Array, ""]
    drag_weight: Float[Array, ""]
    lift_to_drag_weight: Float[Array, ""]
    action_weight: Float[Array, ""]

    derived = "thickness", "camber"


@dataclass(frozen=True, kw_only=True)
class AirfoilEnv(BodyEnv):
    """Jets and pressure taps on the upper surface of a stalled airfoil.

    An action is one peak velocity a jet, in [-1, 1]; the jets' net mass flux is held at zero. The observation is the
    pressure coefficient at the probes. Like the forces, it is a mean over the step. The reward is

        lift_weight Cl - drag_weight Cd + lift_to_drag_weight Cl / Cd - action_weight sqrt(|jets|)

    Example:
        env, params = afcjax.make("airfoil", airfoil="NACA4412", alpha=18.0, jet_positions=[0.1, 0.4])
    """

    jet_limit: float
    """The highest `jet_speed` that the time step was chosen for."""

    development_steps: int = 510
    start_spacing: int = 3

    def task(self, airfoil: Section = "NACA0012", **settings: Any) -> AirfoilParams:
        """Unprepared params for a section. Fields that are not set here are as they were given to `make`."""
        settings = self._settings(settings)
        jets = _places("jet_positions", settings.get("jet_positions", (0.25, 0.5, 0.75)), 2, MAX_JETS)
        probes = _places("probe_positions", settings.get("probe_positions", PROBES), 1, MAX_PROBES)
        foil = geometry.load(airfoil)
        defaults: dict[str, Any] = {
            "alpha": 20.0,
            "reynolds": 1000.0,
            "wiring": np.eye(len(jets)),
            "sensor_noise": 0.0,
            "thickness": foil.thickness,
            "camber": foil.camber,
            "jet_positions": jets,
            "jet_widths": np.full(len(jets), 0.05),
            "jet_speed": 1.0,
            "probe_positions": probes,
            "lift_weight": 1.0,
            "drag_weight": 0.5,
            "lift_to_drag_weight": 0.0,
            "action_weight": 0.1,
        }
        mesh = self._mesh(geometry.conformal_map(foil))
        return self._task(AirfoilParams(mesh=mesh, prepared=None, **defaults), settings)

    def _mesh(self, mapping: geometry.ConformalMap) -> Mesh:
        return Mesh.of(mapping, self.solver.grid)

    def sample_tasks(self, key: PRNGKeyArray, count: int, **ranges: tuple[float, float]) -> AirfoilParams:
        """NACA 4-digit sections by Latin hypercube, unprepared, with a leading task axis.

        Args:
            ranges: Bounds for `thickness`, `camber` or `camber_position`, or for any scalar field to vary as well,
                such as `alpha=(14, 24)`. With `cst_variation=(0, 0.6)`, the sections range from NACA's to CST shapes
                as far from them as laminar-flow and supercritical sections are: see `geometry.vary`.
        """
        shape = {"camber": (-0.005, 0.095), "camber_position": (0.2, 0.7), "thickness": (0.055, 0.245)}
        samples = each_sample(latin_hypercube(key, count, shape | ranges))
        foils = [geometry.naca4(*(sample.pop(name) for name in shape)) for sample in samples]
        if "cst_variation" in ranges:
            random = np.random.default_rng(np.asarray(jax.random.key_data(key)))
            variations = [sample.pop("cst_variation") for sample in samples]
            foils = [geometry.vary(foil, variation, random) for foil, variation in zip(foils, variations, strict=True)]
        return stack_tasks([self.task(foil, **sample) for foil, sample in zip(foils, samples, strict=True)])

    def observation_space(self, params: AirfoilParams) -> Box:
        return Box(-np.inf, np.inf, jnp.asarray(params.probe_positions).shape[-1:])

    def _layout_values(self, params: AirfoilParams) -> list[Array]:
        return [params.jet_positions, params.jet_widths, params.probe_positions]

    def _layout(self, params: AirfoilParams) -> tuple[Jets, Array]:
        wall = params.mesh.wall
        jets = Jets.at(wall, surface.on_upper_surface(wall, params.jet_positions), params.jet_widths)
        return jets, surface.taps(wall, surface.on_upper_surface(wall, params.probe_positions))

    def _actuate(self, params: AirfoilParams, command: Array) -> Array:
        return params.jet_speed * surface.balance(command, params.jet_widths)

    def _read(self, sensors: Array, case: Case, flow: Any, loads: Loads) -> Array:
        return (sensors * loads.wall_pressure[None]).sum(axis=1)

    def _reward(self, params: AirfoilParams, loads: Loads, jets: Array) -> Array:
        squared = jnp.sum(jets**2)
        # The inner `where` makes the gradient at zero action zero instead of NaN.
        effort = jnp.where(squared > 0, jnp.where(squared > 0, squared, 1) ** 0.25, 0)
        ratio = loads.cl / jnp.maximum(loads.cd, _LEAST_DRAG)
        forces = params.lift_weight * loads.cl - params.drag_weight * loads.cd + params.lift_to_drag_weight * ratio
        return forces - params.action_weight * effort

    def _requirements(self, params: AirfoilParams) -> dict[str, Array]:
        if not params.jet_positions.shape == params.jet_widths.shape == params.wiring.shape[1:]:
            raise ValueError(
                "jet_positions, jet_widths and wiring must agree on the number of jets; make sets all three"
            )
        at, half = params.jet_positions, params.jet_widths / 2
        # Neighbours may touch, whichever way their positions were rounded.
        apart = jnp.abs(at[:, None] - at[None]) >= half[:, None] + half[None] - 1e-6
        return super()._requirements(params) | {
            "jet_widths must lie between 0.02 and 0.3": jnp.all((half >= 0.01) & (half <= 0.15)),
            "jet_positions must keep each whole jet between x/c = 0.01 and 0.97": jnp.all(
                (at - half >= 0.01 - 1e-6) & (at + half <= 0.97 + 1e-6)
            ),
            "jets must not overlap": jnp.all(apart | np.eye(len(at), dtype=bool)),
            f"jet_speed must lie between 0 and {self.jet_limit:g} for this environment's time step": (
                (params.jet_speed >= 0) & (params.jet_speed <= self.jet_limit)
            ),
            "probe_positions must lie between x/c = 0 and 1": jnp.all(jnp.abs(params.probe_positions - 0.5) <= 0.5),
        }


def _places(name: str, values: Any, fewest: int, most: int) -> np.ndarray:
    if np.ndim(values) != 1 or not fewest <= len(values) <= most:
        raise ValueError(f"{name} must list between {fewest} and {most} values of x/c")
    return np.asarray(values, float)


def build(
    airfoil: Section = "NACA0012",
    resolution: str = "standard",
    solver: str = "native",
    episode_steps: int = 200,
    reward: str = "lift-minus-drag",
    **settings: Any,
) -> tuple[AirfoilEnv, AirfoilParams]:
    """The environment and its unprepared params. `settings` are fields of `AirfoilParams`, or OpenFOAM's options."""
    if solver not in ("native", "openfoam"):
        raise ValueError(f"unknown solver {solver!r}; choose native or openfoam")
    foam = {name: settings.pop(name) for name in _FOAM_OPTIONS if name in settings}
    if foam and solver == "native":
        raise ValueError(f"{min(foam)} is an option of the solver 'openfoam'")
    if reward not in REWARDS:
        raise ValueError(f"unknown reward {reward!r}; choose {' or '.join(REWARDS)}")
    settings = REWARDS[reward] | settings
    jet_speed = settings.get("jet_speed", 1.0)
    if not 0 <= jet_speed <= MAX_JET_SPEED:
        raise ValueError(f"jet_speed must lie between 0 and {MAX_JET_SPEED:g}")
    jet_limit = 1.0 if jet_speed <= 1 else MAX_JET_SPEED
    native, reynolds_range = resolutions.choose(
        resolutions.AIRFOIL, resolution, settings.get("reynolds", 1000.0), jet_limit
    )
    env = AirfoilEnv(
        solver=native,
        reynolds_range=reynolds_range,
        jet_limit=jet_limit,
        episode_steps=episode_steps,
        recipe={"name": "airfoil", "resolution": resolution, "settings": plain(settings)},
    )
    if solver == "openfoam":
        from afcjax.envs.foam_airfoil import on_openfoam

        env = on_openfoam(env, resolution, **foam)
    return env, env.task(airfoil)
