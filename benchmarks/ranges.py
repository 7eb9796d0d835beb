"""How far `coarse` and `standard` are from `fine` on random settings that `make` accepts.

    python benchmarks/ranges.py [--seed 1] [--cases 60] [regions]

It takes minutes on a GPU, and hours on a CPU.
"""

import argparse
import dataclasses
from collections import defaultdict

import jax
import jax.numpy as jnp
import numpy as np
from common import hardware, show
from jax.tree_util import Partial
from scipy.stats import qmc

import afcjax
from afcjax import geometry
from afcjax.envs import build, stack_tasks
from afcjax.runs import spread
from afcjax.workflows.simulating import hold

SHAPES = {"camber": (0, 0.08), "camber_position": (0.25, 0.6), "thickness": (0.06, 0.24)}
REGIONS = {
    "airfoil": ("airfoil", SHAPES | {"reynolds": (40, 1400), "alpha": (-45, 45)}),
    "airfoil-fast": ("airfoil", SHAPES | {"reynolds": (1400, 2000), "alpha": (-45, 45)}),
    "gas-slow": ("airfoil", SHAPES | {"reynolds": (40, 200), "alpha": (-45, 45), "mach": (0.05, 0.5)}),
    "gas": ("airfoil", SHAPES | {"reynolds": (200, 1400), "alpha": (-25, 25), "mach": (0.05, 0.35)}),
    "cylinder": ("cylinder", {"reynolds": (20, 200)}),
    "cylinder-gas": ("cylinder", {"reynolds": (20, 200), "mach": (0.05, 0.5)}),
}
SETTLING, AVERAGED = 500, 1000
"""In actions."""


def cases(region, seed, count):
    ranges = REGIONS[region][1]
    shares = qmc.LatinHypercube(len(ranges), rng=seed).random(count)
    return [
        dict(zip(ranges, row, strict=True)) for row in qmc.scale(shares, *zip(*ranges.values(), strict=True)).tolist()
    ]


def _history(env, task):
    params = env.prepare(task)
    state = env.reset(jax.random.key(0), params)[1]
    info = hold(env, params, state, jnp.zeros(env.action_space(params).shape), SETTLING + AVERAGED)[1]
    return jnp.stack([info["cl"], info["cd"]])[:, SETTLING:]


def histories(name, settings, resolution):
    """Cl and Cd of each case with the jets off, as (cases, 2, steps); NaN where it is refused or diverged."""
    by_env, found = defaultdict(dict), np.full((len(settings), 2, AVERAGED), np.nan)
    for number, case in enumerate(map(dict, settings)):
        if name == "airfoil":
            case["airfoil"] = geometry.naca4(*map(case.pop, SHAPES))
        try:
            env, task = build(name, resolution=resolution, **case)
        except ValueError:
            continue
        by_env[dataclasses.replace(env, solver=env.solver.deferred()[0])][number] = task
    for env, tasks in by_env.items():
        found[list(tasks)] = spread(Partial(_history, env), stack_tasks(list(tasks.values())))
    return found


def errors(found, fine):
    """Of mean Cl and Cd. Lift that is smaller than the drag is measured against the drag."""
    found, fine = (np.average(each, axis=2, weights=np.hanning(AVERAGED)) for each in (found, fine))
    return np.abs(found - fine) / np.maximum(np.abs(fine), fine[:, 1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("regions", nargs="*", default=list(REGIONS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--cases", type=int, default=60)
    options = parser.parse_args()
    afcjax.use_all_cores()
    print(hardware())
    for region in options.regions:
        name, settings = REGIONS[region][0], cases(region, options.seed, options.cases)
        fine, rows = histories(name, settings, "fine"), []
        for resolution in "standard", "coarse":
            error = errors(histories(name, settings, resolution), fine).max(axis=1)
            worst = ", ".join(f"{key} {value:.4g}" for key, value in settings[np.nanargmax(error)].items())
            counts = np.isfinite(error).sum(), (error > 0.1).sum()
            rows.append([resolution, *counts, f"{np.nanmedian(error):.1%}", f"{np.nanmax(error):.1%}", worst])
        show(region, ["Resolution", "Cases", "Over 10%", "Median error", "Worst", "Worst case"], rows)


if __name__ == "__main__":
    main()
