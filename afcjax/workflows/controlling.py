"""The main job: from a problem to its best controller, with a page that sets it beside its baselines."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

import afcjax
from afcjax.agents import Controller
from afcjax.agents.waveform import Waveform, waveform
from afcjax.core.evaluation import Scorer
from afcjax.core.scores import Score
from afcjax.envs import Env, Params
from afcjax.runs import Progress, counter, folders, silent, store, take
from afcjax.workflows import checking, methods, problems, reporting
from afcjax.workflows.checking import Check
from afcjax.workflows.controllers import CONTROLLER_FOLDER, save_controller
from afcjax.workflows.finding import Found, find_controller, require_settings
from afcjax.workflows.problems import PAGE, Source

MAX_EPISODE_STEPS = 5000
"""Every step's vorticity is held while an episode runs."""
FORCES = "forces.csv"

_log = logging.getLogger(__name__)


class ControlResult(NamedTuple):
    title: str
    method: str
    """The one that was asked for, or else the one that won."""
    notes: list[str]
    controller: Controller
    """The one that was stored."""
    returns: np.ndarray
    """Of each learning episode; NaN where it diverged."""
    scores: dict[str, Score]
    """As `find_controller` gives them."""
    constant_action: np.ndarray
    folder: Path
    stored: str
    """Which of the scores is the stored controller's. It did best from other starts than theirs."""
    forcing: Waveform | None
    """The best periodic forcing."""
    checks: dict[str, Check]
    """The stored controller `on_rig`, and on the `finer` grid if there is one; and the feedback `blind`."""
    episodes: float
    """How many the search took."""

    @property
    def page(self) -> Path:
        return self.folder / PAGE


def control(
    problem: Source | None = None,
    *,
    method: str | None = None,
    operator: store.Location | None = None,
    budget: int | None = None,
    episodes: int | None = None,
    delay: int | None = None,
    noise: float | None = None,
    finer: bool = True,
    seed: int = 0,
    out: store.Location | None = None,
    progress: Progress = silent,
    **options: Any,
) -> ControlResult:
    """Run `find_controller`, and write the controller, its histories and its page to a new folder.

    Args:
        problem: `(env, params)`, a problem's name or `.toml` file, or a section: a coordinate file, a NACA name or an
            `Airfoil`. The option `airfoil` alone states one too.
        method, operator, budget, episodes, delay, noise: As for `find_controller`.
        finer: Whether to run the controller on the next finer grid too.
        options: Passed to `make`.

    Returns:
        The stored controller, the scores, the checks and the folder.

    Raises:
        ValueError: Naming a fault of the input, or if the flow diverged throughout.
    """
    settings: dict[str, Any] = {"method": method, "operator": operator, "budget": budget, "episodes": episodes}
    settings |= {"delay": delay, "noise": noise}
    require_settings(**settings)
    finding_key, checking_key = jax.random.split(problems.key_from(seed))
    source = options.pop("airfoil", "airfoil") if problem is None else problem
    title, env, params = posed = problems.problem_from(source, options)
    if env.episode_steps > MAX_EPISODE_STEPS:
        raise ValueError(f"episode_steps must be at most {MAX_EPISODE_STEPS} for control")
    stem = problems.stem_of(source, title)
    folder = folders.require_new(problems.unused_folder(f"{stem}-control") if out is None else out)
    methods.require_fit(env, params, method, operator, episodes)

    developed = counter(progress, "Developing the flow", 1)
    refined, remarks = checking.start_finer(env, params) if finer else (None, [])
    params = env.prepare(params)
    env.check(params)
    developed(1)

    found = find_controller(finding_key, env, params, progress=progress, **settings)
    checks = checking.on_this_grid(found)
    if refined and found.stored != "uncontrolled":
        try:
            checks["finer"] = checking.on_finer_grid(checking_key, *refined, found, progress)
        except ValueError as error:
            # The search's result is worth keeping all the same.
            remarks.append(f"It could not be checked on the next finer grid: {error}.")
    remarks += checking.why_nothing_gains(env, params, found)
    for remark in remarks:
        _log.warning(remark)
    notes = found.notes + remarks

    written = counter(progress, "Writing the page", 1)
    applied = np.asarray(env.effect(params, found.constant.action))
    forcing = None if found.periodic is None else waveform(env, params, found.periodic)
    cases = _filmed(env, params, found)
    report = reporting.control_report(title, found.learner, notes, seed, env, params, found.returns, cases, applied)
    stored = "controlled" if found.stored == "feedback" else found.stored
    report = replace(report, stored=stored, forcing=forcing, checks=checks, episodes=found.episodes)
    with folders.new_folder(folder) as draft:
        save_controller(found.controller, draft / CONTROLLER_FOLDER)
        problems.save_problem(draft, posed)
        afcjax.report.write_forces(report, draft / FORCES)
        afcjax.report.write_page(report, draft / PAGE)
    written(1)
    return ControlResult(
        title=title,
        method=found.method,
        notes=notes,
        controller=found.controller,
        returns=found.returns,
        scores=found.scores,
        constant_action=applied,
        folder=folder,
        stored=found.stored,
        forcing=forcing,
        checks=checks,
        episodes=found.episodes,
    )


def _filmed(env: Env, params: Params, found: Found) -> dict[str, Score]:
    """The page's cases, whose `controlled` is the feedback. Each has one episode, from where the fewest diverged."""
    roles = {role: role for role in found.scores if role != "feedback"} | {"controlled": "feedback"}
    start = np.isnan([found.scores[role].returns for role in roles.values()]).sum(axis=0).argmin()
    controllers = {case: found.controllers[role] for case, role in roles.items()}
    filmed = Scorer(env, params, *reporting.filming(env, params)).compare(take(found.starts, start[None]), controllers)
    return {case: found.scores[role].replace(episodes=filmed[case].episodes) for case, role in roles.items()}
