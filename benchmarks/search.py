"""What `find_controller` gains on five fixed tasks and twenty drawn ones, and whether the gains hold.

python benchmarks/search.py five --seeds 0 1 2 --also finer open-loop
python benchmarks/search.py drawn --also finer ppo sac gradient
python benchmarks/search.py default 10° --also openfoam
python benchmarks/search.py hydrogym

Each figure is kept in $AFCJAX_WORK, so a run resumes, and several processes can share the tasks.
"""

import argparse
import json
from functools import cache

import jax
import numpy as np
from common import WORK, hardware, show
from control_tasks import FIVE, TEST_SEED, drawn

import afcjax
from afcjax import baselines
from afcjax.agents import learning
from afcjax.workflows.learners import learner
from afcjax.workflows.methods import EPISODES

DRAWN = drawn(TEST_SEED, 20)
GROUPS = {"five": list(FIVE), "drawn": list(DRAWN)}
ELSEWHERE = {"finer": ({"resolution": "fine"}, 3), "openfoam": ({"solver": "openfoam"}, 1)}
"""Changes to a task's options, and the starts to score from."""
FOLDER = WORK / "search"


def kept(name, work):
    if not (path := FOLDER / f"{name}.json").exists():
        path.write_text(json.dumps(work()))
    return json.loads(path.read_text())


@cache
def task(name, **changes):
    return afcjax.make("airfoil", **(FIVE | DRAWN)[name] | changes)


def gain(env, params, controller, starts=8):
    rivals = {"off": baselines.no_control(env, params), "on": controller}
    scores = afcjax.evaluate(jax.random.key(1000), env, params, rivals, starts)
    return scores["on"].gain(scores["off"]).mean


def searched(name, seed):
    found = afcjax.find_controller(jax.random.key(seed), *task(name))
    if not (stored := FOLDER / f"{name}-{seed}").exists():
        afcjax.save_controller(found.controller, stored)
    off = found.scores["uncontrolled"]
    gains = {role: score.gain(off) for role, score in (found.scores | found.checks).items()}
    figures = {"method": found.method, "off": off.mean, "margin": gains["controlled"].margin, "notes": found.notes}
    net = found.scores["controlled"].gain(off, "return_net_of_power").mean
    return figures | {role: each.mean for role, each in gains.items()} | {"net of power": net}


def another(name, seed, kind):
    """The gain of the search's controller elsewhere, or that of a rival."""
    key = jax.random.key(seed)
    if kind in ELSEWHERE:
        changes, starts = ELSEWHERE[kind]
        return gain(*task(name, **changes), afcjax.load_controller(FOLDER / f"{name}-{seed}"), starts)
    env, params = task(name)
    if kind == "open-loop":
        return gain(env, params, baselines.best_periodic(key, env, params))
    return gain(env, params, learning.train(key, env, params, learner(kind, env, params, EPISODES[kind])[1]).controller)


def table(names, seeds, also):
    columns = "off", "constant", "periodic", "controlled", "margin", "on_rig", "blind", "net of power"
    rows = []
    for name in names:
        for seed in seeds:
            found = kept(f"{name}-{seed}", lambda: searched(name, seed))  # noqa: B023 (it is called at once)
            others = [kept(f"{name}-{seed}-{kind}", lambda: another(name, seed, kind)) for kind in also]  # noqa: B023
            rows.append([name, seed, found["method"], *(f"{each:.1f}" for each in [*map(found.get, columns), *others])])
        task.cache_clear()
    show("The return without control, and gains over it", ["Task", "Seed", "Winner", *columns, *also], rows)


def hydrogym(seeds):
    env, params = afcjax.make("hydrogym-airfoil")
    rows = []
    for budget in 48, 98:
        for seed in seeds:
            found = afcjax.find_controller(jax.random.key(seed), env, params, budget=budget)
            on = found.scores["controlled"]
            ratios = (
                on.mean / env.episode_steps,
                on.cl / on.cd,
                on.net_cl / on.net_cd,
                on.net_cl / (on.net_cd + on.power),
            )
            steps = f"{found.episodes * env.episode_steps:,.0f}"
            rows.append([steps, seed, found.method, *np.round(ratios, 2)])
    header = ["Steps", "Seed", "Winner", "Mean of Cl/Cd", "Ratio of means", "Net of the jets' force", "And of power"]
    show("HydroGym's airfoil", header, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tasks", nargs="+", choices=[*GROUPS, "hydrogym", *FIVE, *DRAWN], metavar="TASK")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--also", nargs="+", default=[], choices=[*ELSEWHERE, "open-loop", "ppo", "sac", "gradient"])
    options = parser.parse_args()
    afcjax.use_all_cores()
    afcjax.keep_compilations()
    FOLDER.mkdir(parents=True, exist_ok=True)
    print(hardware())
    if "hydrogym" in options.tasks:
        hydrogym(options.seeds)
    if names := [name for given in options.tasks if given != "hydrogym" for name in GROUPS.get(given, [given])]:
        table(names, options.seeds, options.also)
