"""Designing sections from NACA0012: beside random search, jointly or in turn, and what the paper's loop costs.

    python benchmarks/design.py [random] [joint] [loop]

The first two resume from the benchmarks' work folder.
"""

import resource
import subprocess
import sys
import tempfile
import time

import jax
import numpy as np
from common import WORK, mean_and_spread, run_tables, show

import afcjax
from afcjax import geometry, shape, workflows
from afcjax.runs.stages import Stages


def _race(env, space, seed):
    """The best Cl/Cd of 25 sections by expected improvement, of 100 at random, and the baseline's."""
    key = jax.random.key(seed)

    def ratios(points):
        found = [shape.assess(key, env, space.section, point[None]) for point in points]
        return np.concatenate([shape.OBJECTIVES["lift-to-drag"](each) for each in found])

    search = space.search(key)
    drawn = np.random.default_rng(seed).uniform(space.lower, space.upper, (1000, len(space.lower)))
    # Only sections that meet the constraints count toward the hundred.
    allowed = drawn[shape.tell(search, drawn, np.zeros(len(drawn))).usable][:100]
    while len(search.values) < 25:
        points = shape.ask(search)
        search = shape.tell(search, points, ratios(points))
    return np.array([search.best[1], np.nanmax(ratios(allowed)), ratios([space.baseline])[0]])


def random(_):
    env, space = afcjax.envs.build("airfoil", resolution="coarse")[0], shape.around(geometry.load("NACA0012"))
    results = [Stages(WORK).run(f"design-race-{seed}", lambda seed=seed: _race(env, space, seed)) for seed in range(5)]
    ours, drawn, baseline = np.transpose(results)
    rows = [["NACA0012", mean_and_spread(baseline, 3), ""], ["100 at random", mean_and_spread(drawn, 3), ""]]
    rows.append(["25 by expected improvement", mean_and_spread(ours, 3), f"{np.sum(ours > drawn)} of {len(ours)}"])
    show("Weights within ±20%, on the coarse grid, five seeds", ["", "Best Cl/Cd", "Seeds ahead"], rows)


# A section costs 3.55 episodes without control and 4.55 with, and the loop in turn also controls five on its way.
WAYS = {"Shape for Cl/Cd, then control": ("lift-to-drag", 50), "Joint design": ("controlled-return", 42)}


def joint(_):
    rows = []
    for label, (objective, iterations) in WAYS.items():

        def designed(seed, objective=objective, iterations=iterations):
            out = WORK / f"design-{objective}-{seed}"
            found = workflows.optimize(
                "NACA0012", objective=objective, iterations=iterations, freedom=1.0, seed=seed, out=out
            )
            return np.array(
                [*(each.mean_return for each in found.scores.values()), found.best.thickness, found.best.camber]
            )

        results = [
            Stages(WORK).run(f"designed-{objective}-{seed}", lambda seed=seed: designed(seed)) for seed in range(3)
        ]
        baseline, controlled, best, both, thickness, camber = np.transpose(results)
        gains = 100 * (both / baseline - 1)
        cells = [mean_and_spread(values, 1) for values in (baseline, controlled, best, both, gains)]
        rows.append([label, *cells, f"{gains.min():.0f}", f"{thickness.min():.2%}", f"{camber.mean():.1%}"])
    header = ["", "NACA0012", "Controlled", "Optimized", "Both", "Gain, %", "Least gain", "Least thickness", "Camber"]
    show("Returns on the fine grid, weights within ±100%, three seeds", header, rows)


def loop(_):
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        subprocess.run([sys.executable, "-m", "afcjax", "optimize", "NACA0012", "--out", folder], check=True)
        cost = time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
    show("afcjax optimize NACA0012, from a cold start", ["Seconds", "Peak MB"], [[f"{value:.0f}" for value in cost]])


if __name__ == "__main__":
    run_tables(__doc__, {"random": random, "joint": joint, "loop": loop})
