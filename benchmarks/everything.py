"""Every feature through each way in, cold and warm, on a small and a large input that nothing was tuned on.

    python benchmarks/everything.py [targets] [commands] [gymnasium]

`commands` takes about half an hour. Cold is a new process with an empty compilation cache, and cached a new process
with a full one. Warm is a second call from Python in one process.
"""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from functools import partial
from pathlib import Path

import jax
import numpy as np
from common import isolated, run_tables, show, timed

import afcjax
from afcjax import geometry, workflows
from afcjax.agents import Constant
from afcjax.cli.arguments import parser

# A small and a large input for each. Later ones read what earlier ones of their size wrote, in the folder `cold`.
COMMANDS = [
    ("simulate wing.dat --resolution coarse", "simulate wing.dat --reynolds 1900 --alpha 13"),
    ("simulate wing.dat --mach 0.3 --reynolds 90", "simulate wing.dat --mach 0.3 --reynolds 800"),
    ("control wing.dat --resolution coarse --out control", "control wing.dat --alpha 29 --episodes 40 --out control"),
    2 * ("replay ../cold/control",),
    2 * ("export ../cold/control --out rig.py",),
    ("train viv --episodes 20 --out train", "train cylinder --agent sac --episodes 20 --seeds 2 --out train"),
    ("collect viv --tasks 8 --episodes 8 --out h", "collect viv --tasks 256 --episodes 60 --out h"),
    ("distill ../cold/h --updates 50 --rounds 1 --out op", "distill ../cold/h --updates 300 --rounds 2 --out op"),
    ("evaluate viv --tasks 2 --compare fixed --out p", "evaluate airfoil wing.dat --compare constant cleared --out p"),
    ("optimize wing.dat --iterations 5 --resolution coarse --check coarse", "optimize wing.dat --iterations 15"),
    tuple(f"study --presets feedback --parts learners --seeds 2 --episodes {count} --out s" for count in (2, 10)),
]


def write_wing(folder, points=61):
    """A section of no family that was trained or tuned on."""
    foil = geometry.cst([0.19, 0.27, 0.16, 0.31, 0.2], [-0.13, -0.05, -0.14, 0.02, 0.05], 0.002, stations=points)
    folder.mkdir(exist_ok=True)
    geometry.save(foil, folder / "wing.dat")
    return folder


def seconds(arguments, folder, cache):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_COMPILATION")}
    began = time.perf_counter()
    subprocess.run(
        [sys.executable, *arguments],
        cwd=folder,
        env=environment | {"XDG_CACHE_HOME": str(cache)},
        check=True,
        capture_output=True,
    )
    return time.perf_counter() - began


def cold_and_cached(command, home):
    with tempfile.TemporaryDirectory() as cache:
        return [
            seconds(["-m", "afcjax", *command.split()], write_wing(home / name), cache) for name in ("cold", "cached")
        ]


def _thrice(command, home):
    times = np.transpose([cold_and_cached(command, home) for _ in range(3)])
    return "{} s cold, {} s cached".format(*(f"{np.median(own):.1f} ± {np.ptp(own) / 2:.1f}" for own in times))


def _mapping(points):
    with tempfile.TemporaryDirectory() as folder:
        path = write_wing(Path(folder), points) / "wing.dat"
        return timed(lambda: geometry.conformal_map(geometry.load(path)).error, 9)[0]


def _gymnasium_step(name, lanes):
    """Seconds a step through Gymnasium, through the compiled step called from Python, and in a compiled loop."""
    from afcjax.gym import GymEnv, GymVectorEnv

    env, params = afcjax.make(name)
    wrapped = GymEnv(env, params) if lanes == 1 else GymVectorEnv(env, lanes, params)
    action, keys = np.full(wrapped.action_space.shape, 0.3, np.float32), jax.random.split(jax.random.key(0), lanes)
    controller = Constant(np.full(env.action_space(params).shape, 0.3, np.float32))

    def episode():
        wrapped.reset()
        return [wrapped.step(action)[1] for _ in range(env.episode_steps)]

    reset, step, loop = (
        jax.jit(partial(afcjax.batching.across, function))
        for function in (
            lambda key: env.reset(key, params)[1],
            lambda row: env.step(*row, controller.action, params),
            lambda key: afcjax.rollout(key, env, params, controller).total,
        )
    )

    def stepping():
        state = reset(keys)
        for _ in range(env.episode_steps):
            state = (found := step((keys, state))).state
            np.asarray(found.observation)

    # In turn, so that all three meet the same disturbances.
    times = [[timed(way, 1)[0] for way in (episode, stepping, lambda: loop(keys))] for _ in range(7)]
    return np.median(times, axis=0) / env.episode_steps


def targets(_):
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        jax_alone, with_ours, helping = (
            np.median([seconds(arguments, home, home) for _ in range(5)])
            for arguments in (["-c", "import jax"], ["-c", "import jax, afcjax"], ["-m", "afcjax", "--help"])
        )
        control, simulate = (_thrice(f"{command} wing.dat", home) for command in ("control", "simulate"))
    through, called, looped = isolated(1, _gymnasium_step, "airfoil", 1)
    rows = [
        ["afcjax --help", f"{helping:.2f} s"],
        ["import afcjax, beyond importing jax", f"{max(with_ours - jax_alone, 0):.2f} s"],
        ["afcjax control FILE, page included", control],
        ["afcjax simulate FILE", simulate],
        [
            "Loading and mapping a section of 125 points, and of 2,000",
            " and ".join(f"{1e3 * _mapping(points):.0f} ms" for points in (61, 999)),
        ],
        [
            "An airfoil step through Gymnasium",
            f"{through / called:.2f}× the compiled step, {through / looped:.2f}× one in a compiled loop",
        ],
    ]
    show("The first things that a user meets", ["", "Measured"], rows)


def _from_python(command, home, cache):
    os.environ["XDG_CACHE_HOME"] = cache
    afcjax.keep_compilations()
    options = vars(parser().parse_args(command.split()))
    job = getattr(workflows, options.pop("command"))
    times = []
    for name in "cached", "warm":
        with chdir(write_wing(home / name)):
            began = time.perf_counter()
            job(**options)
            times.append(time.perf_counter() - began)
    return times


def commands(_):
    rows = []
    for inputs in zip(*COMMANDS, strict=True):
        with tempfile.TemporaryDirectory() as folder:
            for command in inputs:
                with tempfile.TemporaryDirectory() as cache:
                    cold = seconds(["-m", "afcjax", *command.split()], write_wing(Path(folder) / "cold"), cache)
                    times = cold, *isolated(2, _from_python, command, Path(folder), cache)
                rows.append([command, *(f"{each:.1f}" for each in times)])
                print(*rows[-1], file=sys.stderr)
    show("Seconds", ["", "Command line, cold", "Python, cached", "Python, warm"], rows)


def gymnasium(_):
    rows = []
    for name, lanes in ("viv", 1), ("viv", 1024), ("airfoil", 1), ("airfoil", 8):
        rows.append([name, lanes, *(f"{1e6 * each / lanes:.2f}" for each in isolated(1, _gymnasium_step, name, lanes))])
    header = ["", "At once", "Gymnasium", "Compiled step", "Compiled loop"]
    show("Microseconds a step of one environment, on one core", header, rows)


if __name__ == "__main__":
    run_tables(__doc__, {"targets": targets, "commands": commands, "gymnasium": gymnasium})
