"""How each shipped operator, and each of the operator paper's, is made."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import afcjax
from afcjax.distill import Architecture, Operator, load_operator
from afcjax.distill.teachers import default_learner
from afcjax.runs import Progress, silent, store
from afcjax.runs.stages import stages_in
from afcjax.workflows.distilling import collect, distill

OPERATOR_FOLDER = "operator"


class Recipe(NamedTuple):
    histories: dict[str, Any]
    """Arguments of `collect`."""
    config: "afcjax.distill.Config"


def recipes() -> dict[str, Recipe]:
    config = afcjax.distill.Config
    sections = {"cst_variation": (0, 0.6), "alpha": (14, 24), "reynolds": (600, 1400), "sensor_noise": (0, 0.05)}
    pooled_ppo = default_learner(16_000, width=8)
    polish = afcjax.gradient.Config(
        episodes=448,
        episodes_per_update=2,
        hidden=(128, 128),
        learning_rate=5e-4,
        discount=0.97,
        noise=0.05,
        settling_episodes=1e5,
    )
    pooled_gradient = afcjax.gradient.Config(
        episodes=64_000,
        episodes_per_update=8,
        hidden=(64, 64),
        learning_rate=1.5e-3,
        discount=0.99,
        noise=0.05,
        settling_episodes=200_000.0,
    )
    return {
        "airfoil": Recipe(
            {"problem": "airfoil", "resolution": "coarse", "ranges": sections, "tasks": 640, "episodes": 2},
            config(teacher=(pooled_ppo, polish), updates=16_000, rounds=8, token_noise=0.1, validation_share=0.05),
        ),
        "viv": Recipe(
            {"problem": "viv", "ranges": {"wiring": (0.5, 1.5)}, "tasks": 512, "episodes": 20, "agent": "gradient"},
            config(
                Architecture(width=48, layers=2, context=256),
                teacher=(pooled_gradient,),
                sequence=400,
                batch=4,
                updates=8000,
                trials=256,
            ),
        ),
        "paper-airfoil": Recipe(
            {"problem": "airfoil", "resolution": "coarse", "tasks": 50, "episodes": 100}, config.paper()
        ),
        "paper-viv": Recipe({"problem": "viv", "tasks": 30, "episodes": 300}, config.paper(prefill=2000)),
    }


def rebuild(name: str, out: store.Location, *, seed: int = 0, progress: Progress = silent) -> Operator:
    """Collect and distil by a recipe, into the folder `operator` of `out`. The same call again resumes."""
    if name not in (known := recipes()):
        raise ValueError(f"unknown recipe {name!r}; choose {', '.join(known)}")
    recipe = known[name]
    histories = Path(out) / "histories"

    def make(folder: Path) -> None:
        stages.run("collected", lambda: collect(out=histories, seed=seed, progress=progress, **recipe.histories))
        operator = distill(histories, Path(out) / "distilled", seed=seed, config=recipe.config, progress=progress)
        made = {
            "command": f"afcjax rebuild {name} --seed {seed} --out DIR",
            "ranges": recipe.histories.get("ranges", {}),
            "seconds": operator.provenance["seconds"] + round(stages.seconds),
        }
        operator.replace(provenance_json=json.dumps(operator.provenance | made)).save(folder)

    with stages_in(out, "recipe's work", {"recipe": name, "seed": seed}, {"seed": seed}) as stages:
        stages.save(OPERATOR_FOLDER, make)
    return load_operator(Path(out) / OPERATOR_FOLDER)
