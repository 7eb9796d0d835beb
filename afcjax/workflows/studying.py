"""The jet paper's DQN study, as one job that resumes and ends in a page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

import afcjax
from afcjax import envs
from afcjax.agents import Constant, Controller, Episode
from afcjax.choices import require_choices
from afcjax.core.evaluation import STARTS, Scorer, split_starts
from afcjax.core.scores import Score, merit
from afcjax.envs import Discretize
from afcjax.envs.body import BodyEnv
from afcjax.envs.synthetic_jet import PRESETS
from afcjax.runs import Progress, agreed, counter, folders, silent, store, take
from afcjax.runs.settings import MOST, require_count
from afcjax.runs.stages import Stages, stages_in
from afcjax.workflows import reporting, study_plan
from afcjax.workflows.controllers import save_controller
from afcjax.workflows.learners import learner, standalone, train_seeds
from afcjax.workflows.problems import PAGE, key_from
from afcjax.workflows.scores import kept
from afcjax.workflows.study_plan import Arm
from afcjax.workflows.training import require_room_for_seeds

if TYPE_CHECKING:
    from afcjax.report import StudyReport

TABLE = "results.csv"
CONTROLLERS = "controllers"
LEVELS = 21


class Study(NamedTuple):
    reports: "list[StudyReport]"
    """One for each preset."""
    folder: Path
    scores: dict[str, list[Score]]
    """For each preset, the score of each of its report's `rows`. No control comes first."""


def _flow(state: Any) -> Any:
    return state.flow


def _trial(env: BodyEnv, params: Any, episode: Episode) -> dict[str, Array]:
    return {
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

    @cached_property
    def starts(self) -> tuple[PRNGKeyArray, PRNGKeyArray]:
        return split_starts(jax.random.fold_in(self.key, 1), *self.problem())

    def scored(self, env: BodyEnv, params: Any, controllers: Controller, starts: PRNGKeyArray) -> Score:
        """Of stacked controllers."""
        scorer = Scorer(env, params, _flow, Partial(_trial, env, params))
        return scorer.compare(starts, {"": controllers}, stacked=[""])[""]

    def baselines(self) -> Score:
        """No control, and the best of DQN's levels held constant, stacked."""
        env, params = self.problem()
        choosing, reported = self.starts
        levels = Discretize(env, LEVELS).actions(params)
        best = merit(self.scored(env, params, Constant(levels), choosing).returns).argmax()
        return self.scored(env, params, Constant(jnp.stack([0 * levels[0], levels[best]])), reported)

    def trained(self, arm: Arm) -> Score:
        env, params = self.problem(arm.placement, arm.variables)
        steps = max(1, round(arm.length * env.episode_steps))
        practice = self.built(placement=arm.placement, variables=arm.variables, episode_steps=steps)[0]
        acts_in, config = learner(arm.agent, practice, params, arm.episodes, **arm.settings(self.preset))
        advance = counter(self.progress, f"{self.preset}: {arm.name}", arm.episodes)
        key = jax.random.fold_in(self.key, 0)
        name = f"{self.preset}-{arm.name}-trained"
        controllers, returns = train_seeds(key, acts_in, params, config, self.seeds, advance, self.stages, name)
        controllers = standalone(controllers, acts_in, params)
        if self.stages.folder:
            folder = self.stages.folder / CONTROLLERS / self.preset / arm.name
            store.save_once(folder, partial(save_controller, controllers, stacked=True))
        score = self.scored(env, params, controllers, self.starts[1])
        return score.replace(episodes=score.episodes | {"curves": returns / steps})

    def report(self, parts: Sequence[study_plan.Part]) -> tuple["StudyReport", list[Score]]:
        report = afcjax.report
        env, params = self.built()
        baselines = kept(self.stages, f"{self.preset}-baselines", self.baselines)
        scores = [take(baselines, slice(row, row + 1)) for row in range(2)]
        free, constant = (report.Trials(score.returns, **score.episodes) for score in scores)

        def trials(arm: Arm) -> Any:
            scores.append(score := kept(self.stages, f"{self.preset}-{arm.name}", partial(self.trained, arm)))
            return report.Trials(score.returns, **score.episodes)

        results = [
            report.StudyPart(part.title, {label: trials(arm) for label, arm in part.arms.items()}, part.ranking)
            for part in parts
        ]
        usual = study_plan.parts(self.preset, 1)["learners"].arms["DQN"]
        low, high = _jet_range(env, params)
        settings = {
            "Flow": reporting.flow_in_words(params),
            "Jet": f"{params.jet_widths[0]:g} wide at x/c = {params.jet_positions[0]:g}, from {low:g} to {high:g} U",
            "Episode": f"{env.episode_steps} actions of {env.action_time:.3g}",
            "DQN": f"{LEVELS} levels, {usual.targets} targets, "
            + ("the paper's settings" if self.preset == "paper" else "the default settings"),
            "Grid": reporting.grid_in_words(env),
            "Scoring": f"{self.seeds} seeds, each from {STARTS} start phases, without exploration",
        }
        nodes = np.asarray(params.mesh.nodes).T
        return report.StudyReport(
            self.preset, settings, nodes, float(params.alpha), env.action_time, free, constant, results
        ), scores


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
        found = [_Bench(key, preset, seeds, options, stages, progress).report(chosen[preset]) for preset in plans]
        reports = [report for report, _ in found]
        with folders.replacing_in(Path(out)) as draft:
            afcjax.report.write_study_table(reports, draft / TABLE)
            afcjax.report.write_study_page(reports, draft / PAGE)
    return Study(reports, Path(out), {report.preset: scores for report, scores in found})
