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
from afcjax.envs.section import Section
from afcjax.runs import Progress, agreed, folders, silent, store, take
from afcjax.runs.capacity import require_room
from afcjax.runs.memory import bytes_in
from afcjax.runs.settings import require_count
from afcjax.runs.stages import stages_in
from afcjax.workflows.controllers import operator_at
from afcjax.workflows.problems import key_from, unused_folder

_log = logging.getLogger(__name__)
_FRESH_TASKS = 2**31
"""Folded into the seed, so that no seed gives the tasks that `collect` sampled."""


class Trial(NamedTuple):
    names: list[str]
    """Of the tasks."""
    comparison: distill.Comparison
    protocol: distill.Protocol
    picture: Path


def _problem(
    operator: distill.Operator, airfoils: Sequence[Section], count: int | None, options: dict[str, Any]
) -> tuple[envs.Env, Any, dict[str, tuple[float, float]]]:
    """The operator's own problem with its grid left to the default, one unprepared task, and its tasks' ranges."""
    made = operator.provenance
    own = envs.options_of(made.get("environment", {}), made.get("episode_steps", 0))
    bounds = {setting: np.ravel(ends).tolist() for setting, ends in operator.coverage.items() if setting not in options}
    ranges = {setting: (ends[0], ends[1]) for setting, ends in bounds.items() if len(ends) == 2 and ends[0] < ends[1]}
    # Of a setting that was varied, the recipe holds only the bound that chose the grid.
    name = own.pop("name")
    options = {setting: value for setting, value in own.items() if setting not in ("resolution", *ranges)} | options
    if airfoils:
        if name != "airfoil" or count is not None:
            raise ValueError("sections can be named only for an airfoil operator, and not with a number of tasks")
        return *envs.build(name, **options), ranges
    return *envs.build_for(name, ranges, **options), ranges


def _tasks(
    env: Any, airfoils: Sequence[Section], count: int, seed: int, ranges: dict[str, tuple[float, float]]
) -> tuple[Any, list[str]]:
    """Unprepared tasks, with their names."""
    if airfoils:
        foils = list(map(geometry.load, airfoils))
        return envs.stack_tasks(list(map(env.task, foils))), [foil.name for foil in foils]
    tasks = env.sample_tasks(jax.random.fold_in(key_from(seed), _FRESH_TASKS), count, **ranges)
    return tasks, [f"Task {number + 1}" for number in range(count)]


def _require_room(env: envs.Env, task: Any, count: int, protocol: distill.Protocol, rows: Collection[str]) -> None:
    """Each seed on each task holds a copy of the prepared task, an episode's rewards, and its learning curves."""
    numbers = env.episode_steps + protocol.episodes + protocol.ppo_episodes * ("ppo" in rows)
    each = bytes_in(jax.eval_shape(env.prepare, task)) + 2 * 4 * numbers
    require_room(int(count) * int(protocol.seeds) * each, "tasks, seeds and episodes")


def evaluate(
    operator: store.Location,
    airfoils: Sequence[Section] = (),
    *,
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
        tasks: How many to sample from its range when no section is named: by default 4, or 64 where they are cheap.
        compare: Names from `distill.proof.ROWS`.
        options: Fields of `distill.Protocol`, and whatever `make` takes.

    Raises:
        ValueError: Naming a fault of the input.
    """
    trained, key = operator_at(operator), key_from(seed)
    chosen = {
        field.name: options.pop(field.name) for field in dataclasses.fields(distill.Protocol) if field.name in options
    }
    env, task, ranges = _problem(trained, airfoils, tasks, options)
    count = (len(airfoils) or (64 if env.cheap else 4)) if tasks is None else tasks
    require_count("tasks", count)
    usual: dict[str, Any] = {
        "episodes": 3 + trained.prefill // env.episode_steps,
        "ppo_episodes": 300 if env.cheap else 100,
    }
    protocol = distill.Protocol(**usual | chosen)
    protocol.check()
    require_rows(compare or ())
    _require_room(env, task, count, protocol, ROWS if compare is None else compare)
    unprepared, names = _tasks(env, airfoils, count, seed, ranges)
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
