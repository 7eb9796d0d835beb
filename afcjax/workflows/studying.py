"""The jet paper's DQN study, as one job that resumes and ends in a page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

import afcjax
from afcjax import envs
from afcjax.agents import Constant, Controller, rollout, spread_starts
from afcjax.agents.search import returns_of
from afcjax.choices import require_choices
from afcjax.envs import Discretize
from afcjax.envs.body import BodyEnv
from afcjax.envs.synthetic_jet import PRESETS
from afcjax.runs import Progress, agreed, counter, folders, silent, spread, store, take
from afcjax.runs.settings import MOST, require_count
from afcjax.runs.stages import Stages, stages_in
from afcjax.workflows import reporting, study_plan
from afcjax.workflows.controllers import save_controller
from afcjax.workflows.learners import learner, standalone, train_seeds
from afcjax.workflows.problems import PAGE, key_from
from afcjax.workflows.study_plan import Arm
from afcjax.workflows.training import require_room_for_seeds

if TYPE_CHECKING:
    from afcjax.report import StudyReport

TABLE, CONTROLLERS = "results.csv", "controllers"
SCORED_STARTS, LEVELS = 4, 21


class Study(NamedTuple):
    reports: "list[StudyReport]"
    """One for each preset."""
    folder: Path


def _trial(starts: PRNGKeyArray, env: BodyEnv, params: Any, item: tuple[Array, Controller]) -> dict[str, Array]:
    episode = rollout(starts[item[0]], env, params, item[1], record=lambda state: state.flow)
    return {
        "scores": episode.total,
        "cl": episode.info["cl_history"].ravel(),
        "cd": episode.info["cd_history"].ravel(),
        "jet": episode.info["jets"][:, 0],
        "vorticity": env.solver.vorticity(env.case(params), take(episode.recorded, -1)).T,
    }


@dataclass
class _Bench:
    """One preset. Every controller is scored on its usual episode, from the same start phases."""

    key: PRNGKeyArray
    preset: str
    seeds: int
    options: dict[str, Any]
    stages: Stages
    progress: Progress
    problems: dict[tuple[str, str], tuple[Any, Any]] = field(default_factory=dict)

    def built(self, **changes: Any) -> tuple[Any, Any]:
        return envs.build("synthetic-jet", preset=self.preset, **self.options | changes)

    def problem(self, placement: str = "full", variables: str = "both") -> tuple[Any, Any]:
        if (placement, variables) not in self.problems:
            env, params = self.built(placement=placement, variables=variables)
            self.problems[placement, variables] = env, agreed(env.prepare(agreed(params)))
        return self.problems[placement, variables]

    def scored(self, env: BodyEnv, params: Any, controllers: Controller) -> dict[str, np.ndarray]:
        """The trials of stacked controllers, as (controllers, starts, ...)."""
        starts = agreed(spread_starts(jax.random.fold_in(self.key, 1), *self.problem(), SCORED_STARTS))
        count = len(jax.tree.leaves(controllers)[0])
        which, start = np.indices((count, SCORED_STARTS)).reshape(2, -1)
        trials = spread(Partial(_trial, starts, env, params), (start, take(jax.device_get(controllers), which)))
        return {name: values.reshape(count, SCORED_STARTS, *values.shape[1:]) for name, values in trials.items()}

    def baselines(self) -> dict[str, np.ndarray]:
        """No control, and the best of DQN's levels held constant, which is chosen from other start phases."""
        env, params = self.problem()
        levels, starts = Discretize(env, LEVELS).actions(params), jax.random.split(jax.random.fold_in(self.key, 2))
        best = np.nanargmax(returns_of(starts, env, params, Constant(levels)).mean(axis=1))
        return self.scored(env, params, Constant(jnp.stack([0 * levels[0], levels[best]])))

    def trained(self, arm: Arm) -> dict[str, np.ndarray]:
        env, params = self.problem(arm.placement, arm.variables)
        steps = max(1, round(arm.length * env.episode_steps))
        practice = self.built(placement=arm.placement, variables=arm.variables, episode_steps=steps)[0]
        acts_in, config = learner(arm.agent, practice, params, arm.episodes, **arm.settings(self.preset))
        advance = counter(self.progress, f"{self.preset}: {arm.name}", arm.episodes)
        key, name = jax.random.fold_in(self.key, 0), f"{self.preset}-{arm.name}-trained"
        controllers, returns = train_seeds(key, acts_in, params, config, self.seeds, advance, self.stages, name)
        controllers = standalone(controllers, acts_in, params)
        if self.stages.folder:
            kept = self.stages.folder / CONTROLLERS / self.preset / arm.name
            store.save_once(kept, partial(save_controller, controllers, stacked=True))
        return self.scored(env, params, controllers) | {"curves": returns / steps}

    def report(self, parts: Sequence[study_plan.Part]) -> "StudyReport":
        report, (env, params) = afcjax.report, self.built()
        baselines = self.stages.run(f"{self.preset}-baselines", self.baselines)
        free, constant = (report.Trials(**take(baselines, slice(row, row + 1))) for row in range(2))

        def trials(arm: Arm) -> Any:
            return report.Trials(**self.stages.run(f"{self.preset}-{arm.name}", Partial(self.trained, arm)))

        results = [
            report.StudyPart(part.title, {label: trials(arm) for label, arm in part.arms.items()}, part.ranking)
            for part in parts
        ]
        usual, (low, high) = study_plan.parts(self.preset, 1)["learners"].arms["DQN"], _jet_range(env, params)
        settings = {
            "Flow": reporting.flow_in_words(params),
            "Jet": f"{params.jet_widths[0]:g} wide at x/c = {params.jet_positions[0]:g}, from {low:g} to {high:g} U",
            "Episode": f"{env.episode_steps} actions of {env.action_time:.3g}",
            "DQN": f"{LEVELS} levels, {usual.targets} targets, "
            + ("the paper's settings" if self.preset == "paper" else "the default settings"),
            "Grid": reporting.grid_in_words(env),
            "Scoring": f"{self.seeds} seeds, each from {SCORED_STARTS} start phases, without exploration",
        }
        nodes = np.asarray(params.mesh.nodes).T
        return report.StudyReport(
            self.preset, settings, nodes, float(params.alpha), env.action_time, free, constant, results
        )


def _jet_range(env: Any, params: Any) -> tuple[float, float]:
    return env.action_space(params).low * float(params.jet_speed), float(params.jet_speed)


def _require_possible(preset: str, env: BodyEnv, params: Any, parts: Sequence[study_plan.Part], seeds: int) -> None:
    """Refuse too large a study before its first arm, and not hours later at its longest."""
    longest = max((arm for part in parts for arm in part.arms.values()), key=lambda arm: arm.episodes)
    if longest.episodes > MOST:
        raise ValueError(f"episodes must be at most {MOST:,} in every arm, and one has {longest.episodes:,}")
    acts_in, config = learner(longest.agent, env, params, longest.episodes, **longest.settings(preset))
    require_room_for_seeds(acts_in, params, config, seeds)


def study(
    out: store.Location,
    *,
    presets: Sequence[str] = tuple(PRESETS),
    parts: Sequence[str] | None = None,
    episodes: int = 300,
    seeds: int = 3,
    seed: int = 0,
    progress: Progress = silent,
    **options: Any,
) -> Study:
    """Train and score every arm of the study, and write its page, table and controllers to a folder.

    The same call again resumes, and one with other presets or parts adds to the folder.

    Args:
        parts: Some of learners, placement, variables, targets, episodes, length and network; by default all.
        options: Passed to `make`.

    Raises:
        ValueError: Naming a fault of the input.
    """
    require_count("episodes", episodes)
    require_count("seeds", seeds, least=2)
    require_choices("preset", presets, PRESETS)
    plans, key = {preset: study_plan.parts(preset, episodes) for preset in presets}, key_from(seed)
    if not plans or (parts is not None and not parts):
        raise ValueError("a study needs at least one preset and one part")
    require_choices("part", parts or (), plans[presets[0]])
    if "airfoil" in options:
        options["airfoil"] = afcjax.geometry.load(options["airfoil"])
    problems = {preset: envs.build("synthetic-jet", preset=preset, **options) for preset in presets}
    chosen = {preset: [plan[name] for name in parts or plan] for preset, plan in plans.items()}
    for preset, (env, params) in problems.items():
        _require_possible(preset, env, params, chosen[preset], seeds)
    settings = {
        "seed": seed,
        "seeds": seeds,
        "options": {name: value for name, value in options.items() if name != "airfoil"},
    }
    with stages_in(out, "study", settings, {"wall": problems[presets[0]][1].mesh.wall}) as stages:
        reports = [_Bench(key, preset, seeds, options, stages, progress).report(chosen[preset]) for preset in plans]
        with folders.replacing_in(Path(out)) as draft:
            afcjax.report.write_study_table(reports, draft / TABLE)
            afcjax.report.write_study_page(reports, draft / PAGE)
    return Study(reports, Path(out))
