"""The OpenFOAM bridge: its accuracy, what controllers keep on it, and its speed beside the native solver.

    python benchmarks/bridge.py [accuracy] [jets] [transfer] [coupling] [speed] [--sections FILE ...]

All are run by default. `transfer` uses the names or files given, or else NACA0012. `jets` keeps OpenFOAM's results
under `$AFCJAX_WORK`, so that it then runs only the native solver.
"""

import contextlib
import dataclasses
import shutil
import subprocess
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import jax
import jax.numpy as jnp
import numpy as np
from common import WORK, run_tables, show
from jax.tree_util import Partial

import afcjax
from afcjax import workflows
from afcjax.agents import Constant, Periodic
from afcjax.core.episodes import start_of
from afcjax.envs import Jet
from afcjax.envs.presets.airfoil import TAPS as PROBES
from afcjax.runs import spread
from afcjax.solvers.openfoam import airfoil_case, cache, folders, pool, process, section_solver, slots
from afcjax.solvers.openfoam.coupling import Coupling
from afcjax.solvers.openfoam.polymesh import Layout
from afcjax.solvers.statistics import force_statistics
from afcjax.workflows.simulating import hold

BLOW = np.array([-1.0, 0, 1])
STILL = np.zeros(3)
REFERENCES = {"Jets off": (0.882, 0.440, 0.528), "Jets (-1, 0, 1)": (1.596, 0.604, None)}
"""pimpleFoam v2412 on a C-grid of 42,679 cells, at a step of 0.002."""
PLACES = (*PROBES, 0.25, 0.5, 0.75)
ON_JETS = np.arange(len(PLACES)) >= len(PROBES)
FORCINGS = {"Jets off": (STILL, STILL), "Jets (-1, 0, 1)": (BLOW, STILL), "Jets ramping": (STILL, BLOW)}
JUDGED = {
    "Blowing at 0.1": (6.0, Jet(0.1), 1.0),
    "Blowing at 0.3, at 45° to the wall": (6.0, Jet(0.3, angle=45.0), 1.0),
    "Blowing at 0.85, lower": (6.0, Jet(0.85, "lower"), 1.0),
    "Sucking at 0.1, stalled": (20.0, Jet(0.1), -1.0),
    "Blowing at 0.1, at 45° to the wall, stalled": (20.0, Jet(0.1, angle=45.0), 1.0),
}
"""The angle of attack, the jet and its action."""
STEADY = "Blowing at 0.3, at 45° to the wall"


def _forced(key, env, params, forcing):
    return afcjax.rollout(key, env, params, Periodic(*forcing, jnp.array(20.0)))


def under_each_forcing(solver, resolution, start=None):
    """Episodes of 320 steps, from the stored phase whose pressures are nearest those given.

    Forced shedding takes longer than that to lock on, so means from different phases differ by up to 0.08 in Cp.
    """
    env, params = afcjax.make(
        "airfoil", solver=solver, resolution=resolution, episode_steps=320, probe_positions=PLACES
    )
    key = jax.random.key(0)
    keys = jax.random.split(key, 128)
    if start is not None:
        firsts = jax.vmap(start_of, (0, None, None))(keys, env, params)[0]
        key = keys[np.linalg.norm(firsts - start, axis=1).argmin()]
    return spread(Partial(_forced, key, env, params), tuple(np.swapaxes(list(FORCINGS.values()), 0, 1)))


def accuracy(_):
    rows = []
    for resolution in "standard", "coarse":
        foam = under_each_forcing("openfoam", resolution)
        native = under_each_forcing("native", "standard", foam.observations[0, 0])
        for row, name in enumerate(FORCINGS):
            forces = force_statistics(*(foam.info[force][row, 80:] for force in ("cl", "cd")), 0.1)
            pairs = zip((forces.cl, forces.cd, forces.strouhal), REFERENCES.get(name, 3 * [None]), strict=True)
            cells = [f"{ours:.3f} ({ours / theirs - 1:+.1%})" if theirs else "" for ours, theirs in pairs]
            gap = np.average((foam.observations - native.observations)[row, 80:], axis=0, weights=np.hanning(240))
            rows.append([resolution, name, *cells, *(f"{np.abs(gap[part]).max():.3f}" for part in (~ON_JETS, ON_JETS))])
    show(
        "NACA0012 at 20°",
        ["Mesh", "", "Cl", "Cd", "St", "Mean Cp against native: worst probe", "In the middle of a jet"],
        rows,
    )


def held_forces(alpha, jet, action, **options):
    """The histories of Cl, Cd and Cm with one jet held, over the part of an episode by which the flow has settled."""
    is_stalled = alpha > 10
    steps, settled = (600, 360) if is_stalled else (250, 80)
    if options.get("solver") == "openfoam":
        options["development_time"] = 12.0 if is_stalled else 0.3
    env, params = afcjax.make("airfoil", alpha=alpha, actuators=[jet], episode_steps=steps, **options)
    info = afcjax.rollout(jax.random.key(0), env, params, Constant(jnp.array([action]))).info
    return np.array([info[name][-settled:] for name in ("cl", "cd", "cm")])


@contextlib.contextmanager
def refined():
    """OpenFOAM's standard mesh with half as many rays again, a quarter more rings, and twice the faces in a slot."""
    with (
        patch.dict(section_solver.RESOLUTIONS, standard=(Layout(312, 100, 0.003), 0.01)),
        patch.object(section_solver, "_FLATTEST", 0.5),
        patch.object(slots, "SLOT_SHARE", 1 / 15),
    ):
        yield


def judge(name, mesh="standard"):
    """OpenFOAM's `held_forces` for one of `JUDGED`, which are kept in a file."""
    path = WORK / "bridge" / f"{name}, {mesh}.npy"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with refined() if mesh == "refined" else contextlib.nullcontext():
            np.save(path, held_forces(*JUDGED[name], solver="openfoam"))
    return np.load(path)


def means(histories):
    return np.average(histories, axis=1, weights=np.hanning(histories.shape[1]))


def jets(_):
    rows = []
    for name, case in JUDGED.items():
        foam = means(judge(name))
        native = means(held_forces(*case))
        pairs = zip(native[:2], foam[:2], strict=True)
        cells = [f"{ours:.4f} / {theirs:.4f} ({ours / theirs - 1:+.1%})" for ours, theirs in pairs]
        rows.append([name, f"{case[0]:g}°", *cells, f"{native[2]:.4f} / {foam[2]:.4f}"])
    show("One jet on NACA0012, native / OpenFOAM", ["Jet", "Angle of attack", "Cl", "Cd", "Cm"], rows)
    rows = [[mesh, *means(judge(STEADY, mesh)).round(4)] for mesh in ("standard", "refined")]
    show(f"{STEADY}, on OpenFOAM", ["Mesh", "Cl", "Cd", "Cm"], rows)


def transfer(files):
    rows = []
    for section in files or ["NACA0012"]:
        with tempfile.TemporaryDirectory() as folder:
            method = workflows.control(section, method="operator", finer=False, out=folder).method
            replay = workflows.replay(folder, solver="openfoam")
        scores = *replay.original.values(), *replay.scores.values()
        cells = [f"{score.mean:.0f} ± {score.std:.0f}" for score in scores]
        rows.append([Path(section).stem, method, *cells, f"{replay.gain_kept:.0%}"])
    header = ["Section", "Method", "Native, off", "Native, on", "OpenFOAM, off", "OpenFOAM, on", "Gain kept"]
    show("Closed loop, three start phases", header, rows)


def seconds(work):
    began = time.perf_counter()
    jax.block_until_ready(work())
    return time.perf_counter() - began


def held(env, params, steps):
    """The time of so many steps at rest from a reset, with no result reused."""
    state = env.reset(jax.random.key(0), params)[1]
    compiled = hold.lower(env, params, state, STILL, steps).compile()
    if env.solver.writes_cases:
        pool.pool(env.solver.bridge.settings).interrupt()
    return seconds(lambda: compiled(env, params, state, STILL))


def alone(env, params, actions, restarts):
    """The time of the same flow and readings without the bridge, in one run or in one for each action."""
    handle = np.asarray(env.reset(jax.random.key(0), params)[1].solution)
    case = cache.developed(handle[:4].tobytes())
    installation = env.solver.bridge.settings.installation
    coupling = Coupling.of(case)
    start = folders.times(case)[handle[4]]
    if restarts:
        controls = {"startFrom": "latestTime", "stopAt": "nextWrite", "writeInterval": coupling.steps}
    else:
        controls = {"endTime": float(start) + actions * coupling.steps * coupling.time_step}
    folder = process.set_up(case, start, coupling.readers(), **controls)
    with (folder / "log").open("wb") as log:
        options = {"cwd": folder, "env": installation.environment(folder), "stdout": log, "check": True}
        runs = range(actions if restarts else 1)
        taken = seconds(lambda: [subprocess.run([installation.program("pimpleFoam")], **options) for _ in runs])
    shutil.rmtree(folder)
    return taken


def with_solver(env, **changes):
    return dataclasses.replace(env, solver=dataclasses.replace(env.solver, **changes))


def coupling(_):
    # About 12,000 cells, on which the bridge's share of the time is larger than on the standard mesh.
    env, _ = afcjax.envs.build("airfoil", solver="openfoam", development_time=6)
    layout = dataclasses.replace(env.solver.layout, rings=58)
    env = with_solver(env, layout=layout)
    actions = 40
    params = env.prepare(env.task())
    ways = {
        "Uninterrupted": lambda: alone(env, params, actions, restarts=False),
        "Coupled": lambda: held(env, params, actions),
        "A restart for each action": lambda: alone(env, params, actions, restarts=True),
    }
    times = np.array([[way() for way in ways.values()] for _ in range(3)]).T
    rows = [
        [name, f"{np.median(own):.2f} ± {np.ptp(own) / 2:.2f}", f"{np.median(own / times[0]) - 1:+.1%}"]
        for name, own in zip(ways, times, strict=True)
    ]
    show(
        f"{actions} actions on {layout.rays * layout.rings:,} cells",
        ["", "Seconds", "Against uninterrupted"],
        rows,
    )


def speed(_):
    standard, fine = (
        afcjax.envs.build("airfoil", solver="openfoam", resolution=name, development_time=time_)
        for name, time_ in (("standard", 36.0), ("fine", 0.9))
    )
    cases = {
        "Native, standard": (*afcjax.envs.build("airfoil"), 200),
        "OpenFOAM, standard": (*standard, 25),
        "OpenFOAM, the paper's setting": (with_solver(fine[0], solver_steps=50), fine[1], 6),
    }
    times = {}
    for name, (env, params, steps) in cases.items():
        # At the paper's short step one outer corrector is enough.
        with patch.dict(airfoil_case._PIMPLE, nOuterCorrectors=1 if "paper" in name else 2):
            params = env.prepare(params)
        times[name] = [200 / steps * held(env, params, steps) for _ in range(3)]
    native = np.median(times["Native, standard"])
    rows = [
        [name, f"{np.median(own):.3g} ± {np.ptp(own) / 2:.1g}", f"{np.median(own) / native:.0f}×"]
        for name, own in times.items()
    ]
    show("One episode on one core", ["", "Seconds", "Against native"], rows)


if __name__ == "__main__":
    tables = {"accuracy": accuracy, "jets": jets, "transfer": transfer, "coupling": coupling, "speed": speed}
    run_tables(__doc__, tables)
