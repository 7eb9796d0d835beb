"""From recorded episodes to what the page and the CSV show."""

from typing import TYPE_CHECKING, Any

import numpy as np

import afcjax
from afcjax.agents import Episode
from afcjax.core.scores import Score
from afcjax.envs.airfoil import AirfoilParams
from afcjax.envs.body import BodyEnv
from afcjax.geometry import Airfoil
from afcjax.runs import take


if TYPE_CHECKING:
    from afcjax.report import Case, ControlReport, DesignCase

_MOST_FRAMES = 100


def frames(env: BodyEnv) -> slice:
    """The steps whose vorticity is animated."""
    stride = -(-env.episode_steps // _MOST_FRAMES)
    return slice(stride - 1, None, stride)


def case(score: Score, env: BodyEnv, params: Any, episodes: Episode) -> "Case":
    """Means over the episodes that did not diverge, and the histories of the first of them."""
    sound = np.flatnonzero(~np.asarray(episodes.diverged))
    info, shown = take(episodes.info, sound), take(episodes, sound[0])
    time = env.solver.interval * np.arange(1, env.episode_steps + 1)
    forces: dict[str, Any] = {}
    for name in "cl", "cd", "jet_cl", "jet_cd":
        forces |= {name: getattr(score, name), f"{name}_history": shown.info[name]}
    return afcjax.report.Case(
        label=score.label,
        returns=np.asarray(episodes.total),
        net_returns=score.values["net_return"],
        time=time,
        reward_history=shown.rewards,
        jets=shown.info["jets"],
        surface_cp=info["wall_pressure"].mean(axis=(0, 1)),
        vorticity=shown.recorded.swapaxes(1, 2),
        frame_times=time[frames(env)],
        **forces,
    )


def _listed(values: Any) -> str:
    return ", ".join(f"{value:g}" for value in np.ravel(values))


def _airfoil(params: AirfoilParams) -> tuple[dict[str, str], dict[str, Any]]:
    """The problem in words, and where the page draws its jets and probes."""
    terms = {
        "Cl": params.lift_weight,
        "mean Cl / mean Cd": params.lift_to_drag_weight,
        "Cd": -params.drag_weight,
        "√‖jets‖": -params.action_weight,
    }
    reward = " ".join(
        f"{'−' if weight < 0 else '+'} {abs(weight):g} {term}" for term, weight in terms.items() if weight
    )
    described = {
        "Section": f"{float(params.thickness):.1%} thick, {float(params.camber):z.1%} camber",
        "Jets": f"at x/c = {_listed(params.jet_positions)}; widths {_listed(params.jet_widths)}",
        "Sensors": f"pressure at x/c = {_listed(params.probe_positions)}",
        "Reward a step": reward.removeprefix("+ ") or "0",
    }
    return described, {name: np.asarray(getattr(params, name)) for name in ("jet_positions", "probe_positions")}


def _cylinder(params: Any) -> tuple[dict[str, str], dict[str, Any]]:
    described = {
        "Jets": f"top and bottom, 10° wide, opposed; flow rates up to {params.jet_flow_rate:g} U D",
        "Sensors": f"velocity at {len(params.probe_points)} points in the wake",
        "Reward a step": f"{params.prepared.drag:.3f} − Cd − {params.lift_weight:g} |Cl|",
    }
    jets = {"jet_positions": np.array([0.5, 0.5]), "lower_jets": (1,)}
    return described, jets | {"probe_positions": np.zeros(0), "wake_probes": len(params.probe_points)}


def _problem(env: BodyEnv, params: Any, seed: int) -> tuple[dict[str, str], dict[str, Any]]:
    solver, (described, layout) = env.solver, (_airfoil if isinstance(params, AirfoilParams) else _cylinder)(params)
    return {
        "Flow": flow_in_words(params),
        **described,
        "Sensor noise": f"{params.sensor_noise:g}",
        "Episode": f"{env.episode_steps} steps of {solver.interval:g}",
        "Grid": grid_in_words(env),
        "Time step": f"{solver.time_step:.3g}",
        "Seed": str(seed),
        "afcjax": afcjax.__version__,
    }, layout


def flow_in_words(params: Any) -> str:
    mach = "" if params.mach is None else f", Mach {params.mach:g}"
    return f"Re {params.reynolds:g}{mach}, angle of attack {params.alpha:g}°"


def grid_in_words(env: BodyEnv) -> str:
    if "solver" in env.recipe:
        return f"OpenFOAM's {env.recipe['resolution']} mesh"
    return f"{env.recipe['resolution']}, {env.solver.grid.rays} × {env.solver.grid.rings}"


def design_settings(env: BodyEnv, params: Any, space: Any, check: BodyEnv, seed: int) -> dict[str, str]:
    return {
        "Variables": f"{len(space.baseline)} CST weights",
        "Thickness": "{:.1%} to {:.1%}".format(*space.thickness),
        "Camber": "{:.1%} to {:.1%}".format(*space.camber),
        "Check": grid_in_words(check),
        **_problem(env, params, seed)[0],
    }


def design_case(score: Score, episodes: Episode, nodes: np.ndarray, foil: Airfoil) -> "DesignCase":
    """From episodes that recorded their mean pressure, u and v."""
    sound = take(episodes, ~np.asarray(episodes.diverged))
    pressure, u, v = sound.recorded.mean(axis=0).swapaxes(1, 2)
    figures = score.net_return, score.net_cl, score.net_cd, foil.thickness, foil.camber
    surface = sound.info["wall_pressure"].mean(axis=(0, 1))
    return afcjax.report.DesignCase(score.label, *figures, nodes.T, surface, pressure, u + 1j * v)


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
    settings, layout = _problem(env, params, seed)
    return afcjax.report.ControlReport(
        title=title,
        method=method,
        notes=tuple(notes),
        settings=settings,
        nodes=np.asarray(params.mesh.nodes).T,
        alpha=float(params.alpha),
        # The plots divide by it, and with no jet speed every velocity is zero on any scale.
        jet_speed=float(params.jet_speed) or 1.0,
        learning_curve=learning_curve,
        constant_action=constant_action,
        uncontrolled=cases["uncontrolled"],
        constant=cases["constant"],
        controlled=cases["controlled"],
        **layout,
    )
