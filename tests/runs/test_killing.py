"""Long commands are killed at random moments and run again. Set AFCJAX_THOROUGH for ten kills of every one."""

import json
import os
import random
import time

import pytest
from jobs import outputs, started

pytestmark = pytest.mark.slow

THOROUGH = "AFCJAX_THOROUGH" in os.environ
KILLS = 10 if THOROUGH else 3
FLOW = "--resolution coarse --episode-steps 10"
COLLECT = "collect viv --tasks 150 --episodes 20 --hidden 4"
COMMANDS = {
    "collect": (COLLECT, 1),
    "two hosts": (COLLECT, 2),
    "train": ("train viv --episodes 4000 --seeds 2 --hidden 4 --compare uncontrolled constant", 1),
    "distill": (
        "distill ../histories --width 8 --layers 1 --context 8 --updates 200 --trials 4 --teacher-episodes 64",
        1,
    ),
    "evaluate": ("evaluate viv --tasks 8 --seeds 2 --ppo-episodes 20 --compare fixed ppo cleared shuffled", 1),
    "study": (f"study --presets feedback --parts learners --episodes 10 --seeds 2 {FLOW}", 1),
    "optimize": (f"optimize NACA0012 --iterations 12 --check coarse {FLOW}", 1),
    "rebuild": ("rebuild viv", 1),
}
WITH_A_SMALL_RECIPE = """
from afcjax import cli, distill, ppo
from afcjax.workflows import recipes
model, teacher = distill.Architecture(width=8, layers=1, context=8), ppo.Config(episodes=64, hidden=(4,))
config = distill.Config(model, teacher=(teacher,), updates=200, trials=4)
recipes.recipes = lambda: {"viv": recipes.Recipe({"name": "viv", "tasks": 40, "episodes": 4}, config)}
raise SystemExit(cli.program())
"""


def arguments(command, out="out"):
    program = ["-c", WITH_A_SMALL_RECIPE] if command.startswith("rebuild") else ["-m", "afcjax"]
    return [*program, *command.split(), "--json", "--out", out]


def result(processes):
    first, *others = outputs(processes)
    assert not any(others)
    return json.loads(first) | {"seconds": None}


def stored(folder):
    """When each finished piece of work was written, and how many tasks of a collection are done."""
    pieces = {path: path.stat().st_mtime_ns for path in folder.rglob("afcjax.json") if "-draft-" not in str(path)}
    progress = folder / "out" / "progress.json"
    return pieces, json.loads(progress.read_bytes())["done"] if progress.exists() else 0


@pytest.mark.parametrize("name", COMMANDS if THOROUGH else ["two hosts"])
def test_a_killed_command_keeps_its_work_and_ends_as_one_never_stopped(name, tmp_path):
    (command, hosts), chance = COMMANDS[name], random.Random(0)
    if name == "distill":
        with started(arguments("collect viv --tasks 10 --episodes 4 --hidden 4", "histories"), tmp_path) as processes:
            outputs(processes)
    with started(arguments(command), tmp_path / "whole", hosts) as processes:
        processes[0].stderr.readline()
        began = time.monotonic()
        whole, working = result(processes), time.monotonic() - began
    kills, folder, before = 0, tmp_path / "0", ({}, 0)
    while True:
        with started(arguments(command), folder, hosts) as processes:
            if kills < KILLS:
                processes[0].stderr.readline()
                time.sleep(chance.uniform(0, 0.25 * working))
            if finished := kills == KILLS or processes[0].poll() is not None:
                assert result(processes) == whole
            else:
                chance.choice(processes).kill()
                time.sleep(0.2)
        after = stored(folder)
        assert after[1] >= before[1] and all(after[0].get(path, at) == at for path, at in before[0].items())
        if kills == KILLS:
            break
        if finished:
            # It ended too soon to be killed, so it starts again from nothing, with less time.
            folder, before, working = tmp_path / f"{folder.name}+", ({}, 0), working / 2
        else:
            kills, before = kills + 1, after
