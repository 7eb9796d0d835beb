"""From recorded episodes to what the page and the CSV show."""

from typing import TYPE_CHECKING, Any

import numpy as np

import afcjax
from afcjax.agents import Episode
from afcjax.envs.airfoil import AirfoilParams
from afcjax.envs.body import BodyEnv
from afcjax.runs import take

if TYPE_CHECKING:
    from afcjax.report import Case, ControlReport

_MOST_FRAMES = 100


def frames(env: BodyEnv) -> slice:
    """The steps whose vorticity is animated."""
    stride = -(-env.episode_steps // _MOST_FRAMES)
    return slice(stride - 1, None, stride)


def case(label: str, env: BodyEnv, episodes: Episode) -> "Case":
    """Means over the episodes that did not diverge, and the histories of the first of them."""
    sound = np.flatnonzero(~np.asarray(episodes.diverged))
    if not len(sound):
        raise ValueError(f"the flow diverged in every episode of the case '{label}'; try a finer resolution")
    info, shown = take(episodes.info, sound), take(episodes, sound[0])
    time = env.solver.interval * np.arange(1, env.episode_steps + 1)
    forces = "cl", "cd", "jet_cl", "jet_cd"
    return afcjax.report.Case(
        label=label,
        returns=np.asarray(episodes.total),
        time=time,
        reward_history=shown.rewards,
        jets=shown.info["jets"],
        surface_cp=info["wall_pressure"].mean(axis=(0, 1)),
        vorticity=shown.recorded.swapaxes(1, 2),
        frame_times=time[frames(env)],
        **{name: float(info[name].mean()) for name in forces},
        **{f"{name}_history": shown.info[name] for name in forces},
    )


def _listed(values: Any) -> str:
    return ", ".join(f"{value:g}" for value in np.ravel(values))


def _airfoil_settings(params: AirfoilParams) -> dict[str, str]:
    terms = {
        "Cl": params.lift_weight,
        "Cl/Cd": params.lift_to_drag_weight,
        "Cd": -params.drag_weight,
        "√‖jets‖": -params.action_weight,
    }
    return {
        "Section": f"{params.thickness:.1%} thick, {params.camber:z.1%} camber",
        "Jets": f"at x/c = {_listed(params.jet_positions)}; widths {_listed(params.jet_widths)}; up to {params.jet_speed:g} U",
        "Sensors": f"pressure at x/c = {_listed(params.probe_positions)}",
        "Reward a step": " ".join(f"{weight:+g} {term}" for term, weight in terms.items() if weight).lstrip("+") or "0",
    }


def _cylinder_settings(params: Any) -> dict[str, str]:
    return {
        "Jets": f"top and bottom, 10° wide, opposed; flow rates up to {params.jet_flow_rate:g} U D",
        "Sensors": f"velocity at {len(params.probe_points)} points in the wake",
        "Reward a step": f"{params.prepared.drag:.3f} - Cd - {params.lift_weight:g} |Cl|",
    }


def control_report(
    title: str,
    method: str,
    notes: list[str],
    seed: int,
    env: BodyEnv,
    params: Any,
    learning_curve: np.ndarray,
    cases: dict[str, "Case"],
    constant_action: np.ndarray,
) -> "ControlReport":
    is_airfoil, solver = isinstance(params, AirfoilParams), env.solver
    settings = {
        "Flow": f"Re {params.reynolds:g}, angle of attack {params.alpha:g}°",
        **(_airfoil_settings(params) if is_airfoil else _cylinder_settings(params)),
        "Sensor noise": f"{params.sensor_noise:g}",
        "Episode": f"{env.episode_steps} steps of {solver.interval:g}",
        "Grid": f"{env.recipe['resolution']}: {solver.grid.rays} × {solver.grid.rings}, time step {solver.time_step:.3g}",
        "Seed": str(seed),
        "afcjax": afcjax.__version__,
    }
    return afcjax.report.ControlReport(
        title=title,
        method=method,
        notes=tuple(notes),
        settings=settings,
        nodes=np.asarray(params.mesh.nodes).T,
        alpha=float(params.alpha),
        jet_positions=np.asarray(params.jet_positions) if is_airfoil else np.array([0.5, 0.5]),
        probe_positions=np.asarray(params.probe_positions) if is_airfoil else np.zeros(0),
        learning_curve=learning_curve,
        constant_action=constant_action,
        **cases,
    )
