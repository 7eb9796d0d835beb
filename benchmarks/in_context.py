"""The proof that the shipped operators learn in context, and the operator paper's recipe beside it.

    python benchmarks/in_context.py [airfoil] [keeping] [viv] [paper_viv] [paper_airfoil] --sections FILE ...

The sections are those to test on. Work is kept in $AFCJAX_WORK, or else in ./benchmark-work, and resumes from there.
"""

from pathlib import Path

import jax
import numpy as np
from common import WORK, mean_and_spread, run_tables, show
from jax.tree_util import Partial

import afcjax
from afcjax import baselines, distill, workflows
from afcjax.distill.proof import ROWS
from afcjax.runs import spread, take
from afcjax.runs.stages import Stages

SEEDS = 5


def sections_or_naca(files):
    return files or ["NACA2412", "NACA4415"]


def show_rows(title, comparisons):
    """Each row's gain and its share of trained PPO's, for each of the named comparisons."""
    first = next(iter(comparisons.values()))
    reference, rows = first.gains("ppo").mean(), []
    for row in list(first.returns)[1:]:
        cells = [
            (mean_and_spread(each.gains(row), 1), f"{each.gains(row).mean() / reference:.0%}")
            for each in comparisons.values()
        ]
        rows.append([ROWS[row], *sum(cells, ())])
    for episode in range(first.curves["operator"].shape[-1]):
        gains = [
            (each.curves["operator"][..., episode] - each.returns["uncontrolled"]).mean(axis=0)
            for each in comparisons.values()
        ]
        rows.append(
            [
                f"Operator, episode {episode + 1}",
                *sum(((mean_and_spread(own, 1), f"{own.mean() / reference:.0%}") for own in gains), ()),
            ]
        )
    lost = sum(np.isnan(returns).sum() for each in comparisons.values() for returns in each.returns.values())
    header = ["", *sum(((f"Gain, {name}", "Of PPO's") for name in comparisons), ())]
    show(f"{title}. Uncontrolled: {first.returns['uncontrolled'].mean():.1f}. Diverged: {lost}.", header, rows)


def airfoil(files):
    trials = {
        name: workflows.evaluate("airfoil", sections_or_naca(files), unknown_wiring=unknown, out=WORK / "airfoil")
        for name, unknown in (("known wiring", False), ("unknown wiring", True))
    }
    known, unknown = (trial.comparison.returns for trial in trials.values())
    show_rows("Airfoils", {name: trial.comparison for name, trial in trials.items()})
    columns = [
        *(known[row] for row in ("uncontrolled", "constant", "periodic", "ppo", "operator")),
        unknown["operator"],
    ]
    rows = [
        [Path(name).stem, *(mean_and_spread(column[n]) for column in columns)]
        for n, name in enumerate(sections_or_naca(files))
    ]
    show("Returns", ["Section", "Uncontrolled", "Constant", "Periodic", "PPO", "Operator", "Unknown wiring"], rows)


def _kept(standard, fine, operator, item):
    """Gains of the operator after three episodes, of its export, and of itself on the fine grid."""
    seed, params, finer = item
    learning_key, export_key, start = jax.random.split(jax.random.key(seed), 3)
    adapted = distill.evaluate(learning_key, operator, standard, params, 3).controller
    exported = distill.compress(export_key, adapted, standard, params)

    def gains(env, params, *controllers):
        free = afcjax.rollout(start, env, params, baselines.no_control(env, params)).total
        return [afcjax.rollout(start, env, params, controller).total - free for controller in controllers]

    return jax.numpy.stack([*gains(standard, params, adapted, exported), *gains(fine, finer, adapted)])


def keeping(files):
    sections, operator = sections_or_naca(files), distill.pretrained("airfoil")
    envs = [afcjax.envs.build("airfoil", resolution=resolution)[0] for resolution in ("standard", "fine")]

    def measure():
        task = np.repeat(np.arange(len(sections)), SEEDS)
        tasks = [distill.prepare_all(env, afcjax.envs.stack_tasks(list(map(env.task, sections)))) for env in envs]
        return spread(Partial(_kept, *envs, operator), (np.arange(len(task)), *take(tasks, task)))

    own, exported, fine = Stages(WORK).run("keeping", measure).reshape(len(sections), SEEDS, 3).transpose(2, 0, 1)
    rows = []
    for name, gains in (
        ("The operator, standard grid", own),
        ("Its export", exported),
        ("The operator, fine grid", fine),
    ):
        shares = gains.mean(axis=1) / own.mean(axis=1)
        worst = f"{shares.min():.0%} ({Path(sections[shares.argmin()]).stem})"
        rows.append([name, mean_and_spread(gains.mean(axis=0), 1), f"{gains.mean() / own.mean():.1%}", worst])
    show("What a controller keeps", ["", "Gain", "Kept", "On the worst section"], rows)


def viv(_):
    rows = ["fixed", "ppo_equal", "ppo", "cleared", "shuffled", "other_context"]
    trial = workflows.evaluate("viv", tasks=256, unknown_wiring=True, compare=rows, out=WORK / "viv")
    show_rows("256 vibrating systems", {"unknown actuator": trial.comparison})
    operator, ppo = (trial.comparison.returns[row] for row in ("operator", "ppo"))
    cells = [
        [name, mean_and_spread(own.mean(axis=0), 1), f"{np.median(own):.1f}"]
        for name, own in (("Operator", operator), ("PPO", ppo))
    ]
    show(f"Returns. The operator is ahead in {np.mean(operator >= ppo):.0%} of runs.", ["", "Mean", "Median"], cells)


def paper(name, **options):
    workflows.rebuild(f"paper-{name}", WORK / f"paper-{name}")
    trial = workflows.evaluate(
        WORK / f"paper-{name}" / "operator", out=WORK / f"paper-{name}-test", compare=["ppo_equal", "ppo"], **options
    )
    show_rows(f"The paper's recipe on {name}", {"known wiring": trial.comparison})


if __name__ == "__main__":
    papers = {
        "paper_viv": lambda _: paper("viv", tasks=6),
        "paper_airfoil": lambda files: paper("airfoil", airfoils=sections_or_naca(files)),
    }
    run_tables(__doc__, {"airfoil": airfoil, "keeping": keeping, "viv": viv, **papers})
