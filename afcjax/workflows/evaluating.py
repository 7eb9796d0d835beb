"""Testing whether an operator learns in context, on sections that the user names or on fresh tasks."""

import dataclasses
import logging
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import afcjax
from afcjax import distill, envs, geometry
from afcjax.distill.proof import ROWS, require_rows
from afcjax.envs.identity import identity
from afcjax.envs.problem_files import is_problem_file
from afcjax.runs import Progress, agreed, folders, silent, store, take
from afcjax.runs.capacity import require_room
from afcjax.runs.memory import bytes_in
from afcjax.runs.settings import require_count
from afcjax.runs.stages import stages_in
from afcjax.workflows import problems
from afcjax.workflows.controllers import operator_at
from afcjax.workflows.problems import Problem, Section, Source, key_from, unused_folder

_log = logging.getLogger(__name__)
_FRESH_TASKS = 2**31
"""Folded into the seed, so that no seed gives the tasks that `collect` sampled."""


class Trial(NamedTuple):
    names: list[str]
    """Of the tasks."""
    comparison: distill.Comparison
    protocol: distill.Protocol
    picture: Path


def _own_problem(
    operator: distill.Operator, has_sections: bool, options: dict[str, Any]
) -> tuple[Problem, dict[str, tuple[float, float]]]:
    """The operator's own problem with its grid left to the default, and its tasks' ranges."""
    made = operator.provenance
    own = envs.options_of(made.get("environment", {}), made.get("episode_steps", 0))
    bounds = {setting: np.ravel(ends).tolist() for setting, ends in operator.coverage.items() if setting not in options}
    ranges = {setting: (ends[0], ends[1]) for setting, ends in bounds.items() if len(ends) == 2 and ends[0] < ends[1]}
    # Of a setting that was varied, the recipe holds only the bound that chose the grid.
    name = own.pop("name")
    options = {setting: value for setting, value in own.items() if setting not in ("resolution", *ranges)} | options
    built = envs.build(name, **options) if has_sections else envs.build_for(name, ranges, **options)
    return problems.problem_from(built, {}), ranges


def _on_sections(posed: Problem, airfoils: Sequence[Section]) -> tuple[Any, list[str]]:
    """Unprepared tasks, with their names."""
    foils = list(map(geometry.load, airfoils))
    env = problems.on_section(posed, foils[0]).env
    return envs.stack_tasks(list(map(env.task, foils))), [foil.name for foil in foils]


def _require_room(env: envs.Env, task: Any, count: int, protocol: distill.Protocol, rows: Collection[str]) -> None:
    """Each seed on each task holds a copy of the prepared task, an episode's rewards, and its learning curves."""
    numbers = env.episode_steps + protocol.episodes + protocol.ppo_episodes * ("ppo" in rows)
    each = bytes_in(jax.eval_shape(env.prepare, task)) + 2 * 4 * numbers
    require_room(int(count) * int(protocol.seeds) * each, "tasks, seeds and episodes")


def evaluate(
    operator: store.Location,
    airfoils: Sequence[Section] = (),
    *,
    problem: Source | None = None,
    tasks: int | None = None,
    compare: Sequence[str] | None = None,
    seed: int = 0,
    out: store.Location | None = None,
    progress: Progress = silent,
    **options: Any,
) -> Trial:
    """Score an operator beside its rivals, and write a plot and a CSV. The same call with the same `out` resumes.

    Args:
        operator: Its folder, or a shipped one's name.
        airfoils: The sections to score it on. A problem file among them is the `problem`.
        problem: In place of the operator's own, as for `control`. Without sections it is the one task.
        tasks: How many to sample from its range when no section is named: by default 4, or 64 where they are cheap.
        compare: Names from `distill.proof.ROWS`.
        options: Fields of `distill.Protocol`, and whatever `make` takes.

    Returns:
        The tasks' names and the comparison, whose `score(row)` has confidence intervals over the seeds.

    Raises:
        ValueError: Naming a fault of the input.
    """
    trained = operator_at(operator)
    key = key_from(seed)
    chosen = {
        field.name: options.pop(field.name) for field in dataclasses.fields(distill.Protocol) if field.name in options
    }
    if problem is None and (files := list(filter(is_problem_file, airfoils))):
        problem = files[0]
        airfoils = [each for each in airfoils if each is not problem]
    if problem is None:
        posed, ranges = _own_problem(trained, bool(airfoils), options)
    elif tasks is None:
        posed = problems.problem_from(problem, options)
    else:
        raise ValueError("tasks are sampled from the operator's own problem, so no other can be given with them")
    title, env, task = posed
    if airfoils and (tasks is not None or problems.section_of(env, task) is None):
        raise ValueError("sections can be named only for an airfoil operator, and not with a number of tasks")
    usual_count = len(airfoils) or (1 if problem is not None else 64 if env.cheap else 4)
    count = usual_count if tasks is None else tasks
    require_count("tasks", count)
    usual: dict[str, Any] = {
        "episodes": 3 + trained.prefill // env.episode_steps,
        "ppo_episodes": 300 if env.cheap else 100,
    }
    protocol = distill.Protocol(**usual | chosen)
    protocol.check()
    require_rows(compare or ())
    _require_room(env, task, count, protocol, ROWS if compare is None else compare)
    if airfoils:
        unprepared, names = _on_sections(posed, airfoils)
    elif problem is not None:
        unprepared = envs.stack_tasks([task])
        names = [title]
    else:
        unprepared = env.sample_tasks(jax.random.fold_in(key, _FRESH_TASKS), count, **ranges)
        names = [f"Task {number + 1}" for number in range(count)]
    unprepared = agreed(unprepared)
    trained.require_fit(env, take(unprepared, 0))
    for number, name in enumerate(names):
        if reasons := trained.outside(env, take(unprepared, number)):
            _log.warning(f"{name} lies outside the operator's range: {'; '.join(reasons)}.")

    folder = unused_folder("evaluation") if out is None else Path(out)
    # One folder serves both wirings, which share their baselines.
    settings = dataclasses.asdict(dataclasses.replace(protocol, unknown_wiring=False))
    settings |= {"seed": seed, "operator": trained.provenance, **identity(env)}
    with stages_in(folder, "evaluation", settings, unprepared) as stages:
        problems.save_problem(folder, posed)
        prepared = distill.prepare_all(env, unprepared, progress)
        comparison = distill.compare(key, trained, env, prepared, protocol, compare, stages, progress)
        stem = folder / ("rewired" if protocol.unknown_wiring else "comparison")
        title = (
            f"{len(names)} tasks, {protocol.seeds} seeds, {'unknown' if protocol.unknown_wiring else 'given'} wiring"
        )
        gains = {row: (ROWS[row], comparison.gains(row)) for row in comparison.returns if row != "uncontrolled"}
        curves = {
            row: np.mean(curve - comparison.returns["uncontrolled"][..., None], axis=0)
            for row, curve in comparison.curves.items()
        }
        with folders.replacing_in(folder) as draft:
            afcjax.report.write_gains(title, gains, curves, draft / f"{stem.name}.png")
            afcjax.report.write_task_returns(names, comparison.returns, draft / f"{stem.name}.csv")
    return Trial(names, comparison, protocol, stem.with_suffix(".png"))
