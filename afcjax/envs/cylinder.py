"""Drag reduction on a circular cylinder, with two opposite jets and velocity probes in its wake."""

from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from afcjax.core.env import each_sample, latin_hypercube, stack_tasks
from afcjax.core.spaces import Box
from afcjax.envs.body import BodyEnv, BodyParams
from afcjax.envs.plant import listed, plain
from afcjax.solvers.conformal import Case, Jets, Loads, Mesh, Probes, resolutions
from afcjax.solvers import surface

JET_WIDTH = np.radians(10) / 2
MAX_FLOW_RATE = 0.06
WAKE_PROBES = [(x, y) for x in (1.5, 2.25, 3.0, 4.0) for y in (-0.7, 0.0, 0.7)]


class CylinderParams(BodyParams):
    jet_flow_rate: Float[Array, ""]
    """Of each jet at an action of one, in units of U D."""
    probe_points: Float[Array, "probes 2"]
    """In diameters. The cylinder spans x from 0 to 1, as a chord does."""
    lift_weight: Float[Array, ""]

    @property
    def jet_speed(self) -> Float[Array, ""]:
        """The peak velocity of a jet at an action of one."""
        return self.jet_flow_rate / (2 / 3 * JET_WIDTH)


@dataclass(frozen=True, kw_only=True)
class CylinderEnv(BodyEnv):
    """The benchmark of Rabault et al. (2019), without its channel walls.

    One action in [-1, 1] blows from a 10° jet at the top and sucks as much at the bottom. The observation is u at
    each probe and then v, at the end of the step. The reward is Cd0 - Cd - lift_weight |Cl|, with forces averaged
    over the step and Cd0 the uncontrolled mean.

    Example:
        env, params = afcjax.make("cylinder", reynolds=100.0)
    """

    development_steps: int = 400
    start_spacing: int = 1

    def task(self, **settings: Any) -> CylinderParams:
        """Unprepared params. Fields that are not set here are as they were given to `make`."""
        settings = self._settings(settings)
        points = listed("probe_points", settings.get("probe_points", WAKE_PROBES), points=True)
        defaults: dict[str, Any] = {
            "alpha": 0.0,
            "reynolds": 100.0,
            "wiring": np.eye(1),
            "sensor_noise": 0.0,
            "jet_flow_rate": MAX_FLOW_RATE,
            "probe_points": points,
            "lift_weight": 0.2,
            **self._fluid(),
        }
        return self._task(CylinderParams(mesh=Mesh.of_cylinder(self.solver.grid), prepared=None, **defaults), settings)

    def sample_tasks(self, key: PRNGKeyArray, count: int, **ranges: tuple[float, float]) -> CylinderParams:
        """Unprepared params with a leading task axis, over Re 60 to 180 and the bounds of any other scalar field."""
        samples = each_sample(latin_hypercube(key, count, {"reynolds": (60.0, 180.0)} | ranges))
        return stack_tasks([self.task(**sample) for sample in samples])

    def observation_space(self, params: CylinderParams) -> Box:
        return Box(-np.inf, np.inf, (2 * jnp.asarray(params.probe_points).shape[-2],))

    def interface(self, params: CylinderParams) -> dict[str, Any]:
        return {"probe_points": params.probe_points}

    def _layout_values(self, params: CylinderParams) -> list[Array]:
        return [params.probe_points]

    def _layout(self, params: CylinderParams) -> tuple[Jets, Probes]:
        wall = params.mesh.wall
        places = jnp.interp(np.array([0.5, 1.5]) * np.pi, self.solver.grid.theta, surface.arc_length(wall))
        return Jets.of(
            self.solver.grid,
            params.mesh,
            surface.Slots(places, jnp.full(2, JET_WIDTH), jnp.ones(2, complex), jnp.ones(2)),
        ), Probes.at(params.mesh.nodes, params.probe_points)

    def _actuate(self, params: CylinderParams, command: Array) -> Array:
        return command * np.array([1.0, -1.0]) * params.jet_speed

    def _read(self, sensors: Probes, case: Case, flow: Any, loads: Loads) -> Array:
        fields = self.solver.fields(case, flow, jnp.zeros_like(flow.jets))
        return jnp.concatenate([sensors.read(fields.u), sensors.read(fields.v)])

    def _reward(self, params: Any, loads: Loads, jets: Array) -> Array:
        return params.prepared.drag - loads.cd - params.lift_weight * jnp.abs(loads.cl)

    def _requirements(self, params: CylinderParams) -> dict[str, Array]:
        distance = jnp.hypot(params.probe_points[:, 0] - 0.5, params.probe_points[:, 1])
        return super()._requirements(params) | {
            f"jet_flow_rate must lie between 0 and {MAX_FLOW_RATE}": (
                (params.jet_flow_rate >= 0) & (params.jet_flow_rate <= MAX_FLOW_RATE)
            ),
            "probe_points must lie outside the cylinder and within 10 diameters of its centre": jnp.all(
                (distance >= 0.5) & (distance <= 10)
            ),
        }


def build(
    resolution: str = "standard", solver: str = "native", episode_steps: int = 200, **settings: Any
) -> tuple[CylinderEnv, CylinderParams]:
    """The environment and its unprepared params. `settings` are fields of `CylinderParams`."""
    if solver != "native":
        raise ValueError(f"the cylinder has only the solver 'native', not {solver!r}")
    table = resolutions.CYLINDER_IN_GAS if "mach" in settings else resolutions.CYLINDER
    env = CylinderEnv(
        band=resolutions.choose(table, resolution, settings.get("reynolds", 100.0), 0.5),
        episode_steps=episode_steps,
        recipe={"name": "cylinder", "resolution": resolution, "settings": plain(settings)},
    )
    return env, env.task()
