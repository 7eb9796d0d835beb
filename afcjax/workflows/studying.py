"""The jet paper's DQN study, as one job that resumes and ends in a page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.tree_util import Partial
from jaxtyping import Array, PRNGKeyArray

import afcjax
from afcjax import envs
from afcjax.agents import Constant, Controller, Episode
from afcjax.choices import require_choices
from afcjax.core.evaluation import STARTS, Scorer, split_starts
from afcjax.core.scores import Score, merit
from afcjax.envs import Discretize, FlowEnv
from afcjax.envs.identity import plain_options
from afcjax.envs.presets.synthetic_jet import PRESETS
from afcjax.runs import Progress, agreed, counter, folders, silent, store, take
from afcjax.runs.settings import MOST, require_count
from afcjax.runs.stages import Stages, stages_in
from afcjax.snapshot import Snapshot
from afcjax.workflows import problems, study_plan
from afcjax.workflows.controllers import save_controller
from afcjax.workflows.learners import PAPER_LEVELS, learner, standalone, train_seeds
from afcjax.workflows.problems import PAGE, Source
from afcjax.workflows.scores import kept
from afcjax.workflows.study_plan import Arm
from afcjax.workflows.training import require_room_for_seeds

if TYPE_CHECKING:
    from afcjax.report import StudyReport

TABLE = "results.csv"
CONTROLLERS = "controllers"
PROBLEMS = "problems"


class Study(NamedTuple):
    reports: "list[StudyReport]"
    """One for each preset."""
    folder: Path
    scores: dict[str, list[Score]]
    """For each preset, the score of each of its report's `rows`. No control comes first."""


def _vorticity(env: FlowEnv, params: Any, state: Any) -> Array:
    return _snapshot(env, params, state).fields["vorticity"]


def _snapshot(env: Any, params: Any, state: Any) -> Snapshot:
    return env.snapshot(state, params)


def _trial(env: FlowEnv, params: Any, episode: Episode) -> dict[str, Array]:
    return {
        "cl": episode.info["cl_history"].ravel(),
        "cd": episode.info["cd_history"].ravel(),
        "jet": episode.info["jets"][:, 0],
        "vorticity": episode.recorded[-1],
    }


def _trials(score: Score) -> Any:
    return afcjax.report.Trials(score.returns, **score.episodes, figures=score.values)


@dataclass
class _Bench:
    """One preset. Every controller is scored on its usual episode, from the same start phases."""

    key: PRNGKeyArray
    preset: str
    seeds: int
    options: dict[str, Any]
    stages: Stages
    progress: Progress
    prepared: dict[tuple[str, str], tuple[Any, Any]] = field(default_factory=dict)

    def built(self, **changes: Any) -> tuple[Any, Any]:
        return envs.build("synthetic-jet", preset=self.preset, **self.options | changes)

    def problem(self, placement: str = "full", variables: str = "both") -> tuple[Any, Any]:
        if (placement, variables) not in self.prepared:
            env, params = self.built(placement=placement, variables=variables)
            self.prepared[placement, variables] = env, agreed(env.prepare(agreed(params)))
        return self.prepared[placement, variables]

    @cached_property
    def starts(self) -> tuple[PRNGKeyArray, PRNGKeyArray]:
        return split_starts(jax.random.fold_in(self.key, 1), *self.problem())

    def scored(self, env: FlowEnv, params: Any, controllers: Controller, starts: PRNGKeyArray) -> Score:
        """Of stacked controllers."""
        scorer = Scorer(env, params, Partial(_vorticity, env, params), Partial(_trial, env, params))
        return scorer.compare(starts, {"": controllers}, stacked=[""])[""]

    def baselines(self) -> Score:
        """No control, and the best of DQN's levels held constant, stacked."""
        env, params = self.problem()
        choosing, reported = self.starts
        levels = Discretize(env, PAPER_LEVELS).actions(params)
        best = merit(self.scored(env, params, Constant(levels), choosing[:4]).returns).argmax()
        return self.scored(env, params, Constant(jnp.stack([0 * levels[0], levels[best]])), reported)

    def layout(self) -> dict[str, Any]:
        """The arrays that the wake is drawn on."""
        env, params = self.problem()
        snapshot = _snapshot(env, params, env.reset(self.key, params)[1])
        names = "points", "cells", "actuators", "actuator_directions"
        return {name: getattr(snapshot, name) for name in names} | {"outline": snapshot.outlines[0]}

    def trained(self, arm: Arm) -> Score:
        env, params = self.problem(arm.placement, arm.variables)
        steps = max(1, round(arm.length * env.episode_steps))
        practice = self.built(placement=arm.placement, variables=arm.variables, episode_steps=steps)[0]
        acts_in, config = learner(arm.agent, practice, params, arm.episodes, **arm.settings(self.preset))
        advance = counter(self.progress, f"{self.preset}: {arm.name}", arm.episodes)
        key = jax.random.fold_in(self.key, 0)
        name = f"{self.preset}-{arm.name}-trained"
        controllers, returns = train_seeds(key, acts_in, params, config, self.seeds, advance, self.stages, name)
        controllers = standalone(controllers, practice, acts_in, params)
        self.stages.save(f"{CONTROLLERS}/{self.preset}/{arm.name}", partial(save_controller, controllers, stacked=True))
        score = self.scored(env, params, controllers, self.starts[1])
        return score.replace(episodes=score.episodes | {"curves": returns / steps})

    def report(self, parts: Sequence[study_plan.Part]) -> tuple["StudyReport", list[Score]]:
        report = afcjax.report
        env, params = self.built()
        baselines = kept(self.stages, f"{self.preset}-baselines", self.baselines)
        scores = [take(baselines, slice(row, row + 1)) for row in range(2)]
        free, constant = (_trials(score) for score in scores)

        def trials(arm: Arm) -> Any:
            scores.append(score := kept(self.stages, f"{self.preset}-{arm.name}", partial(self.trained, arm)))
            return _trials(score)

        results = [
            report.StudyPart(part.title, {label: trials(arm) for label, arm in part.arms.items()}, part.ranking)
            for part in parts
        ]
        usual = study_plan.parts(self.preset, 1)["learners"].arms["DQN"]
        settings = env.in_words(params) | {
            "DQN": f"{PAPER_LEVELS} levels, {usual.targets} targets, "
            + ("the paper's settings" if self.preset == "paper" else "the default settings"),
            "Scoring": f"{self.seeds} seeds, each from {STARTS} start phases, without exploration",
        }
        arrays = self.stages.run(f"{self.preset}-layout", self.layout)
        layout = Snapshot(fields={}, outlines=(arrays.pop("outline"),), **arrays)
        return report.StudyReport(self.preset, settings, layout, env.action_time, free, constant, results), scores


def _require_possible(preset: str, env: FlowEnv, params: Any, parts: Sequence[study_plan.Part], seeds: int) -> None:
    """Refuse a study before its first arm, and not hours later at its longest."""
    if "sensors" in env.recipe or env.action_space(params).shape != (1,) or env.solver.writes_cases:
        raise ValueError("the study needs one jet, the solver 'native', and its own sensors, which it varies")
    longest = max((arm for part in parts for arm in part.arms.values()), key=lambda arm: arm.episodes)
    if longest.episodes > MOST:
        raise ValueError(f"episodes must be at most {MOST:,} in every arm, and one has {longest.episodes:,}")
    acts_in, config = learner(longest.agent, env, params, longest.episodes, **longest.settings(preset))
    require_room_for_seeds(acts_in, params, config, seeds)


def _options_of(problem: problems.Problem) -> dict[str, Any]:
    """The options from which each arm makes its own problem, with other sensors or a longer episode."""
    foil = problems.section_of(problem.env, problem.params)
    options = foil and problems.options_of(problems.on_section(problem, foil))
    if not options or "placement" not in options:
        raise ValueError("the study's problem must be made from synthetic-jet")
    return {name: value for name, value in options.items() if name != "name"} | {"airfoil": foil}


def study(
    out: store.Location,
    *,
    problem: Source | None = None,
    presets: Sequence[str] | None = None,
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
        problem: One made from `synthetic-jet`, as `control` takes it. It gives the preset and the options.
        presets: By default both.
        parts: Some of learners, placement, variables, targets, episodes, length and network; by default all.
        options: Passed to `make`.

    Returns:
        For each preset, what the page shows and each arm's score.

    Raises:
        ValueError: Naming a fault of the input.
    """
    require_count("episodes", episodes)
    require_count("seeds", seeds, least=2)
    if problem is not None:
        if presets is not None:
            raise ValueError("a problem has its own preset, so presets cannot be given with one")
        options = _options_of(problems.problem_from(problem, options))
        presets = [options.pop("preset")]
    presets = tuple(PRESETS) if presets is None else presets
    require_choices("preset", presets, PRESETS)
    key = problems.key_from(seed)
    plans = {preset: study_plan.parts(preset, episodes) for preset in presets}
    if not plans or (parts is not None and not parts):
        raise ValueError("a study needs at least one preset and one part")
    require_choices("part", parts or (), plans[presets[0]])
    if "airfoil" in options:
        options["airfoil"] = afcjax.geometry.load(options["airfoil"])
    posed = {preset: problems.problem_from("synthetic-jet", options | {"preset": preset}) for preset in presets}
    chosen = {preset: [plan[name] for name in parts or plan] for preset, plan in plans.items()}
    for preset, (_, env, params) in posed.items():
        _require_possible(preset, env, params, chosen[preset], seeds)
    settings = {
        "seed": seed,
        "seeds": seeds,
        "options": plain_options({name: value for name, value in options.items() if name != "airfoil"}),
    }
    with stages_in(out, "study", settings, {"wall": posed[presets[0]].params.mesh.wall}) as stages:
        for preset, each in posed.items():
            problems.save_problem(Path(out) / PROBLEMS / preset, each)
        found = [_Bench(key, preset, seeds, options, stages, progress).report(chosen[preset]) for preset in plans]
        reports = [report for report, _ in found]
        with folders.replacing_in(Path(out)) as draft:
            afcjax.report.write_study_table(reports, draft / TABLE)
            afcjax.report.write_study_page(reports, draft / PAGE)
    return Study(reports, Path(out), {report.preset: scores for report, scores in found})
