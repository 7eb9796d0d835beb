"""Designing a section, alone or together with its controller, as one job that resumes and ends in a page."""

import dataclasses
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import Partial
from jaxtyping import PRNGKeyArray

import afcjax
from afcjax import distill, envs, geometry
from afcjax.agents import Controller, baselines
from afcjax.choices import require_choice
from afcjax.core.evaluation import STARTS, Scorer, spread_starts
from afcjax.core.scores import Score
from afcjax.envs import FlowEnv
from afcjax.envs.identity import identity
from afcjax.envs.params import plain
from afcjax.runs import Progress, agreed, counter, folders, join, silent, spread, store, take
from afcjax.runs.settings import require_count
from afcjax.runs.stages import Stages, stages_in
from afcjax.workflows import problems, reporting
from afcjax.workflows.controllers import CONTROLLER_FOLDER, operator_at, save_controller
from afcjax.workflows.problems import PAGE, Source
from afcjax.workflows.scores import labelled

if TYPE_CHECKING:
    from afcjax.shape import Search, SectionSpace

SECTION = "best.dat"
SAMPLES = "samples.csv"
CONTROL_EVERY = 10
PPO_EPISODES = 100
LABELS = {
    "baseline": "Baseline",
    "baseline_controlled": "Baseline, controlled",
    "best": "Optimized",
    "controlled": "Optimized and controlled",
}
_JOINT = "controlled-return"
_SEARCH, _ASSESSING, _LEARNING, _SCORING = range(4)
"""Streams of random numbers."""

_log = logging.getLogger(__name__)


class Design(NamedTuple):
    baseline: geometry.Airfoil
    best: geometry.Airfoil
    scores: dict[str, Score]
    """By the roles of `LABELS`, on the grid of the check."""
    points: np.ndarray
    """The CST weights of every section that was tried, the baseline's first."""
    values: np.ndarray
    """Of the objective, on the grid of the search; NaN where a section failed."""
    notes: list[str]
    folder: Path


@dataclass
class _Loop:
    key: PRNGKeyArray
    env: FlowEnv
    space: "SectionSpace"
    search: "Search"
    objective: str
    operator: distill.Operator | None
    """None if it does not cover this flow."""
    stages: Stages
    samples: list[dict[str, np.ndarray]] = field(default_factory=list)
    controlled: dict[int, float] = field(default_factory=dict)
    """The operator's return on the section that the surrogate thought best, by how many had been tried."""

    def assess(self, points: np.ndarray, with_control: bool) -> dict[str, np.ndarray]:
        # Each host fits its own surrogate, and a difference in rounding can move its maximum far.
        points = agreed(points)
        key = jax.random.fold_in(self.key, _ASSESSING)
        operator = self.operator if with_control else None
        return afcjax.shape.assess(key, self.env, self.space.section, points, operator) | {"points": points}

    def _sample(self, name: str, choose: Any) -> None:
        found = self.stages.run(name, lambda: self.assess(choose(), self.objective == _JOINT))
        self.search = afcjax.shape.tell(self.search, found["points"], afcjax.shape.OBJECTIVES[self.objective](found))
        self.samples.append(found)

    def run(self, iterations: int, batch: int, progress: Progress) -> None:
        shape = afcjax.shape
        advance = counter(progress, "Searching", iterations + 1)
        self._sample("first", lambda: np.vstack([self.space.baseline, shape.ask(self.search, self.search.initial)[1:]]))
        advance(1)
        for number in range(1, iterations + 1):
            self._sample(f"iteration-{number}", lambda: shape.ask(self.search, batch))
            is_due = number % CONTROL_EVERY == 0 and self.objective != _JOINT
            if is_due and self.operator and agreed(self.search.usable).any():
                found = self.stages.run(
                    f"control-{number}", lambda: self.assess(shape.predicted_best(self.search)[None], True)
                )
                self.controlled[len(self.search.values)] = float(found["return"][0])
            advance(1)

    def winner(self) -> np.ndarray:
        """The section tried that the surrogate rates highest, which one lucky episode does not decide."""
        search = self.search
        eligible = agreed(search.usable)
        if not eligible.any():
            raise ValueError("every section failed; try narrower bounds or a finer resolution")
        # The baseline lies on its own limit of thickness, which the search keeps a little clear of.
        eligible[0] = np.isfinite(search.values[0]) and self.space.admits_baseline
        ratings = np.where(eligible, afcjax.shape.predict(search, search.points)[0], -np.inf)
        return search.points[agreed(ratings).argmax()]


def _learnt(key: PRNGKeyArray, env: FlowEnv, operator: distill.Operator | None, task: Any) -> Controller:
    params = env.prepare(task)
    if operator is None:
        return afcjax.ppo.train(key, env, params, afcjax.ppo.usual(env, PPO_EPISODES)).controller
    return distill.evaluate(key, operator, env, params, 3).controller


def _checked(
    key: PRNGKeyArray, env: FlowEnv, tasks: Any, controllers: Controller, on_done: Callable[[int], None]
) -> dict[str, Score]:
    """Both sections without and with control, from the same starts. Each episode records its mean fields."""
    starts = spread_starts(key, env, take(tasks, 0), STARTS)
    scores: dict[str, Score] = {}
    for number, (free, controlled) in enumerate([("baseline", "baseline_controlled"), ("best", "controlled")]):
        params = take(tasks, number)
        rivals = {free: baselines.no_control(env, params), controlled: take(controllers, number)}
        scorer = Scorer(env, params, *reporting.averaging(env, params))
        scores |= scorer.compare(starts, rivals, on_done=on_done)
    if lost := [role for role, score in scores.items() if score.diverged == STARTS]:
        raise ValueError(f"the flow diverged in every episode of the case '{LABELS[lost[0]]}'; try a finer check")
    return labelled(scores, LABELS)


def _tasks(env: FlowEnv, foils: list[geometry.Airfoil]) -> Any:
    return agreed(jax.device_get(envs.stack_tasks(list(map(env.task, foils)))))


def _covered(operator: distill.Operator, name: str, limits: tuple[float, float]) -> tuple[float, float]:
    low, high = np.asarray(operator.coverage[name]).tolist()
    return max(limits[0], low), min(limits[1], high)


def optimize(
    problem: Source | None = None,
    *,
    objective: str = "lift-to-drag",
    iterations: int = 50,
    batch: int = 1,
    check: str = "fine",
    operator: store.Location | None = None,
    seed: int = 0,
    out: store.Location | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Design:
    """Search the CST sections around a baseline, and write the best, its controller and a page to a folder.

    The defaults are the operator paper's loop. The same call again resumes.

    Args:
        problem: As for `control`: the baseline section, or a flow past it with any jets, sensors and reward.
        objective: "lift-to-drag" or "return" without control, or "controlled-return" for joint design.
        batch: Sections an iteration, which run on all devices.
        check: The resolution at which the baseline and the winner are scored, always by the native solver.
        options: Those of `shape.around`, and the rest for `make`.

    Returns:
        Both sections, their scores without and with control, and every section that was tried.

    Raises:
        ValueError: Naming a fault of the input, or if every section failed.
    """
    require_count("iterations", iterations, least=0)
    require_count("batch", batch)
    key = problems.key_from(seed)
    shape = afcjax.shape
    require_choice("objective", objective, shape.OBJECTIVES)
    region = {
        name: options.pop(name) for name in ("freedom", "order", "bounds", "thickness", "camber") if name in options
    }
    source = options.pop("airfoil", "airfoil") if problem is None else problem
    posed = problems.problem_from(source, options)
    if (foil := problems.section_of(posed.env, posed.params)) is None:
        raise ValueError(f"optimize needs a flow past a section, and {posed.title} is none")
    _, env, params = problems.on_section(posed, foil)
    space = shape.around(foil, **region)
    recipe = {name: value for name, value in env.recipe.items() if name not in ("solver", "development_time")}
    finer: Any = envs.rebuild(recipe | {"resolution": check}, env.episode_steps)
    pretrained = operator_at("airfoil" if operator is None else operator)
    # Whether it covers the flow is judged on a section that it knows. Each section's own shape is judged later.
    usual = {name: pretrained.coverage[name].mean() for name in ("thickness", "camber") if name in pretrained.coverage}
    uncovered = pretrained.outside(env, params.replace(**usual))
    if objective == _JOINT:
        if uncovered:
            raise ValueError(f"joint design needs an operator for this flow: {'; '.join(uncovered)}")
        space = space._replace(
            thickness=_covered(pretrained, "thickness", space.thickness),
            camber=_covered(pretrained, "camber", space.camber),
        )
    space = agreed(space)
    search = space.search(jax.random.fold_in(key, _SEARCH))
    if search.initial + iterations * batch > shape.MAX_POINTS:
        raise ValueError(f"iterations times batch must be at most {shape.MAX_POINTS - search.initial}")

    folder = Path(f"{problems.stem_of(source, posed.title)}-optimize" if out is None else out)
    settings = {"objective": objective, "iterations": iterations, "batch": batch, "check": check, "seed": seed}
    settings |= {**identity(env), "operator": pretrained.provenance}
    # Another machine may round the last digits of the same bounds differently.
    limits = plain({name: np.round(value, 8) for name, value in space._asdict().items()})
    with stages_in(folder, "design", settings | limits, {"baseline": foil.coordinates}) as stages:
        loop = _Loop(key, env, space, search, objective, None if uncovered else pretrained, stages)
        loop.run(iterations, batch, progress)
        best = dataclasses.replace(space.section(loop.winner()), name=f"Optimized {foil.name}")

        reasons = [reason for each in (foil, best) for reason in pretrained.outside(env, env.task(each))]
        notes = [f"PPO controls both sections in place of the operator: {reasons[0]}."] if reasons else []
        if failed := int(np.isnan(loop.search.values).sum()):
            notes.append(f"{failed} of {len(loop.search.values)} sections could not be mapped, or diverged.")
        for note in notes:
            _log.warning(note)
        advance = counter(progress, f"Checking on the {check} grid", 2 + len(LABELS) * STARTS)
        learn = Partial(_learnt, jax.random.fold_in(key, _LEARNING), env, None if reasons else pretrained)
        controllers = spread(learn, _tasks(env, [foil, best]), advance)
        tasks = distill.prepare_all(finer, _tasks(finer, [foil, best]))
        scores = _checked(jax.random.fold_in(key, _SCORING), finer, tasks, controllers, advance)
        grid = finer.in_words(take(tasks, 0))["Grid"]
        report = afcjax.report.DesignReport(
            title=foil.name,
            objective=objective,
            notes=notes,
            settings=reporting.design_settings(env, params, space, grid, seed),
            samples=join(loop.samples) | {"values": loop.search.values},
            controlled=loop.controlled,
            cases={
                role: reporting.design_case(score, foil if role.startswith("baseline") else best)
                for role, score in scores.items()
            },
        )
        controller = take(controllers, 1).made_for(env, params)
        stages.save(CONTROLLER_FOLDER, partial(save_controller, controller))
        problems.save_problem(folder, problems.on_section(posed, best))
        with folders.replacing_in(folder) as draft:
            geometry.save(best, draft / SECTION)
            afcjax.report.write_samples(report, draft / SAMPLES)
            afcjax.report.write_design_page(report, draft / PAGE)
    return Design(foil, best, scores, loop.search.points, loop.search.values, notes, folder)
