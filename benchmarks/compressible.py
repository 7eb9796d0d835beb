"""The compressible solver: against references, its finest grid and rhoPimpleFoam, under abuse, and its speed.

python benchmarks/compressible.py [references] [low_mach] [grids] [robustness] [openfoam] [speed] [training]
"""

import dataclasses
import resource
import time

import jax
import numpy as np
from common import in_parallel, isolated, run_tables, show, timed
from jax.tree_util import Partial
from validation import BangBang, beside

import afcjax
from afcjax import dqn, geometry
from afcjax.envs import Discretize, build, stack_tasks
from afcjax.runs import spread
from afcjax.solvers.openfoam.polymesh import Layout
from afcjax.solvers.statistics import force_statistics
from afcjax.workflows import simulate
from afcjax.workflows.simulating import hold

# Body, Re, Ma, angle, γ and grids, then Cl, Cd, lift amplitude and St. docs/validation.md gives the sources.
REFERENCES = [
    ("cylinder", 150, 0.2, 0, 1.4, ("coarse", "standard", "fine"), 0.0, 1.32, 0.52, 0.183),
    ("cylinder", 40, 0.2, 0, 1.4, ("coarse", "standard", "fine"), 0.0, 1.53, None, None),
    ("NACA0012", 5000, 0.5, 0, 1.4, ("fine",), 0.0, 0.0556, None, None),
    ("NACA0012", 100, 0.2, 35, 1.097, ("coarse", "standard", "fine"), 0.899, 0.858, 0.066, 0.231),
]
LOW_MACH = [("NACA0012", 100, 35), ("NACA0012", 1000, 20), ("NACA4412", 500, 8), ("cylinder", 100, 0)]
# None of these was used in choosing the grids.
UNTUNED = [
    ("NACA2415", 60, 0.3, 10),
    ("NACA4410", 110, 0.5, 38),
    ("NACA3521", 90, 0.05, -45),
    ("NACA5320", 180, 0.25, 30),
    ("NACA2412", 600, 0.35, 15),
    ("NACA7309", 1400, 0.2, 12),
]
# rhoPimpleFoam on ever coarser meshes and longer steps: the mesh, and its time steps in an interval of 0.433.
PEERS = [
    (Layout(128, 86, 0.01, 8.0), 3),
    (Layout(128, 86, 0.01, 8.0), 2),
    (Layout(80, 44, 0.015, 8.0), 4),
    (Layout(80, 44, 0.015, 8.0), 3),
    (Layout(64, 40, 0.02, 8.0), 4),
]
PAPER = np.array(REFERENCES[-1][-4:])
TOLERANCES = np.array([0.03, 0.03, 0.15, 0.03])
FORCES = ["Cl", "Cd", "Lift amplitude", "St"]


def forces(found):
    return found.cl, found.cd, found.cl_amplitude, found.strouhal


def references(_):
    def rows_of(reference):
        body, reynolds, mach, alpha, gamma, resolutions, *expected = reference
        case = f"{body}, Re {reynolds}, Ma {mach}, {alpha}°"
        rows = [[case, "reference", *("" if value is None else f"{value:g}" for value in expected)]]
        for resolution in resolutions:
            found = simulate(body, reynolds=reynolds, mach=mach, alpha=alpha, gamma=gamma, resolution=resolution)
            rows.append(["", resolution, *map(beside, forces(found), expected, (3, 4, 3, 3))])
        return rows

    rows = [row for own in in_parallel(rows_of, REFERENCES) for row in own]
    show("Against references", ["Case", "Grid", *FORCES], rows)


def low_mach(_):
    rows = []
    for body, reynolds, alpha in LOW_MACH:
        liquid, gas = (simulate(body, reynolds=reynolds, alpha=alpha, **fluid) for fluid in ({}, {"mach": 0.1}))
        expected = [value if value and abs(value) > 0.01 else None for value in forces(liquid)]
        rows.append([f"{body}, Re {reynolds}, {alpha}°", *map(beside, forces(gas), expected)])
    show("At Ma 0.1, beside the incompressible solver, on the standard grids", ["Case", *FORCES], rows)


def grids(_):
    rows = []
    for body, reynolds, mach, alpha in UNTUNED:
        flow = {"reynolds": reynolds, "mach": mach, "alpha": alpha}
        fine, *others = (simulate(body, **flow, resolution=name) for name in ("fine", "standard", "coarse"))
        errors = [f"{found.cl / fine.cl - 1:+z.1%}, {found.cd / fine.cd - 1:+z.1%}" for found in others]
        rows.append([f"{body}, Re {reynolds}, Ma {mach}, {alpha}°", f"{fine.cl:.3f}, {fine.cd:.3f}", *errors])
    show("Against the fine grid", ["Case", "Cl, Cd on fine", "standard", "coarse"], rows)


def _abuse(env, item):
    seed, switching, task = item
    return afcjax.rollout(jax.random.key(seed), env, env.prepare(task), BangBang(switching)).diverged


def robustness(_):
    random, rows = np.random.default_rng(0), []
    for resolution, low, high, count in (
        ("standard", 40, 120, 60),
        ("standard", 121, 200, 20),
        ("coarse", 201, 1400, 30),
        ("standard", 201, 1400, 12),
    ):
        env, items = build("airfoil", resolution=resolution, reynolds=high, mach=0.2)[0], []
        env = dataclasses.replace(env, solver=dataclasses.replace(env.solver, development_steps=120), episode_steps=100)
        steepest, fastest = env.solver.band.steepest, env.solver.band.fastest
        for seed in range(count):
            foil = geometry.naca4(*random.uniform([0, 0.25, 0.05], [0.09, 0.7, 0.25]))
            alpha, reynolds, mach = random.uniform([-steepest, low, 0.05], [steepest, high, fastest])
            items.append(
                (seed, random.choice([1.0, 0.3, 0.05]), env.task(foil, alpha=alpha, reynolds=reynolds, mach=mach))
            )
        tasks = stack_tasks(items)
        lost = spread(Partial(_abuse, env), tasks)
        cases = np.transpose([tasks[2].mach, tasks[2].alpha, tasks[2].reynolds])[lost]
        rows.append(
            [
                f"{resolution}, Re {low} to {high}",
                count,
                lost.sum(),
                "; ".join(f"{m:.2f}, {a:.0f}°, {r:.0f}" for m, a, r in cases),
            ]
        )
    show("Random sections, angles, Re, Ma and bang-bang jets", ["Grid", "Episodes", "Diverged", "At Ma, α, Re"], rows)


def held(env, params, jet, periods=12):
    """The statistics of the forces under a steady jet, once it has had four shedding periods to act."""
    state = env.reset(jax.random.key(0), params)[1]
    info = jax.block_until_ready(hold(env, params, state, np.array([jet]), periods))[1]
    return force_statistics(*(info[name][4:].ravel() for name in ("cl_history", "cd_history")), env.solver.interval)


def openfoam(_):
    found = {}
    for solver, resolution in ("openfoam", "standard"), ("native", "standard"), ("native", "fine"):
        env, params = afcjax.make("synthetic-jet", solver=solver, resolution=resolution, episode_steps=12)
        off, on = (held(env, params, jet) for jet in (0.0, 1.0))
        found[f"{solver}, {resolution}"] = *off, on.cl - off.cl
    theirs = next(iter(found.values()))
    rows = [[name, *map(beside, own, theirs, (3, 3, 3, 3, 4))] for name, own in found.items()]
    show("The jet paper's case", ["Solver", *FORCES, "Change in Cl under the full jet"], rows)


def _native_cost():
    env, params = afcjax.make("synthetic-jet")
    state = env.reset(jax.random.key(0), params)[1]
    seconds = timed(lambda: hold(env, params, state, np.zeros(1), 12))
    return (
        held(env, params, 0.0),
        *seconds[:2] / (12 * env.action_time),
        np.prod(env.solver.scheme.grid.shape),
        env.solver.scheme.time_step,
    )


def _foam_cost(layout, steps):
    env, params = build("synthetic-jet", solver="openfoam", episode_steps=12, processes=1)
    solver = env.solver
    bridge = dataclasses.replace(
        solver.bridge, readings=solver.bridge.readings + 4 * (layout.rays - solver.layout.rays)
    )
    env = dataclasses.replace(env, solver=dataclasses.replace(solver, layout=layout, solver_steps=steps, bridge=bridge))
    params, before = env.prepare(env.task()), resource.getrusage(resource.RUSAGE_CHILDREN)
    found, after = held(env, params, 0.0), resource.getrusage(resource.RUSAGE_CHILDREN)
    # Only the solver's own processor time, so that the bridge costs it nothing.
    seconds = (after.ru_utime - before.ru_utime) / (12 * env.action_time)
    return found, seconds, 0.0, layout.rays * layout.rings, env.solver.interval / steps


def speed(_):
    costs = [
        ("afcjax", isolated(1, _native_cost)),
        *(("rhoPimpleFoam", isolated(1, _foam_cost, *peer)) for peer in PEERS),
    ]
    rows, ours = [], costs[0][1][1]
    for name, (found, seconds, spread_, cells, time_step) in costs:
        accurate = np.all(abs(np.array(found) / PAPER - 1) <= TOLERANCES)
        cost = f"{1e3 * seconds:.1f}" + f" ± {500 * spread_:.2f}" * bool(spread_)
        rows.append(
            [
                name,
                f"{cells:,}",
                f"{time_step:.3f}",
                *map(beside, found, PAPER),
                "yes" if accurate else "no",
                cost,
                f"{seconds / ours:.0f}×",
            ]
        )
    show(
        "The jet paper's case on one core",
        ["Solver", "Cells", "Step", *FORCES, "Accurate", "ms a time unit", "Ratio"],
        rows,
    )


def _training():
    began = time.process_time()
    env, params = afcjax.make("synthetic-jet")
    dqn.train(jax.random.key(0), Discretize(env, 21), params, dqn.jet_paper(300)).returns.block_until_ready()
    return [f"{time.process_time() - began:.0f}", f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f}"]


def training(_):
    show("300 episodes of the paper's preset, from a cold start", ["CPU-seconds", "Peak MB"], [isolated(1, _training)])


if __name__ == "__main__":
    run_tables(
        __doc__,
        {table.__name__: table for table in (references, low_mach, grids, robustness, openfoam, speed, training)},
    )
