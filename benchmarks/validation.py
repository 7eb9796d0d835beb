"""The solver's accuracy: against references, against its finest grid, against a halved step, and under abuse.

python benchmarks/validation.py [references] [grids] [steps] [robustness]      (all four by default)
"""

import argparse
import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
from common import hardware, in_parallel, show
from jax.tree_util import Partial

import afcjax
from afcjax import geometry
from afcjax.agents import Controller
from afcjax.envs import build, stack_tasks
from afcjax.runs import spread
from afcjax.solvers.statistics import force_statistics
from afcjax.workflows import simulate
from afcjax.workflows.simulating import hold

# Body, Re, angle, jets, then Cl, Cd and St. docs/validation.md gives the sources; a range is entered as its middle.
REFERENCES = [
    ("NACA0012", 1000, 20, None, 0.882, 0.440, 0.528),
    ("NACA0012", 1000, 20, (-1, 0, 1), 1.596, 0.604, None),
    ("NACA0012", 1000, 10, None, 0.416, 0.165, None),
    ("NACA0012", 1000, 9, None, 0.370, 0.155, 0.89),
    ("NACA0012", 1000, 0, None, 0.0, 0.120, None),
    ("NACA0012", 500, 0, None, 0.0, 0.176, None),
    ("cylinder", 40, 0, None, 0.0, 1.505, None),
    ("cylinder", 100, 0, None, 0.0, 1.32, 0.165),
    ("cylinder", 200, 0, None, 0.0, 1.32, 0.196),
]
# None of these was used in choosing the grids.
UNTUNED = [
    ("NACA2415", 1000, 20),
    ("NACA7309", 1000, 16),
    ("NACA3521", 1000, 24),
    ("NACA23018", 700, -18),
    ("NACA5618", 1400, 12),
    ("NACA2510", 1400, 20),
    ("NACA2415", 1000, 33),
    ("NACA5320", 300, 35),
    ("NACA2410", 100, 45),
    ("NACA7309", 40, -45),
    ("NACA3521", 40, 10),
    ("NACA2415", 2000, 3),
    ("NACA7309", 2000, 12),
    ("NACA3521", 2000, 16),
]
HALVED = [
    ("NACA0012", 1000, 20),
    ("NACA0012", 1000, 9),
    ("NACA4412", 2000, 14),
    ("NACA4412", 100, 45),
    ("NACA4412", 40, 20),
]


def beside(value: float | None, reference: float | None, digits: int = 3) -> str:
    if value is None:
        return "steady"
    return f"{value:z.{digits}f}" + (f" ({value / reference - 1:+z.1%})" if reference else "")


def references() -> None:
    def rows_of(reference: tuple) -> list[list[str]]:
        body, reynolds, alpha, jets, *expected = reference
        case = f"{body}, Re {reynolds}, {alpha}°" + (f", jets {jets}" if jets else "")
        rows = [[case, "reference", *("" if value is None else f"{value:.3f}" for value in expected)]]
        for resolution in "coarse", "standard", "fine":
            found = simulate(body, jets, reynolds=reynolds, alpha=alpha, resolution=resolution)
            rows.append(["", resolution, *map(beside, (found.cl, found.cd, found.strouhal), expected)])
        return rows

    rows = [row for own in in_parallel(rows_of, REFERENCES) for row in own]
    show("Against references", ["Case", "Grid", "Cl", "Cd", "St"], rows)


def grids() -> None:
    rows = []
    for body, reynolds, alpha in UNTUNED:
        fine, *others = (
            simulate(body, reynolds=reynolds, alpha=alpha, resolution=name) for name in ("fine", "standard", "coarse")
        )
        flow = "steady" if fine.strouhal is None else "periodic" if fine.settled else "irregular"
        errors = [f"{found.cl / fine.cl - 1:+z.1%}, {found.cd / fine.cd - 1:+z.1%}" for found in others]
        rows.append([f"{body}, Re {reynolds}, {alpha}°", flow, f"{fine.cl:.3f}, {fine.cd:.3f}", *errors])
    show("Against the fine grid", ["Case", "Flow", "Cl, Cd on fine", "standard", "coarse"], rows)


def steps() -> None:
    rows = []
    for body, reynolds, alpha in HALVED:
        env, task = build("airfoil", airfoil=body, reynolds=reynolds, alpha=alpha)
        lifts = []
        for factor in 1, 2:
            scheme = dataclasses.replace(env.solver.scheme, steps=factor * env.solver.scheme.steps)
            solver = dataclasses.replace(env.solver, band=env.solver.band._replace(solver=scheme))
            stepped = dataclasses.replace(env, solver=solver)
            params = stepped.prepare(task)
            info = hold(stepped, params, stepped.reset(jax.random.key(0), params)[1], np.zeros(3), 800)[1]
            lifts.append(force_statistics(info["cl"][200:], info["cd"][200:], env.solver.interval).cl)
        rows.append([f"{body}, Re {reynolds}, {alpha}°", f"{lifts[0]:.4f}", f"{lifts[1] / lifts[0] - 1:+z.2%}"])
    show("Halving the standard time step", ["Case", "Cl", "Change"], rows)


class BangBang(Controller):
    """Each jet at a bound, and redrawn with a given probability at each step."""

    switching: jax.Array

    def start(self):
        return jnp.ones(3)

    def act(self, key, memory, percept):
        redraw, sign = jax.random.uniform(key, (2, 3))
        action = jnp.where(redraw < self.switching, jnp.sign(sign - 0.5), memory)
        return action, action


def _abuse(env, item):
    seed, switching, task = item
    episode = afcjax.rollout(jax.random.key(seed), env, env.prepare(task), BangBang(switching))
    return episode.diverged, abs(episode.info["cl"]).max()


def robustness() -> None:
    random, by_env = np.random.default_rng(0), {}
    for seed in range(200):
        foil = geometry.naca4(*random.uniform([0, 0.25, 0.03], [0.09, 0.7, 0.3]))
        if seed % 2:
            upper, lower, _ = geometry.fit_cst(foil)
            mean, half = (upper + lower) / 2, (upper - lower) / 2
            mean, half = mean * random.uniform(0, 1.3, 6), abs(half) * random.uniform(0.7, 1.3, 6)
            foil = geometry.cst(mean + half, mean - half)
        env, task = build("airfoil", airfoil=foil, alpha=random.uniform(-45, 45), reynolds=random.uniform(40, 2000))
        by_env.setdefault(env, []).append((seed, random.choice([1.0, 0.3, 0.05]), task))
    results = [spread(Partial(_abuse, env), stack_tasks(items)) for env, items in by_env.items()]
    diverged, peaks = np.concatenate(results, axis=1)
    rows = [[len(diverged), int(diverged.sum()), f"{np.nanmax(peaks):.2f}"]]
    show("Random sections, angles, Re and bang-bang jets", ["Episodes", "Diverged", "Largest |Cl|"], rows)


if __name__ == "__main__":
    tables = {table.__name__: table for table in (references, grids, steps, robustness)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=list(tables))
    afcjax.use_all_cores()
    print(hardware())
    for name in parser.parse_args().tables:
        tables[name]()
