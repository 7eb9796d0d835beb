"""Each choice in the operator's recipe, undone in turn and scored on validation sections with unknown wiring.

    python benchmarks/ablation.py

It takes about 45 minutes on one core, and resumes from the benchmarks' work folder.
"""

from dataclasses import replace

import jax
import numpy as np
from common import WORK, hardware, mean_and_spread, show
from jax.tree_util import Partial

import afcjax
from afcjax import distill, workflows
from afcjax.distill import teachers, training
from afcjax.distill.archive import archive_of
from afcjax.distill.job import Job
from afcjax.envs.families import Pool, Pooled, Rewired, drawn_wiring
from afcjax.runs import silent, take
from afcjax.runs.stages import Stages
from afcjax.workflows.recipes import recipes

FOLDER, SECTIONS, SEEDS = WORK / "ablation", 12, 4
USUAL = distill.Config(updates=1500, rounds=3, trials=45)


def shaped(**changes):
    return replace(USUAL, architecture=replace(USUAL.architecture, **changes))


VARIANTS = {
    "The default recipe": USUAL,
    "Labels from each task's final policy": replace(USUAL, labels="final"),
    "Labels from the histories": replace(USUAL, labels="history"),
    "No demonstrations or relabelling": replace(USUAL, trials=0),
    "Demonstrations, but no relabelling": replace(USUAL, rounds=1),
    "A plain head": shaped(head="plain"),
    "No changes in the token": shaped(changes=0),
    "Context 32": replace(shaped(context=32), sequence=256),
    "Context 512": replace(shaped(context=512), sequence=1024, batch=2),
}


class OneTeacher(Stages):
    """Keeps only the teacher's stages, which every variant then shares."""

    def run(self, name, work, like=None):
        return super().run(name, work, like) if name.startswith(("imitation", "teacher")) else Stages().run(name, work)


def gains(operator, env, tasks, rows=()):
    protocol = distill.Protocol(SEEDS, unknown_wiring=True)
    comparison = distill.compare(jax.random.key(2), operator, env, tasks, protocol, rows)
    return {row: comparison.gains(row) for row in ("operator", *rows)}


def variant(config, env, histories, tasks):
    operator, _ = training.distil(
        Job(jax.random.key(0), env, histories, 5, config, OneTeacher(FOLDER), silent, 4.0), None
    )
    return gains(operator, env, tasks, ["fixed"])


def indifferent(env, histories, tasks):
    """One policy that PPO trains on every task under every wiring, for as long as the teacher."""
    prepared, key = distill.prepare_all(env, histories.tasks), jax.random.key(0)
    rows = np.arange(10 * len(histories.returns)) % len(histories.returns)
    space = env.action_space(take(tasks, 0))
    wirings = jax.vmap(lambda key: drawn_wiring(key, space))(jax.random.split(key, len(rows)))
    pool = jax.device_put(Pool((take(prepared, rows), wirings), np.zeros((len(rows), 0), np.float32)))
    policy = afcjax.ppo.train(key, Pooled(Rewired(env)), pool, teachers.default_learner(4500)).controller
    return gains(distill.pretrained("airfoil").replace(fixed=policy), env, tasks, ["fixed"])


if __name__ == "__main__":
    afcjax.use_all_cores()
    print(hardware())
    stored = WORK / "paper-airfoil" / "histories"
    if not stored.exists():
        workflows.collect(out=(stored := FOLDER / "histories"), **recipes()["paper-airfoil"].histories)
    env = distill.environment_of(stored)
    histories = archive_of([distill.load_histories(stored)], env)
    tasks = distill.prepare_all(env, env.sample_tasks(jax.random.key(1), SECTIONS))
    results = {
        name: Stages(FOLDER).run(f"variant-{number}", Partial(variant, config, env, histories, tasks))
        for number, (name, config) in enumerate(VARIANTS.items())
    }
    blind = Stages(FOLDER).run("indifferent", Partial(indifferent, env, histories, tasks))
    rows = [[name, mean_and_spread(result["operator"], 1)] for name, result in results.items()]
    rows += [["The shipped operator", mean_and_spread(blind["operator"], 1)]]
    rows += [["A fixed policy trained under every wiring", mean_and_spread(blind["fixed"], 1)]]
    show(f"Gain in the third episode on {SECTIONS} sections", ["", "Gain"], rows)
